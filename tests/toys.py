"""Tiny plugins whose answers are known. The module is itself a plugin package."""

from typing import Literal

import numpy as np
import torch
from torch import nn

import pcrobust
from pcrobust.errors import DatasetNotInstalled

calls = []  # (attack name, cloud ids), to show which work ran


class Ceiling(nn.Module):
    """Class 1 if any point is higher than `height`: one point is enough to flip class 0."""

    def __init__(self, height=0.7):
        super().__init__()
        self.height = nn.Parameter(torch.tensor(height))

    def forward(self, points):
        excess = 20 * (points[..., 1].amax(1) - self.height)
        return torch.stack([torch.zeros_like(excess), excess], 1)


class Shell(nn.Module):
    """A user's wrapper: `call(inner, points)`."""

    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, points):
        return self.call(self.inner, points)


def rings(count, points=32, top=0.5, seed=0):
    """Centred clouds of radius 1. Point 0 is the highest, at `top`; the rest are at most half as high."""
    random = np.random.default_rng(seed)
    height = random.uniform(-top / 2, top / 2, (count, points // 2))
    height[:, 0] = top
    angle, across = random.uniform(0, 2 * np.pi, height.shape), np.sqrt(1 - height**2)
    half = np.stack([across * np.cos(angle), height, across * np.sin(angle)], -1)
    return np.concatenate([half, -half], 1).astype(np.float32)


class Rings(pcrobust.Dataset):
    name = "rings"
    count: int = 10
    wrong: int = 0  # how many already reach above the ceiling
    installed: bool = True

    def load(self, folder):
        if not self.installed:
            raise DatasetNotInstalled(f"put the rings in {folder}")
        clouds = [*rings(self.wrong, top=0.9), *rings(self.count - self.wrong)]
        return pcrobust.Samples.of(clouds, [0] * self.count, [f"ring{i}" for i in range(self.count)])


class CeilingModel(pcrobust.Model):
    name = "ceiling"
    height: float = 0.7

    def load(self):
        return Ceiling(self.height)


class Lift(pcrobust.Attack):
    """Raises point 0 of every `every`-th ring."""

    name = "lift"
    by: float = 0.3
    every: int = 1

    def run(self, model, clouds, labels, threat, random):
        calls.append((self.name, clouds.ids))
        xyz = clouds.xyz.clone()
        for index, name in enumerate(clouds.ids):
            if int(name.removeprefix("ring")) % self.every == 0:
                xyz[index, 0, 1] += self.by
        return clouds.with_xyz(xyz)


class Gamble(pcrobust.Attack):
    """Raises point 0 by a random share of the threat's radius. A ring breaks if that is above 0.2."""

    name = "gamble"
    needs_gradients = False

    def run(self, model, clouds, labels, threat, random):
        calls.append((self.name, clouds.ids))
        xyz = clouds.xyz.clone()
        xyz[:, 0, 1] += threat.radius * random.uniform(1)[:, 0]
        return clouds.with_xyz(xyz)


class Misbehave(pcrobust.Attack):
    name = "misbehave"
    needs_gradients = False
    how: Literal["idle", "nan", "noise", "crash", "shuffle", "add", "tensor", "raw_call"]

    def run(self, model, clouds, labels, threat, random):
        calls.append((self.name, clouds.ids))
        return {
            "idle": lambda: clouds,
            "nan": lambda: clouds.with_xyz(clouds.xyz * torch.nan),
            "noise": lambda: clouds.with_xyz(clouds.xyz + 2e-7),
            "crash": lambda: 1 / 0,
            "shuffle": lambda: clouds.with_xyz(clouds.xyz.flip(1)),
            "add": lambda: clouds.append(clouds.xyz[:, :1] * 2),
            "tensor": lambda: clouds.xyz,
            "raw_call": lambda: model(clouds.xyz),
        }[self.how]()


class Trim(pcrobust.Defense):
    """Drops the points above `height`."""

    name = "trim"
    height: float = 0.65

    def defend(self, model):
        return pcrobust.preprocess(model, lambda clouds: clouds.keep(clouds.xyz[..., 1] <= self.height))


@pcrobust.hookimpl
def pcrobust_attacks():
    return [Gamble, Lift, Misbehave]


@pcrobust.hookimpl
def pcrobust_defenses():
    return [Trim]


@pcrobust.hookimpl
def pcrobust_models():
    return [CeilingModel]


@pcrobust.hookimpl
def pcrobust_datasets():
    return [Rings]
