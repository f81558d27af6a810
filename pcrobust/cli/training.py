"""`pcrobust train`: from its options to a training job, with a line per epoch."""

from pathlib import Path

import click

from pcrobust.cli import progress
from pcrobust.datasets import choose_data_root
from pcrobust.devices import choose_device
from pcrobust.errors import InputError
from pcrobust.plugins.contracts import Dataset, Model, Network
from pcrobust.plugins.registry import Registry
from pcrobust.suites.reader import parse_yaml
from pcrobust.training.job import TrainingJob
from pcrobust.training.recipe import Recipe


def train_and_show(
    model: str,
    dataset: str,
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
    registry = Registry(plugins)
    network = registry.configure(Model, parse_yaml(model, "MODEL"))
    if not isinstance(network, Network):
        raise InputError(f"model {network.name} cannot be trained: it is not a pcrobust.Network")
    base = network.published_recipe if published else network.short_recipe
    if base is None:
        raise InputError(f"model {network.name} has no published recipe")
    changes = Recipe.parse(parse_yaml(recipe, "--recipe"), "--recipe").model_dump(exclude_unset=True)
    data = registry.configure(Dataset, parse_yaml(dataset, "--dataset"))
    job = TrainingJob(
        network,
        data.model_copy(update={"limit": limit or data.limit}),
        network.recipe(base).changed(**changes | ({"epochs": epochs} if epochs else {})),
        out or Path(f"{network.name}.safetensors"),
        seed,
        choose_data_root(data_root),
        choose_device(device),
    )
    show_training(job)


def describe_training(job: TrainingJob) -> str:
    return (
        f"{job.card['model']} on {len(job.train):,} clouds of {job.card['dataset']}, on {job.device}: "
        f"{len(job.points_left)} of {job.trainer.recipe.epochs} epochs to go"
    )


def show_training(job: TrainingJob) -> None:
    click.echo(f"Training {describe_training(job)}.")
    work = job.points_left
    with progress.showing("Training", sum(work)) as advance:
        for epoch, points in zip(job.epochs(), work, strict=True):
            print(
                f"epoch {epoch.number}: {epoch.points} points, loss {epoch.loss:.3f}, "
                f"training accuracy {epoch.accuracy:.1%}",
                flush=True,
            )
            advance(points)
    card = job.finish()
    click.echo(f"{job.out}: accuracy {card['test_accuracy']:.2%} on {card['test_clouds']:,} test clouds.")
