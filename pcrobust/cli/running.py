"""`pcrobust run`: the plan, any training, progress, and the tables."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import click
from tabulate import tabulate

from pcrobust.cli import progress
from pcrobust.cli.training import describe_training, show_training
from pcrobust.errors import PcrobustError
from pcrobust.job import SuiteJob
from pcrobust.planning.causes import LOW_ACCURACY
from pcrobust.planning.cells import Cell
from pcrobust.planning.estimate import Estimator
from pcrobust.planning.plan import Plan
from pcrobust.reports.formats import as_text
from pcrobust.reports.output_folder import OutputFolder
from pcrobust.running.options import RunOptions
from pcrobust.suites.reader import parse_yaml
from pcrobust.support.allocator import keep_freed_memory


def run_and_show(suite: str, out: str | None, dry_run: bool, **options: Any) -> int:
    """Returns the exit status."""
    keep_freed_memory()
    with ExitStack() as stack:
        folder = stack.enter_context(OutputFolder(suite, out, dry_run))
        for kind in "model", "dataset":
            options[f"{kind}s"] = [parse_yaml(entry, f"--{kind}") for entry in options[f"{kind}s"]]
        job = SuiteJob(suite, folder, RunOptions(**options))
        estimator, plan = Estimator(job.device), stack.enter_context(job.planned())
        missing = plan.missing(job.store)
        click.echo(f"Plan, on {job.device}\n{_plan_text(plan, missing, estimator)}")
        if job.cluster:
            click.echo(
                f"That is for this process alone. Ray has {job.cluster.workers} {job.cluster.device} workers."
            )
        if dry_run:
            return PcrobustError.exit_status if any(c.skipped and not c.awaits for c in plan.cells) else 0
        if plan.trainings:
            plan = job.trained(plan, show_training)
            missing = plan.missing(job.store)
        total = sum(_seconds(plan, missing, estimator))
        for cell, accuracy in job.clean_accuracies(plan):
            click.echo(_clean_line(cell, accuracy.value))
        with progress.showing("Attacking", total) as advance:

            def show(cell: Cell, clouds: float) -> None:
                advance(clouds * estimator.seconds_per_cloud(cell), cell.short_id)

            results = job.run(plan, show)
    click.echo(as_text(results))
    return results.exit_status


def _clean_line(cell: Cell, accuracy: float) -> str:
    model, dataset = cell.heading.model.short, cell.heading.dataset.short
    hint = " That is low: `pcrobust check` on this model and dataset tries the usual causes."
    return f"Clean accuracy of {model} on {dataset}: {accuracy:.1%}.{hint * (accuracy < LOW_ACCURACY)}"


def _seconds(plan: Plan, missing: Sequence[int], estimator: Estimator) -> list[float]:
    pairs = zip(plan.cells, missing, strict=True)
    return [count and count * estimator.seconds_per_cloud(cell) for cell, count in pairs]


def _plan_text(plan: Plan, missing: Sequence[int], estimator: Estimator) -> str:
    seconds, rows = _seconds(plan, missing, estimator), []
    for cell, count, time in zip(plan.cells, missing, seconds, strict=True):
        clouds = sum(map(len, cell.target.shards)) if cell.target else "untrained" if cell.awaits else "-"
        work = ("skipped", "-") if cell.skipped and not cell.awaits else (count, duration(time))
        rows.append((cell.short_id, cell.attack.threat.label, clouds, *work))
    lines = [tabulate(rows, ("cell", "threat", "clouds", "to attack", "time"), disable_numparse=True)]
    lines += dict.fromkeys(f"Skipped: {c.skipped}" for c in plan.cells if c.skipped and not c.awaits)
    for training in plan.trainings:
        seconds.append(estimator.training_seconds(training))
        lines.append(
            f"To train first: {describe_training(training)}, about {duration(seconds[-1])}. "
            f"The weights are kept as {training.out}."
        )
    return "\n".join([*lines, f"Estimated time: {duration(sum(seconds))}, not counting the verdicts."])


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
