"""Nearest-neighbour search between batches of points."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pcrobust.nn.pooling import max_over_points, scores_at_once

# On a CPU, a tree is faster than comparing every pair beyond about this many pairs per cloud.
_MOST_PAIRS = 2**22


@torch.no_grad()
def nearest_rows(queries: Tensor, points: Tensor) -> Tensor:
    """(B, K): for each query (B, K, 3), the row of its nearest point in `points` (B, N, 3)."""
    if points.device.type == "cpu" and queries.shape[1] * points.shape[1] > _MOST_PAIRS:
        pairs = zip(queries.detach().numpy(), points.detach().numpy(), strict=True)
        return torch.from_numpy(np.stack([KDTree(cloud).query(asked)[1] for asked, cloud in pairs]))
    # The nearest p maximises p.q - |p|^2 / 2: one product, once both gain a fourth coordinate.
    origin = points.mean(1, keepdim=True)  # far from the origin, the products would lose the answer
    points, queries = points - origin, queries - origin
    points = torch.cat([points, points.square().sum(-1, keepdim=True) / -2], -1)
    queries = torch.cat([queries, torch.ones_like(queries[..., :1])], -1)
    rows = torch.empty(queries.shape[:2], dtype=torch.long, device=queries.device)
    step = max(1, scores_at_once(points.device) // (len(points) * points.shape[1]))
    for part, answer in zip(queries.split(step, 1), rows.split(step, 1), strict=True):
        answer.copy_(max_over_points(points @ part.mT)[1])
    return rows
