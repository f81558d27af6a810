"""How a network's sizes follow a cloud that training has thinned."""

import math

import torch
from torch import Tensor

from pcrobust.nn import farthest_points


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
