"""The runner's tasks on Ray workers. Inputs and results travel in messages; only the driver has files."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import ray
import torch

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError, StorageError, explain
from pcrobust.models.wrap import borrowed
from pcrobust.planning.cells import Cell
from pcrobust.planning.subjects import Subject
from pcrobust.results.store import Entry, Store
from pcrobust.running.ray_session import users_code_by_value
from pcrobust.running.runner import Runner
from pcrobust.running.tasks import Advance, Task
from pcrobust.support.devices import exact_float32

_RETRIES = 3  # of a task whose worker died

Unit = tuple[Cell, Samples]  # a cell and one of its shards


class _Pending(Exception):
    """The entry with this name is being computed."""


@dataclass
class _Flight:
    reference: Any
    advance: Advance
    waiting: list[Unit] = field(default_factory=list)


class Cluster:
    """Each task takes one GPU or, on the CPU, one core. Without `device`, GPUs are used if there are any."""

    def __init__(self, device: str | None) -> None:
        has_gpus = bool(ray.cluster_resources().get("GPU"))
        if device not in (None, "auto", "cpu", "cuda"):
            raise InputError(f"with Ray the device is cpu or cuda, not {device}")
        if device == "cuda" and not has_gpus:
            raise InputError("device cuda is not available: the Ray cluster has no GPU")
        self.device = torch.device("cuda" if has_gpus and device != "cpu" else "cpu")
        gpus = int(self.device.type == "cuda")
        self._remote = ray.remote(num_cpus=1, num_gpus=gpus, max_calls=0, max_retries=_RETRIES)(_work)
        self._subjects: dict[str, Any] = {}
        self._flights: dict[str, _Flight] = {}

    @property
    def workers(self) -> int:
        return max(1, int(ray.cluster_resources().get("GPU" if self.device.type == "cuda" else "CPU", 0)))

    def compute(self, name: str, task: Task, subject: Subject, advance: Advance) -> Entry:
        """Starts the task, and unwinds the runner. `fill` takes the shard up again once it has ended."""
        if name not in self._flights:
            if subject.key not in self._subjects:
                self._subjects[subject.key] = ray.put(subject)
            reference = self._remote.remote(
                task, self._subjects[subject.key], self.device, version("pcrobust")
            )
            self._flights[name] = _Flight(reference, advance)
        raise _Pending(name)

    @users_code_by_value()
    def fill(self, store: Store, runner: Runner, cells: Sequence[Cell]) -> dict[str, str]:
        """Store all that the cells need. Returns why some failed, by their ids."""
        queue = deque((cell, shard) for cell in cells if cell.setting for shard in cell.setting.shards)
        failures: dict[str, str] = {}
        try:
            while queue or self._flights:
                most = 2 * self.workers  # so that none waits for the driver
                while queue and len(self._flights) < most:
                    self._take_up(queue.popleft(), runner, failures)
                if self._flights:
                    queue.extendleft(reversed(self._land(store, failures)))
        finally:
            while self._flights:
                ray.cancel(self._flights.popitem()[1].reference, force=True)
        return failures

    def _take_up(self, unit: Unit, runner: Runner, failures: dict[str, str]) -> None:
        try:
            if unit[0].id not in failures:
                runner.complete(*unit)
        except _Pending as pending:
            self._flights[pending.args[0]].waiting.append(unit)
        except StorageError:
            raise
        except Exception as error:  # such as a model that cannot be pickled
            failures[unit[0].id] = explain(error)

    def _land(self, store: Store, failures: dict[str, str]) -> list[Unit]:
        """Wait for one task. Returns the units that waited for it."""
        names = {flight.reference: name for name, flight in self._flights.items()}
        (reference,), _ = ray.wait(list(names))
        flight = self._flights.pop(names[reference])
        try:
            result = ray.get(reference)
        except ray.exceptions.RayError as error:
            result = f"its Ray task failed: {str(error).strip().splitlines()[-1]}"
        if isinstance(result, Entry):
            store.put(names[reference], result)
            flight.advance(1)
        else:
            failures |= {cell.id: result for cell, _ in flight.waiting}
        return flight.waiting


def _work(task: Task, subject: Subject, device: torch.device, drivers_version: str) -> Entry | str:
    """The entry, or why there is none."""
    if version("pcrobust") != drivers_version:
        return f"a worker has pcrobust {version('pcrobust')}, not {drivers_version}"
    torch.set_num_threads(1)
    try:
        with exact_float32(device), borrowed(subject.classifier, device):
            return task.run(subject, device, lambda share: None)
    except (Exception, SystemExit) as error:
        return explain(error)
