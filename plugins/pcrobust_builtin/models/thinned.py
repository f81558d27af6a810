"""How a network's sizes follow a cloud that training has thinned."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from pcrobust.nn import farthest_points, k_nearest, take_rows


def neighbour_count(full: int, density: float) -> int:
    """In a thinned cloud, fewer neighbours span the same patch. Below 8 they describe too little."""
    return max(round(full * density), min(8, full))


def nested_centres(xyz: Tensor, counts: tuple[int, ...], density: float) -> list[Tensor]:
    """Each level's centres (B, S), as rows of the level before it, by farthest point sampling."""
    sizes = [math.ceil(count * density) for count in counts]
    first = farthest_points(xyz, sizes[0])
    # Sampling the first level's centres again would pick them in the order in which they stand.
    in_order = torch.arange(sizes[0], device=xyz.device).expand_as(first)
    return [first, *(in_order[:, :size] for size in sizes[1:])]


def nested_groups(
    xyz: Tensor, mask: Tensor, counts: tuple[int, ...], neighbours: int, density: float
) -> Iterator[tuple[Tensor, Tensor]]:
    """`nested_centres`, each with its centres' nearest points (B, S, K) in the level before it."""
    for centres in nested_centres(xyz, counts, density):
        sampled = take_rows(xyz, centres)
        yield centres, k_nearest(xyz, mask, neighbour_count(neighbours, density), sampled)
        xyz, mask = sampled, mask.new_ones(centres.shape)
