"""Trains the autoencoder of `advpc`: python -m pcrobust_builtin.training.autoencoder MODELNET40 OUT"""

from pathlib import Path

import click
import numpy as np
import torch
from torch import Tensor

from pcrobust import Clouds, Recipe
from pcrobust.attacks import nearest_sq
from pcrobust_builtin.attacks.advpc.autoencoder import POINTS, Autoencoder
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.training.small_networks import chamfer_error, train_into

BATCH_SIZE, LEARNING_RATE = 16, 3e-3
SOME_POINTS = 192  # per cloud, that an update encodes and measures from


def train(clouds: Tensor, updates: int) -> Autoencoder:
    network, varied = Autoencoder().to(clouds.device), Recipe(rotate=False).augment
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, updates, pct_start=0.1)
    for update in range(updates):
        surface = varied(clouds[torch.randint(len(clouds), (BATCH_SIZE,))].cpu()).to(clouds.device)
        some = torch.randperm(POINTS)[:SOME_POINTS]
        # A maximum grows with the points, so the last updates see them all.
        copy = network(surface[:, some] if update < 0.95 * updates else surface)
        outward = nearest_sq(copy[:, some], Clouds.from_tensor(surface))
        inward = nearest_sq(surface[:, some], Clouds.from_tensor(copy))
        optimiser.zero_grad()
        (outward + inward).mean(1).sqrt().mean().backward()
        optimiser.step()
        schedule.step()
    return network


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--updates", type=click.IntRange(min=20), default=2500, show_default=True)
def main(folder: Path, out: Path, updates: int) -> None:
    known, unseen = (
        torch.from_numpy(np.stack(ModelNet40(split=split, points=POINTS).load(folder).points))
        for split in ("train", "test")
    )
    train_into(
        out,
        lambda device: train(known.to(device), updates),
        lambda network: float(
            torch.cat([chamfer_error(network(part), part) for part in unseen.split(8)]).mean()
        ),
        model="autoencoder",
        dataset="modelnet40",
        updates=updates,
    )


if __name__ == "__main__":
    main()
