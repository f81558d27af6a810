"""Differentiable distances between clouds that differ in few points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcrobust.clouds import Clouds, take_rows
from pcrobust.nn.pooling import max_over_points, scores_at_once


def nearest_sq(queries: Tensor, targets: Clouds) -> Tensor:
    """(B, K): the squared distance from each query (B, K, 3) to its cloud. Exactly 0 for a member."""
    points = targets.filled()[..., :3]
    return (queries - take_rows(points, _nearest_rows(queries, points))).square().sum(-1)


@torch.no_grad()
def _nearest_rows(queries: Tensor, points: Tensor) -> Tensor:
    # The nearest p maximises p.q - |p|^2 / 2: one product, once both gain a fourth coordinate.
    origin = points.mean(1, keepdim=True)  # far from the origin, the products would lose the answer
    points, queries = points - origin, queries - origin
    points = torch.cat([points, points.square().sum(-1, keepdim=True) / -2], -1)
    queries = torch.cat([queries, torch.ones_like(queries[..., :1])], -1)
    step = max(1, scores_at_once(points.device) // (len(points) * points.shape[1]))
    return torch.cat([max_over_points(points @ part.mT)[1] for part in queries.split(step, 1)], 1)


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
