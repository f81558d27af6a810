"""The transformations of MetaSets. Each takes a cloud (n, 3 + C) and returns the rows that stay."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust import Samples
from pcrobust.attacks import random_vectors, rotated
from pcrobust.data import to_unit_ball


def drop_patch(cloud: Tensor, share: float) -> Tensor:
    """Without the `share` of the points that are nearest to a random one."""
    distances = (cloud[:, :3] - cloud[torch.randint(len(cloud), ()), :3]).norm(dim=1)
    return cloud[distances.argsort()[int(share * len(cloud)) :]]


def thin_with_distance(cloud: Tensor, gate: float) -> Tensor:
    """Each point goes with probability `gate` times half its distance from a random point of the sphere."""
    chance = gate * (_unit_xyz(cloud) - functional.normalize(torch.randn(3), dim=0)).norm(dim=1) / 2
    luck = torch.rand(len(cloud)) - chance
    return cloud[luck >= luck.max().clamp(max=0)]  # never empty


def one_per_strip(cloud: Tensor, cell: float) -> Tensor:
    """The authors' self-occlusion: seen from a random side, each thin strip keeps its nearest point."""
    x, y, z = rotated(_unit_xyz(cloud)[None], random_vectors(1))[0].T
    cells, nearest_first = int(2 / cell), x.argsort(descending=True)
    strips, order = (cells**2 * (z + 1) / 2 + cells * (y + 1) / 2).floor()[nearest_first].sort(stable=True)
    return cloud[nearest_first[order[strips.diff(prepend=strips[:1] - 1) > 0]]]


def _unit_xyz(cloud: Tensor) -> Tensor:
    return torch.from_numpy(to_unit_ball(cloud[:, :3].numpy()))


THINNINGS: tuple[Callable[[Tensor], Tensor], ...] = (
    torch.clone,
    *(partial(drop_patch, share=share) for share in (0.24, 0.36, 0.45)),
    *(partial(thin_with_distance, gate=gate) for gate in (1.3, 1.4, 1.6)),
    *(partial(one_per_strip, cell=cell) for cell in (0.017, 0.022, 0.035)),
)


def thinned(samples: Samples, task: int) -> Samples:
    return replace(samples, points=[THINNINGS[task](torch.tensor(cloud)).numpy() for cloud in samples.points])
