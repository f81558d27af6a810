"""`pcrobust train`: from its options to a training job, with a line per epoch."""

import time
from pathlib import Path

import click

from pcrobust.cli import progress
from pcrobust.data.locations import choose_data_root
from pcrobust.errors import InputError
from pcrobust.plugins.contracts import Dataset, Network
from pcrobust.plugins.recipe import Recipe
from pcrobust.plugins.registry import Registry
from pcrobust.suites.choices import choose_model
from pcrobust.suites.reader import parse_yaml
from pcrobust.support.allocator import keep_freed_memory
from pcrobust.support.devices import choose_device
from pcrobust.training.job import TrainingJob


def train_and_show(
    model: str,
    dataset: str | None,
    scheme: str | None,
    out: Path | None,
    epochs: int | None,
    published: bool,
    recipe: str,
    seed: int,
    limit: int | None,
    plugins: tuple[str, ...],
    data_root: str | None,
    device: str | None,
) -> None:
    keep_freed_memory()
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    registry = Registry(plugins)
    entry = parse_yaml(model, "MODEL")
    entry = entry if isinstance(entry, dict) else {"name": entry}
    chosen = choose_model(entry | ({"scheme": parse_yaml(scheme, "--scheme")} if scheme else {}), registry)
    network = chosen.plugin
    if not isinstance(network, Network):
        raise InputError(f"model {network.name} cannot be trained: it is not a pcrobust.Network")
    base = network.published_recipe if published else network.short_recipe
    if base is None:
        raise InputError(f"model {network.name} has no published recipe")
    changes = Recipe.parse(parse_yaml(recipe, "--recipe"), "--recipe").model_dump(exclude_unset=True)
    data = registry.configure(
        Dataset, parse_yaml(dataset, "--dataset") if dataset else chosen.trained_on or "modelnet40"
    )
    job = TrainingJob(
        chosen,
        data.model_copy(update={"limit": limit or data.limit}),
        network.recipe(base).changed(**changes | ({"epochs": epochs} if epochs else {})),
        out or Path(f"{network.name}.safetensors"),
        seed,
        choose_data_root(data_root),
        choose_device(device),
    )
    show_training(job)


def describe_training(job: TrainingJob) -> str:
    by = f" by {job.trainer.scheme.name}" if "scheme" in job.card else ""
    return (
        f"{job.card['model']}{by} on {len(job.train):,} clouds of {job.card['dataset']}, on {job.device}: "
        f"{len(job.points_left)} of {job.trainer.recipe.epochs} epochs to go"
    )


def show_training(job: TrainingJob) -> None:
    click.echo(f"Training {describe_training(job)}.")
    work, started = job.points_left, time.monotonic()
    with progress.showing("Training", sum(work)) as advance:
        for epoch, points in zip(job.epochs(), work, strict=False):
            held_out = (
                "" if epoch.validation_loss is None else f", validation loss {epoch.validation_loss:.3f}"
            )
            print(
                f"epoch {epoch.number}: {epoch.points} points, loss {epoch.loss:.3f}, "
                f"training accuracy {epoch.accuracy:.1%}{held_out}",
                flush=True,
            )
            advance(points)
    seconds, card = time.monotonic() - started, job.finish()
    if work:
        click.echo(f"Reached {card['updates']:,} updates in {seconds:.0f} s.")
    click.echo(f"{job.out}: accuracy {card['test_accuracy']:.2%} on {card['test_clouds']:,} test clouds.")
