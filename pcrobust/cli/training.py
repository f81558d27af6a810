"""`pcrobust train`: from its options to a training job, with a line per epoch."""

from pathlib import Path

import click

from pcrobust.cli import progress
from pcrobust.datasets import choose_data_root
from pcrobust.devices import choose_device
from pcrobust.plugins.contracts import Dataset, Model
from pcrobust.plugins.registry import Registry
from pcrobust.suites.reader import parse_yaml
from pcrobust.training.job import TrainingJob
from pcrobust.training.recipe import Recipe


def train_and_show(
    model: str,
    dataset: str,
    out: Path | None,
    epochs: int | None,
    recipe: str,
    seed: int,
    limit: int | None,
    data_root: str | None,
    device: str | None,
) -> None:
    registry = Registry()
    network = registry.configure(Model, parse_yaml(model, "MODEL"))
    data = registry.configure(Dataset, parse_yaml(dataset, "--dataset"))
    steps = Recipe.parse(parse_yaml(recipe, "--recipe"), "--recipe")
    steps = steps.model_copy(update={"epochs": epochs or steps.epochs})
    job = TrainingJob(
        network,
        data.model_copy(update={"limit": limit or data.limit}),
        steps,
        out or Path(f"{network.name}.safetensors"),
        seed,
        choose_data_root(data_root),
        choose_device(device),
    )
    left = range(steps.epochs if job.finished else job.trainer.epochs_done, steps.epochs)
    click.echo(
        f"Training {network.name} on {len(job.train):,} clouds of {data.name}, on {job.device}: "
        f"{len(left)} of {steps.epochs} epochs to go."
    )
    with progress.showing("Training", sum(map(steps.points_in, left))) as advance:
        for epoch in job.epochs():
            print(
                f"epoch {epoch.number}: {epoch.points} points, loss {epoch.loss:.3f}, "
                f"training accuracy {epoch.accuracy:.1%}",
                flush=True,
            )
            advance(epoch.points)
    card = job.finish()
    click.echo(f"{job.out}: accuracy {card['test_accuracy']:.2%} on {card['test_clouds']:,} test clouds.")
