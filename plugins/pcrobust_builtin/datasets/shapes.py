"""Generated objects of ten ModelNet40 classes, so that a first run needs no download."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from pcrobust import Dataset, Samples
from pcrobust.data import MAX_POINTS, derive_seed, sample_surface, to_unit_ball
from pcrobust_builtin.datasets.modelnet40 import CLASS_NAMES
from pcrobust_builtin.datasets.sampling import candidates, sampled
from pcrobust_builtin.datasets.surfaces import box, revolved, turned

# Each builder draws its proportions with `between(low, high)` and returns its parts, y up.
Between = Callable[[float, float], float]
Parts = list[np.ndarray]


def _legs(x: float, z: float, height: float, thickness: float) -> Parts:
    return [
        box((a, a - np.sign(a) * thickness), (0, height), (b, b - np.sign(b) * thickness))
        for a in (-x, x)
        for b in (-z, z)
    ]


def airplane(between: Between) -> Parts:
    radius, span, chord, sweep = between(0.07, 0.11), between(0.8, 1.05), between(0.1, 0.15), between(10, 30)
    body = revolved(
        [(0, -1), (0.6 * radius, -0.7), (radius, -0.3), (radius, 0.7), (0.6 * radius, 0.9), (0, 1)]
    )
    parts = [turned(body, "x", 90), box((-0.01, 0.01), (0, between(0.25, 0.35)), (-0.98, -0.8))]
    for side in (-1, 1):
        wing = box((0, side * span), (-0.01, 0.01), (0.15 - chord, 0.15 + chord))
        tail = box((0, side * 0.3), (-0.01, 0.01), (-0.06, 0.06))
        parts += [turned(wing, "y", side * sweep), turned(tail, "y", side * sweep) + (0, 0.03, -0.85)]
    return parts


def bookshelf(between: Between) -> Parts:
    width, height, depth, board = between(0.4, 0.7), between(1.7, 2.2), between(0.28, 0.4), 0.03
    levels = np.linspace(0, height - board, int(between(5, 8)))
    shelves = [box((-width, width), (y, y + board), (0, depth)) for y in levels]
    sides = [box((x, x + board), (0, height), (0, depth)) for x in (-width, width - board)]
    return [*shelves, *sides, box((-width, width), (0, height), (0, 0.01))]


def bottle(between: Between) -> Parts:
    radius, shoulder, neck = between(0.11, 0.17), between(0.55, 0.68), between(0.035, 0.05)
    taper = between(0.1, 0.18)
    body = [(0, 0), (radius, 0), (radius, shoulder), (0.75 * radius, shoulder + taper / 2)]
    return [revolved([*body, (neck, shoulder + taper), (neck, 1), (0, 1)])]


def bowl(between: Between) -> Parts:
    depth, foot = between(0.55, 0.85), between(0.3, 0.45)
    angles = np.linspace(0, between(1.2, 1.5), 8)
    return [revolved([(0, 0), *((foot + (1 - foot) * np.sin(a), depth * (1 - np.cos(a))) for a in angles)])]


def chair(between: Between) -> Parts:
    width, depth, seat = between(0.2, 0.27), between(0.2, 0.26), between(0.4, 0.48)
    back = box((-width, width), (0, between(0.42, 0.58)), (0, 0.04))
    return [
        box((-width, width), (seat - between(0.03, 0.07), seat), (-depth, depth)),
        turned(back, "x", -between(0, 12)) + (0, seat, -depth),
        *_legs(width, depth, seat, between(0.03, 0.05)),
    ]


def cone(between: Between) -> Parts:
    return [revolved([(0, 0), (between(0.3, 0.55), 0), (between(0, 0.04), 1)])]


def laptop(between: Between) -> Parts:
    width, depth = between(0.65, 0.8), between(0.95, 1.05)
    screen = box((-width, width), (0, depth), (-between(0.015, 0.03), 0))
    return [box((-width, width), (-between(0.03, 0.06), 0), (0, depth)), turned(screen, "x", -between(5, 30))]


def monitor(between: Between) -> Parts:
    width, stand, foot = between(0.65, 0.9), between(0.15, 0.3), between(0.22, 0.35)
    return [
        box((-width, width), (stand, stand + 1), (0, between(0.05, 0.1))),
        box((-0.07, 0.07), (0, stand + 0.4), (-0.06, 0)),
        box((-foot, foot), (0, 0.03), (-0.22, 0.22)),
    ]


def sofa(between: Between) -> Parts:
    width, depth, seat, arm = between(0.85, 1.2), between(0.8, 0.95), between(0.38, 0.45), between(0.14, 0.24)
    arm_height = seat + between(0.14, 0.24)
    return [
        box((-width, width), (0.05, seat), (0, depth)),
        box((-width, width), (seat, seat + between(0.35, 0.45)), (0, between(0.18, 0.28))),
        *(box((x, x + arm), (0.05, arm_height), (0, depth)) for x in (-width - arm, width)),
    ]


def table(between: Between) -> Parts:
    width, depth, height, inset = between(0.55, 0.9), between(0.4, 0.5), between(0.6, 0.75), between(0, 0.08)
    top = box((-width, width), (height, height + between(0.02, 0.06)), (-depth, depth))
    return [top, *_legs(width - inset, depth - inset, height, between(0.04, 0.08))]


BUILDERS = (airplane, bookshelf, bottle, bowl, chair, cone, laptop, monitor, sofa, table)


class Shapes(Dataset):
    """Generated objects of ten ModelNet40 classes, with varied proportions and headings."""

    name = "shapes"

    per_class: int = Field(20, ge=1, le=1000)
    """Objects per class."""
    points: int = Field(1024, ge=2, le=MAX_POINTS)
    """Points per object."""
    sampling: Literal["random", "farthest"] = "random"
    """`farthest` spreads them evenly."""

    def load(self, folder: Path) -> Samples:
        builders = {
            f"{build.__name__}_{self.split}_{number:04}": build
            for build in BUILDERS
            for number in range(self.per_class)
        }
        clouds = [self._generate(name, build) for name, build in builders.items()]
        labels = [CLASS_NAMES.index(build.__name__) for build in builders.values()]
        return Samples.of(clouds, labels, builders, CLASS_NAMES)

    def _generate(self, name: str, build: Callable[[Between], Parts]) -> np.ndarray:
        random = np.random.default_rng(derive_seed(name))
        surface = turned(np.concatenate(build(random.uniform)), "y", random.uniform(0, 360))
        cloud = sample_surface(surface, candidates(self.points, self.sampling, "random"), random)
        return to_unit_ball(sampled(cloud, self.points, self.sampling, name))
