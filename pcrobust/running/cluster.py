"""The runner's tasks on Ray workers. Inputs and results travel in messages; only the driver has files."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import ray
import torch

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError, StorageError, explain
from pcrobust.judging.predictions import Examined
from pcrobust.models.borrowing import borrowed
from pcrobust.models.checks import Traits, examine
from pcrobust.models.classifier import Classifier
from pcrobust.planning.cells import Cell
from pcrobust.results.store import Entry, Store
from pcrobust.running.ray_session import users_code_by_value
from pcrobust.running.tasks import Advance, Task
from pcrobust.support.allocator import keep_freed_memory
from pcrobust.support.devices import exact_float32

_RETRIES = 3  # of a task whose worker died

Unit = tuple[Cell, Samples]  # a cell and one of its shards
Work = Callable[[Cell, Samples], object]


class _Pending(Exception):
    """The entry with this name is being computed."""


@dataclass
class _Flight:
    reference: Any
    store: Store
    advance: Advance
    waiting: list[Unit] = field(default_factory=list)


class Cluster:
    """Each task takes one GPU or, on the CPU, one core. Without `device`, GPUs are used if there are any."""

    def __init__(self, device: str | None, own_workers: bool) -> None:
        """`own_workers`: whether they end with this run."""
        # An autoscaler starts its GPU nodes only once a task asks for one.
        possible = ray._private.state.state.get_max_resources_from_cluster_config() or {}
        has_gpus, self._own_workers = (
            bool(ray.cluster_resources().get("GPU") or possible.get("GPU")),
            own_workers,
        )
        if device not in (None, "auto", "cpu", "cuda"):
            raise InputError(f"with Ray the device is cpu or cuda, not {device}")
        if device == "cuda" and not has_gpus:
            raise InputError(
                "device cuda is not available: the Ray cluster has no GPU, and none that it can start"
            )
        self.device = torch.device("cuda" if has_gpus and device != "cpu" else "cpu")
        gpus = int(self.device.type == "cuda")
        self._remote = ray.remote(num_cpus=1, num_gpus=gpus, max_calls=0, max_retries=_RETRIES)(_work)
        self._models: dict[str, Any] = {}
        self._flights: dict[str, _Flight] = {}

    @property
    def workers(self) -> int:
        return max(1, int(ray.cluster_resources().get("GPU" if self.device.type == "cuda" else "CPU", 0)))

    @users_code_by_value()
    def examine(self, model: Classifier, probes: Sequence[np.ndarray]) -> Traits:
        """On a worker: the model may run on no other device."""
        if isinstance(traits := _result(self._start(partial(examine, probes=probes), model)), str):
            raise InputError(traits)
        return traits

    def compute(self, store: Store, name: str, task: Task, model: Examined, advance: Advance) -> Entry:
        """Starts the task, and unwinds the runner. `fill` takes the shard up again once it has ended."""
        if name not in self._flights:
            if model.key not in self._models:
                self._models[model.key] = ray.put(model)
            reference = self._start(partial(task.run, advance=lambda share: None), self._models[model.key])
            self._flights[name] = _Flight(reference, store, advance)
        raise _Pending(name)

    def _start(self, work: Callable[..., Any], model: Any) -> Any:
        return self._remote.remote(work, model, self.device, version("pcrobust"), self._own_workers)

    @users_code_by_value()
    def fill(self, work: Work, cells: Sequence[Cell]) -> dict[str, str]:
        """Store all that a runner's `work` needs for the cells. Returns why some failed, by their ids."""
        queue = deque((cell, shard) for cell in cells if cell.target for shard in cell.target.shards)
        failures: dict[str, str] = {}
        try:
            while queue or self._flights:
                most = 2 * self.workers  # so that none waits for the driver
                while queue and len(self._flights) < most:
                    self._take_up(queue.popleft(), work, failures)
                if self._flights:
                    queue.extendleft(reversed(self._land(failures)))
        finally:
            while self._flights:
                ray.cancel(self._flights.popitem()[1].reference, force=True)
        return failures

    def _take_up(self, unit: Unit, work: Work, failures: dict[str, str]) -> None:
        try:
            if unit[0].id not in failures:
                work(*unit)
        except _Pending as pending:
            self._flights[pending.args[0]].waiting.append(unit)
        except StorageError:
            raise
        except Exception as error:  # such as a model that cannot be pickled
            failures[unit[0].id] = explain(error)

    def _land(self, failures: dict[str, str]) -> list[Unit]:
        """Wait for one task. Returns the units that waited for it."""
        names = {flight.reference: name for name, flight in self._flights.items()}
        (reference,), _ = ray.wait(list(names))
        flight = self._flights.pop(names[reference])
        if isinstance(result := _result(reference), Entry):
            flight.store.put(names[reference], result)
            flight.advance(1)
        else:
            failures |= {cell.id: result for cell, _ in flight.waiting}
        return flight.waiting


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        return f"its Ray task failed: {str(error).strip().splitlines()[-1]}"


def _work(
    work: Callable[..., Any],
    model: Examined | Classifier,
    device: torch.device,
    drivers_version: str,
    own_process: bool,
) -> Any:
    """What `work` gives, or a text on why it gives nothing."""
    if version("pcrobust") != drivers_version:
        return f"a worker has pcrobust {version('pcrobust')}, not {drivers_version}"
    torch.set_num_threads(1)
    if own_process:
        keep_freed_memory()
    try:
        with (
            exact_float32(device),
            borrowed(model.classifier if isinstance(model, Examined) else model, device),
        ):
            return work(model, device=device)
    except (Exception, SystemExit) as error:
        return explain(error)
