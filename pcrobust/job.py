"""One run of a suite, from its file to its results. The command line and `pcrobust.run` both use it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from filelock import FileLock, Timeout

from pcrobust.data.locations import choose_data_root
from pcrobust.errors import InputError, StorageError, explain
from pcrobust.planning.cells import Cell
from pcrobust.planning.plan import Plan, Planner
from pcrobust.planning.subjects import Subjects
from pcrobust.planning.supplies import Supplies
from pcrobust.plugins.registry import Registry
from pcrobust.reports.files import write_reports
from pcrobust.results.gate import Gate
from pcrobust.results.results import RESULTS_NAME, Results, earlier_results, load_results, save_results
from pcrobust.results.store import Store
from pcrobust.running.ray_session import ray_session
from pcrobust.running.rows import Row, finished_row, unfinished_row
from pcrobust.running.runner import Runner
from pcrobust.suites.suite import find_suite, load_suite
from pcrobust.support.devices import choose_device
from pcrobust.support.files import remove_scratch_files
from pcrobust.training.job import TrainingJob

if TYPE_CHECKING:
    from pcrobust.running.cluster import Cluster


class SuiteJob:
    def __init__(
        self,
        suite: Path | str,
        out: Path | str | None = None,
        limit: int | None = None,
        only: Sequence[str] = (),
        data_root: Path | str | None = None,
        device: str | None = None,
        plugins: Iterable[object] = (),
        models: Sequence[Any] = (),
        datasets: Sequence[Any] = (),
        ray: str | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise InputError(f"the limit must be at least 1, not {limit}")
        path = find_suite(suite)
        whole = load_suite(path, Registry(plugins), models, datasets)
        self._suite, self._limit, self._data_root = whole.only(only), limit, choose_data_root(data_root)
        self._untouched = [e.name for e in whole.experiments if only and e.name not in only]
        self._ray, self._named_device = ray, device
        self.cluster: Cluster | None = None
        # With Ray, the models wait on the CPU here, and training uses whatever this machine has.
        self._training_device = choose_device(None if ray and device != "cpu" else device)
        self.device = torch.device("cpu") if ray else self._training_device
        self.out = Path(out or Path("results", path.stem))
        self._gate = Gate({e.name: e.require for e in self._suite.experiments}, self.out)
        self.store = Store(self.out)
        earlier_results(self.out)  # a file that cannot be kept must stop the run now, not at its end

    @contextmanager
    def planned(self, install: bool = True) -> Iterator[Plan]:
        """Load and check everything. Without `install`, absent datasets are not fetched."""
        with ExitStack() as stack:
            if self._ray:
                stack.enter_context(ray_session(self._ray))
                from pcrobust.running.cluster import Cluster

                self.cluster = Cluster(self._named_device)
            subjects = stack.enter_context(
                Subjects(self.device, self.cluster.device if self.cluster else None)
            )
            self._supplies = Supplies(self._suite, self._data_root, install, self._training_device)
            self._planner = Planner(self._suite, subjects, self._supplies, self._limit)
            plan = self._planner.plan()
            self._gate.check_plan(plan)
            yield plan

    def trained(self, plan: Plan, run: Callable[[TrainingJob], object] = TrainingJob.run) -> Plan:
        """The plan once the networks that it waits for have been trained by `run`."""
        while plan.trainings:  # a transfer waits for one of its models at a time
            for training in plan.trainings:
                self._supplies.train(training, run)
            plan = self._planner.plan()
        return plan

    def run(self, plan: Plan, advance: Callable[[Cell, float], None] | None = None) -> Results:
        self._gate.check_plan(plan)  # again, for the models that had to be trained
        runner = Runner(self.store, self.device, advance, self.cluster)
        with self._locked():
            remove_scratch_files(self.out, self.out / "figures", *self.out.glob("store/*"))
            runnable = [cell for cell in plan.cells if not cell.skipped]
            failures = self.cluster.fill(self.store, runner, runnable) if self.cluster else {}
            rows = [_row(cell, runner, failures.get(cell.id)) for cell in plan.cells]
            results = Results(self.out / RESULTS_NAME, rows, [])
            checks = list(self._gate.checks(results))
            results = save_results(replace(results, requirements=checks), self._untouched)
            write_reports(load_results(results.path), self.out)
            return results

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self.out / ".lock", blocking=False)
        try:
            self.out.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"another run is using {self.out}; wait for it, or choose another folder"
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to {self.out}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()


def _row(cell: Cell, runner: Runner, failure: str | None) -> Row:
    if cell.skipped:
        return unfinished_row(cell, "skipped", cell.skipped)
    try:
        return unfinished_row(cell, "failed", failure) if failure else finished_row(cell, runner.run(cell))
    except StorageError:
        raise
    except (Exception, SystemExit) as error:  # one broken plugin must not stop the other cells
        return unfinished_row(cell, "failed", explain(error))
