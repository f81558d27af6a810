"""One run of a suite, from its file to its results. The command line and `pcrobust.run` both use it."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pcrobust.datasets import choose_data_root
from pcrobust.devices import choose_device
from pcrobust.errors import InputError, PcrobustError
from pcrobust.plugins.registry import Registry
from pcrobust.reports.files import write_reports
from pcrobust.running.cells import Cell
from pcrobust.running.gate import Gate
from pcrobust.running.plan import Plan, Planner
from pcrobust.running.results import RESULTS_NAME, Results, earlier_results, load_results, save_results
from pcrobust.running.rows import finished_row, unfinished_row
from pcrobust.running.runner import Runner
from pcrobust.running.store import Store
from pcrobust.running.subjects import Subjects
from pcrobust.running.supplies import Supplies
from pcrobust.suites.suite import find_suite, load_suite
from pcrobust.training.job import TrainingJob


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
    ) -> None:
        if limit is not None and limit < 1:
            raise InputError(f"the limit must be at least 1, not {limit}")
        path = find_suite(suite)
        whole = load_suite(path, Registry(plugins), models, datasets)
        self._suite, self._limit, self._data_root = whole.only(only), limit, choose_data_root(data_root)
        self._untouched = [e.name for e in whole.experiments if only and e.name not in only]
        self.device = choose_device(device)
        self.out = Path(out or Path("results", path.stem))
        self._gate = Gate({e.name: e.require for e in self._suite.experiments}, self.out)
        self.store = Store(self.out)
        earlier_results(self.out)  # a file that cannot be kept must stop the run now, not at its end

    @contextmanager
    def planned(self, install: bool = True) -> Iterator[Plan]:
        """Load and check everything. Without `install`, absent datasets are not fetched."""
        with Subjects(self.device) as subjects:
            self._supplies = Supplies(self._suite, self._data_root, install, self.device)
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
        runner = Runner(self.store, self.device, advance)
        rows = []
        with self._locked():
            for cell in plan.cells:
                if cell.skipped:
                    rows.append(unfinished_row(cell, "skipped", cell.skipped))
                    continue
                try:
                    rows.append(finished_row(cell, runner.run(cell)))
                except (Exception, SystemExit) as error:  # one broken plugin must not stop the other cells
                    rows.append(unfinished_row(cell, "failed", _explain(error)))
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


def _explain(error: BaseException) -> str:
    if isinstance(error, PcrobustError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
