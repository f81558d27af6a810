"""Trains the PU-Net that `dupnet` ships: python -m pcrobust_builtin.training.punet OUT.safetensors"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from torch import Tensor

from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.defenses.punet import JOINED_WIDTH, POINTS, RADII, RATIO, PUNet, Stack
from pcrobust_builtin.training.small_networks import chamfer_error, train_into

BATCH_SIZE = 2
LEARNING_RATE = 1e-3
OFFSET_UNIT = 0.03
_LIFT = 2.0  # added to coordinates, so that they pass through ReLU


def dense_shapes(split: str, per_class: int) -> Tensor:
    """(clouds, 4096, 3), in random order within each cloud, so that the first 1,024 are an input."""
    shapes = Shapes.model_validate({"split": split, "per_class": per_class, "points": RATIO * POINTS})
    return torch.from_numpy(np.stack(shapes.load(Path()).points))


@torch.no_grad()
def held_out_error(upsample: Callable[[Tensor], Tensor], per_class: int = 5) -> float:
    pairs = dense_shapes("test", per_class).split(2)
    return float(torch.cat([chamfer_error(upsample(pair[:, :POINTS]), pair) for pair in pairs]).mean())


def train(updates: int, device: torch.device) -> PUNet:
    """Learns each new point's offset from its source, which is far quicker than learning coordinates."""
    network, shapes = network_for_offsets().to(device), dense_shapes("train", 100)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, updates, pct_start=0.1)
    for _ in range(updates):
        chosen = shapes[torch.randint(len(shapes), (BATCH_SIZE,))]
        # Any orientation: the shapes alone have few slanted faces.
        surface = (chosen @ torch.linalg.qr(torch.randn(BATCH_SIZE, 3, 3)).Q).to(device)
        sparse = surface[:, torch.randperm(surface.shape[1])[:POINTS]]
        output = sparse.repeat(1, RATIO, 1) + OFFSET_UNIT * network(sparse)
        optimiser.zero_grad()
        (chamfer_error(output, surface).mean() / OFFSET_UNIT**2).backward()
        optimiser.step()
        schedule.step()
    return with_coordinates(network)


@torch.no_grad()
def network_for_offsets() -> PUNet:
    """A fresh network in which the first three channels after the levels are switched off for good."""
    network = PUNet()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight)
            layer.bias.zero_()
    for level, radius in zip(_stacks(network.levels), RADII, strict=True):
        level.layers[0][0][:, :3] /= radius  # offsets within a ball are this small
    for weight, _ in _carriers(network)[:-1]:
        weight[:3] = 0
    network.coordinates.layers[-1][0].mul_(0.1)
    return network


@torch.no_grad()
def with_coordinates(network: PUNet) -> PUNet:
    """Pass the input's coordinates through the unused channels, so that the output is absolute."""
    last_weight, last_bias = network.coordinates.layers[-1]
    last_weight *= OFFSET_UNIT
    last_bias.mul_(OFFSET_UNIT).sub_(_LIFT)
    for weight, _ in _carriers(network):
        if weight.shape[1] != JOINED_WIDTH:
            weight[:, :3] = 0
        weight[:3, :3] = torch.eye(3)
    for branch in _stacks(network.branches):
        branch.layers[0][1][:3] = _LIFT
    return network


def _stacks(modules: torch.nn.ModuleList) -> list[Stack]:
    return [stack for stack in modules if isinstance(stack, Stack)]


def _carriers(network: PUNet) -> list[tuple[Tensor, Tensor]]:
    return [layer for stack in (*_stacks(network.branches), network.coordinates) for layer in stack.layers]


@click.command()
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--updates", type=click.IntRange(min=20), default=400, show_default=True)
def main(out: Path, updates: int) -> None:
    train_into(out, partial(train, updates), held_out_error, model="punet", dataset="shapes", updates=updates)


if __name__ == "__main__":
    main()
