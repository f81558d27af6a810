"""`pcrobust check`: whether a model is ready to be attacked and, if it is not, what would help."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click
import numpy as np
import torch
import yaml

from pcrobust.cli.running import duration
from pcrobust.data.locations import choose_data_root
from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.generating.gradient_check import margins_and_gradient, repaired, usable
from pcrobust.generating.unit_frame import InUnitFrame
from pcrobust.judging.predictions import Examined
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrapping import Wrapping
from pcrobust.planning.causes import LOW_ACCURACY, Causes, Changes
from pcrobust.planning.estimate import Estimator
from pcrobust.planning.plan import Planner
from pcrobust.planning.supplies import Supplies, Unavailable, blamed_on
from pcrobust.planning.targets import Target, Targets
from pcrobust.plugins.registry import Registry
from pcrobust.results.figures import figure
from pcrobust.results.notes import notes_on
from pcrobust.suites.reader import parse_yaml
from pcrobust.suites.suite import Suite, find_suite, load_suite
from pcrobust.support.allocator import keep_freed_memory
from pcrobust.support.devices import choose_device

NOT_READY = 1  # the exit status
_CLOUDS = 200  # as in the standard suite


def check_and_show(
    model: str, dataset: str, plugins: Sequence[str], data_root: str | None, device: str | None
) -> int:
    """Returns the exit status."""
    keep_freed_memory()
    entry, place = parse_yaml(model, "--model"), choose_device(device)
    suite = load_suite(find_suite("standard"), Registry(plugins), [entry], [parse_yaml(dataset, "--dataset")])
    supplies = Supplies(suite, choose_data_root(data_root), True, place)
    data, chosen = suite.experiments[0].datasets[0], suite.experiments[0].models[0].judge
    try:
        supplies.check(chosen.plugin)
        classifier, samples = supplies.classifier(chosen, data.plugin), supplies.samples(data.plugin)
    except Unavailable as lack:
        raise InputError(str(lack)) from None
    samples = samples.select(range(len(samples))[: data.plugin.limit])
    shown = samples.select(range(len(samples))[:_CLOUDS])
    with Targets(place) as targets:
        # The search goes from the other end, so that it cannot flatter the figures where clouds are plenty.
        causes = Causes(classifier, samples.select(reversed(range(len(samples)))), place)

        def report(model: Classifier) -> float:
            with blamed_on(f"model {chosen.short}"):
                target = targets.target(shown, model, "", suite.experiments[0].defenses[0].plugin)
                return _show_findings(target, place)

        start = causes.runnable()
        try:
            accuracy = report(classifier)
        except InputError as error:
            if not start:
                raise
            click.echo(f"As given, it does not run: {error}")
        else:
            if accuracy >= LOW_ACCURACY:
                click.echo(_standard_time(suite, targets, supplies))
                return 0
            click.echo("That accuracy is low. Trying the usual causes...")
        if not (changes := causes.better(start or {})):
            click.echo(
                "No layout, up axis, heading, number of points, sampling, scale or order of classes helps. "
                f"Check the weights, and that they were trained on such data.\n"
                f"{_standard_time(suite, targets, supplies)}"
            )
            return NOT_READY
        click.echo(f"\nIt works best with {', '.join(changes)} changed:")
        report(causes.model_with(changes))
    better = _entry_with(entry, isinstance(chosen.plugin, Wrapping), changes)
    click.echo(f"\nNothing was applied. Compare this with how the model was trained, and use it:\n\n{better}")
    return NOT_READY


def _show_findings(target: Target, device: torch.device) -> float:
    """Returns the clean accuracy."""
    right = [target.model.answers(shard, device, 0).prediction == shard.labels for shard in target.shards]
    accuracy, interval, _ = figure(np.concatenate(right))
    assert interval
    click.echo(
        f"Clean accuracy: {accuracy:.1%} on {len(target.clouds)} clouds "
        f"(95% interval {interval[0]:.0%} to {interval[1]:.0%})."
    )
    for line in _findings(target.model, target.shards[0].select([0]), device):
        click.echo(f"- {line}")
    return accuracy


def _findings(model: Examined, probe: Samples, device: torch.device) -> Iterator[str]:
    traits = model.traits
    yield f"It gives {traits.classes} scores per cloud."
    yield from notes_on(
        {name: getattr(traits, name) for name in ("random", "probabilities", "depends_on_batch")}
    )
    yield from (f"No attack can {mode} points: it {reason}." for mode, reason in traits.refused_modes.items())
    seen = InUnitFrame(model.classifier.stand_in(), traits.random, probe, device)
    labels = torch.from_numpy(probe.labels).to(device)
    if usable(margins_and_gradient(seen, labels, seen.clean)[1]).all():
        yield "It has gradients."
    elif repaired(seen, labels, probe):
        yield "A step hides its gradients. Attacks will pass them straight through it."
    else:
        yield "It has no gradients, so attacks will go by its scores alone."


def _standard_time(suite: Suite, targets: Targets, supplies: Supplies) -> str:
    data = suite.experiments[0].datasets[0].plugin
    clouds, estimator = len(supplies.samples(data).ids[: data.limit]), Estimator(targets.device)
    cells = Planner(suite, targets, supplies, min(clouds, _CLOUDS)).plan().cells
    seconds = clouds * sum(estimator.seconds_per_cloud(cell) for cell in cells if not cell.skipped)
    fewer = f", or {duration(seconds * _CLOUDS / clouds)} with --limit {_CLOUDS}" * (clouds > _CLOUDS)
    return f"`pcrobust run standard` would take about {duration(seconds)} for {clouds} clouds{fewer}."


def _entry_with(entry: Any, takes_them: bool, changes: Changes) -> str:
    """Any other model takes the changes as a `module` around it."""
    entry = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    if not takes_them:
        label = entry.pop("label", entry["name"])
        entry = {"name": "module", "label": label, "factory": "pcrobust:load_model", "args": entry}
    return yaml.safe_dump(entry | changes, default_flow_style=True, sort_keys=False, width=2**31).strip()
