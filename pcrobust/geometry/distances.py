"""Differentiable distances between clouds that differ in few points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.ops.kernels import take_rows
from pcrobust.ops.neighbours import nearest_rows, offsets_to_nearest


def nearest_sq(queries: Tensor, targets: Clouds) -> Tensor:
    """(B, K): the squared distance from each query (B, K, 3) to its cloud. Exactly 0 for a member."""
    points = targets.filled()[..., :3]
    return (queries - take_rows(points, nearest_rows(queries, points))).square().sum(-1)


@torch.no_grad()
def neighbour_distances(clouds: Clouds, k: int) -> Tensor:
    """(B, N, k): from each point to its k nearest other points, nearest first; 0 where a cloud runs out."""
    offsets, rows = offsets_to_nearest(clouds.filled()[..., :3], clouds.mask, k + 1)
    repeats = rows[..., 1:] == rows[..., :-1]  # of the first point, which fills a small cloud's list
    distances = offsets[:, :, 1:].norm(dim=-1).masked_fill(repeats, torch.inf)
    return distances.sort().values.nan_to_num(posinf=0)


@dataclass(frozen=True)
class SetDistances:
    """Squared distances, (B,), each the larger of its two directions."""

    chamfer_sq: Tensor
    hausdorff_sq: Tensor


def set_distances(
    clean: Clouds, changed: Clouds, arrived: Tensor, left: Tensor | None, present: Tensor
) -> SetDistances:
    """Distances from the few points that differ: K x N work instead of N x N.

    `arrived` (B, K, 3) are in `changed` alone and `left` in `clean` alone; only the slots where
    `present` (B, K) is true count. Every other point is at distance 0.
    """
    directions = [(nearest_sq(arrived, clean) * present, changed.lengths)]
    if left is not None:
        directions.append((nearest_sq(left, changed) * present, clean.lengths))
    return SetDistances(
        chamfer_sq=torch.stack([squares.sum(1) / size for squares, size in directions]).amax(0),
        hausdorff_sq=torch.stack([squares.amax(1) for squares, _ in directions]).amax(0),
    )
