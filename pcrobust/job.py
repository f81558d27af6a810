"""One run of a suite, from its file to its results. The command line and `pcrobust.run` both use it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from pcrobust.data.locations import choose_data_root
from pcrobust.errors import InputError, StorageError, explain
from pcrobust.planning.cells import Cell
from pcrobust.planning.plan import Plan, Planner
from pcrobust.planning.supplies import Supplies
from pcrobust.planning.targets import Targets
from pcrobust.plugins.registry import Registry
from pcrobust.reports.output_folder import OutputFolder
from pcrobust.results.figures import figure
from pcrobust.results.gate import Gate
from pcrobust.results.origin import Origin, versions
from pcrobust.results.results import RESULTS_NAME, Results, earlier_results, save_results
from pcrobust.results.row import Figure, Row
from pcrobust.results.store import Store
from pcrobust.running.options import RunOptions
from pcrobust.running.ray_session import ray_session
from pcrobust.running.rows import finished_row
from pcrobust.running.runner import Runner, ThisProcess
from pcrobust.suites.schema import PLOTS
from pcrobust.suites.suite import find_suite, load_suite
from pcrobust.support.devices import choose_device, describe_device
from pcrobust.training.job import TrainingJob

if TYPE_CHECKING:
    from pcrobust.running.cluster import Cluster


class SuiteJob:
    def __init__(self, suite: Path | str, folder: OutputFolder, options: RunOptions) -> None:
        if options.limit is not None and options.limit < 1:
            raise InputError(f"the limit must be at least 1, not {options.limit}")
        if options.seed is not None and type(options.seed) is not int:
            raise InputError(f"the seed must be a whole number, not {options.seed!r}")
        whole = load_suite(find_suite(suite), Registry(options.plugins), options.models, options.datasets)
        self._suite, self._folder, self._options = (
            whole.only(options.only).reseeded(options.seed),
            folder,
            options,
        )
        self._name = suite
        self._left_out = [
            each.name for each in whole.experiments if options.only and each.name not in options.only
        ]
        self._data_root = choose_data_root(options.data_root)
        self.cluster: Cluster | None = None
        # With Ray, the models wait on the CPU here, and training uses whatever this machine has.
        self._training_device = choose_device(
            None if options.ray and options.device != "cpu" else options.device
        )
        self.device = torch.device("cpu") if options.ray else self._training_device
        self._gate = Gate({each.name: each.require for each in self._suite.experiments}, folder.path)
        self.store = Store(folder.path)
        # A file that cannot be replaced must stop the run now, not at its end.
        earlier_results(folder.path)
        folder.reports.check(
            each.name for each in whole.experiments if each.presentation.show in PLOTS or each.sweeps_a_number
        )

    @contextmanager
    def planned(self) -> Iterator[Plan]:
        """Load and check everything. In a dry run, absent datasets are not fetched."""
        with ExitStack() as stack:
            if self._options.ray:
                own_workers = stack.enter_context(ray_session(self._options.ray))
                from pcrobust.running.cluster import Cluster

                self.cluster = Cluster(self._options.device, own_workers)
            workers = (self.cluster.device, self.cluster.examine) if self.cluster else None
            targets = stack.enter_context(Targets(self.device, workers))
            self._supplies = Supplies(
                self._suite, self._data_root, not self._folder.dry_run, self._training_device
            )
            self._planner = Planner(self._suite, targets, self._supplies, self._options.limit)
            yield self._checked_plan()

    def trained(self, plan: Plan, run: Callable[[TrainingJob], object] = TrainingJob.run) -> Plan:
        """The plan once the networks that it waits for have been trained by `run`."""
        while plan.trainings:  # a transfer waits for one of its models at a time
            for training in plan.trainings:
                self._supplies.train(training, run)
            plan = self._checked_plan()
        return plan

    def clean_accuracies(self, plan: Plan) -> Iterator[tuple[Cell, Figure]]:
        """For one cell of each model and dataset. The attacks need these answers too, so it costs nothing."""
        runnable = (cell for cell in plan.cells if not cell.skipped and not cell.heading.source)
        cells = {
            (cell.heading.dataset.label, cell.target.model.key): cell for cell in runnable if cell.target
        }
        failures = self.cluster.fill(self._runner.right_when_clean, [*cells.values()]) if self.cluster else {}
        for cell in cells.values():
            if cell.target and cell.id not in failures:
                with suppress(Exception, SystemExit):  # the cell will fail too, and say why
                    right = [self._runner.right_when_clean(cell, shard) for shard in cell.target.shards]
                    yield cell, figure(np.concatenate(right))

    def run(self, plan: Plan, advance: Callable[[Cell, float], None] | None = None) -> Results:
        self._folder.hold()
        runner, runnable = self._runner, [cell for cell in plan.cells if not cell.skipped]
        runner.advance = advance or runner.advance
        failures = self.cluster.fill(runner.complete, runnable) if self.cluster else {}
        rows = [_row(cell, runner, failures.get(cell.id)).as_json() for cell in plan.cells]
        results = Results(self._folder.path / RESULTS_NAME, rows, [], self._left_out, origin=self._origin())
        checks = [check._asdict() for check in self._gate.checks(results)]
        stored = save_results(replace(results, requirements=checks))
        self._folder.reports.write(stored)
        return stored.latest

    def _origin(self) -> Origin:
        command, objects = self._options.command(self._name)
        return Origin(
            command=command,
            objects=objects,
            suite=self._suite.text,
            sample_seed=self._suite.seed,
            device=f"{self.cluster.device}, on Ray" if self.cluster else describe_device(self.device),
            versions=versions(),
        )

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.store, self.cluster or ThisProcess(self.device))

    def _checked_plan(self) -> Plan:
        plan = self._planner.plan()
        self._gate.check_baselines(
            [(cell.unfinished_row(), cell.target.shards) for cell in plan.cells if cell.target]
        )
        return plan


def _row(cell: Cell, runner: Runner, failure: str | None) -> Row:
    if cell.skipped:
        return cell.unfinished_row("skipped", cell.skipped)
    try:
        return cell.unfinished_row("failed", failure) if failure else finished_row(cell, runner.run(cell))
    except StorageError:
        raise
    except (Exception, SystemExit) as error:  # one broken plugin must not stop the other cells
        return cell.unfinished_row("failed", explain(error))
