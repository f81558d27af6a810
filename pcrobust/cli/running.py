"""`pcrobust run`: the plan, any training, progress, and the tables."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import click
from tabulate import tabulate

from pcrobust.cli import progress
from pcrobust.cli.training import describe_training, show_training
from pcrobust.errors import PcrobustError
from pcrobust.job import RunOptions, SuiteJob
from pcrobust.planning.estimate import Estimator
from pcrobust.planning.plan import Plan
from pcrobust.reports.formats import as_text
from pcrobust.reports.output_folder import OutputFolder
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
        with progress.showing("Attacking", total) as advance:
            results = job.run(plan, lambda cell, clouds: advance(clouds * estimator.seconds_per_cloud(cell)))
    click.echo(as_text(results))
    return results.exit_status


def _seconds(plan: Plan, missing: Sequence[int], estimator: Estimator) -> list[float]:
    pairs = zip(plan.cells, missing, strict=True)
    return [count and count * estimator.seconds_per_cloud(cell) for cell, count in pairs]


def _plan_text(plan: Plan, missing: Sequence[int], estimator: Estimator) -> str:
    seconds, rows = _seconds(plan, missing, estimator), []
    for cell, count, time in zip(plan.cells, missing, seconds, strict=True):
        clouds = sum(map(len, cell.target.shards)) if cell.target else "untrained" if cell.awaits else "-"
        work = ("skipped", "-") if cell.skipped and not cell.awaits else (count, _duration(time))
        rows.append((cell.id, cell.attack.threat.label, clouds, *work))
    lines = [tabulate(rows, ("cell", "threat", "clouds", "to attack", "time"), disable_numparse=True)]
    lines += dict.fromkeys(f"Skipped: {c.skipped}" for c in plan.cells if c.skipped and not c.awaits)
    for training in plan.trainings:
        seconds.append(estimator.training_seconds(training))
        lines.append(
            f"To train first: {describe_training(training)}, about {_duration(seconds[-1])}. "
            f"The weights are kept as {training.out}."
        )
    return "\n".join([*lines, f"Estimated time: {_duration(sum(seconds))}, not counting the verdicts."])


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
