"""Neighbour search and sampling in batches of points."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pcrobust.ops.kernels import full_precision, suits_numpy, take_rows
from pcrobust.ops.pooling import max_over_points, scores_at_once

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


@torch.no_grad()
def k_nearest(points: Tensor, mask: Tensor, k: int, centres: Tensor | None = None) -> Tensor:
    """(B, S, k): the k nearest real points of `centres` (B, S, C), or of every point, itself included.

    They come in no order. In a cloud of fewer than k points, its first point fills the list.
    """
    count, size = mask.shape
    points = points.to(torch.promote_types(points.dtype, torch.float32))
    centres = points if centres is None else centres.to(points.dtype)
    rows = torch.zeros(count, centres.shape[1], k, dtype=torch.long, device=points.device)
    bias = (points.square().sum(-1) / -2).masked_fill(~mask, -torch.inf)[:, None]
    for clouds, queries in _pieces(count, centres.shape[1], size, points.device):
        with full_precision(points):
            closeness = torch.baddbmm(bias[clouds], centres[clouds, queries], points[clouds].mT)
        rows[clouds, queries, :size] = largest_columns(closeness, min(k, size))
    return rows.where(rows < mask.sum(1)[:, None, None], 0)


def offsets_to_nearest(points: Tensor, mask: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each point's `k_nearest`, nearest first: the offsets to them (B, N, k, 3), and their rows."""
    centred = points - points[:, :1]  # far from the origin, the products would lose the answer
    rows = k_nearest(centred, mask, k).sort().values  # equal distances go by index
    offsets = take_rows(points, rows.flatten(1)).view(*rows.shape, -1) - points[:, :, None]
    order = offsets.detach().square().sum(-1).argsort(stable=True)
    return offsets.gather(2, order[..., None].expand_as(offsets)), rows.gather(2, order)


@torch.no_grad()
def ball_members(points: Tensor, mask: Tensor, centres: Tensor, radius: float, k: int) -> Tensor:
    """(B, S, k): the first k real points, in index order, within `radius` of each centre (B, S, 3).

    The first repeats where there are fewer. Each centre must be one of the points.
    """
    count, size = mask.shape
    rows = torch.empty(count, centres.shape[1], k, dtype=torch.long, device=points.device)
    points, centres = points - points[:, :1], centres - points[:, :1]  # keeps the products small
    bias = points.square().sum(-1).masked_fill(~mask, torch.inf)[:, None]
    limit = radius**2 - centres.square().sum(-1, keepdim=True)
    for clouds, queries in _pieces(count, centres.shape[1], size, points.device):
        with full_precision(points):
            partial_sq = torch.baddbmm(bias[clouds], centres[clouds, queries], points[clouds].mT, alpha=-2)
        rows[clouds, queries] = _first_below(partial_sq, limit[clouds, queries], k)
    return rows.where(rows < size, rows[..., :1] % size)


@torch.no_grad()
def farthest_points(points: Tensor, count: int) -> Tensor:
    """(B, count): farthest point sampling from point 0, which repeats once every point is taken."""
    points = points.to(torch.promote_types(points.dtype, torch.float32))
    chosen = torch.zeros(count, len(points), dtype=torch.long, device=points.device)
    clouds = torch.arange(len(points), device=points.device)
    parts: list[Any] = [points.mT.contiguous(), torch.full_like(points[..., 0], torch.inf), chosen, clouds]
    minimum: Any = torch.minimum
    if points.device.type == "cpu":  # on arrays this small, NumPy's calls cost half as much
        parts, minimum = [part.detach().numpy() for part in parts], np.minimum
    by_axis, gap_sq, rows, clouds = parts
    for step in range(1, count):
        offsets = by_axis - by_axis[clouds, :, rows[step - 1]][..., None]
        offsets *= offsets
        minimum(gap_sq, offsets.sum(1), out=gap_sq)
        rows[step] = gap_sq.argmax(1)
    return chosen.T.contiguous()


def _first_below(values: Tensor, limit: Tensor, k: int) -> Tensor:
    """The columns of each row's first k values up to its `limit`. Where they run out, one past the end."""
    size = values.shape[-1]
    if values.device.type != "cpu":
        ranks = torch.arange(1, k + 1, dtype=torch.int32, device=values.device)
        so_far = (values <= limit).cumsum(-1, dtype=torch.int32)
        return torch.searchsorted(so_far, ranks.expand(*so_far.shape[:-1], k).contiguous())
    # Few are, and NumPy skips the others quickly.
    found = np.append(np.flatnonzero(values.numpy() <= limit.numpy()), values.numel())
    starts = np.arange(0, values.numel(), size)[:, None]
    columns = found.take(found.searchsorted(starts) + np.arange(k), mode="clip") - starts
    return torch.from_numpy(columns.clip(max=size)).view(*values.shape[:-1], k)


def largest_columns(scores: Tensor, k: int) -> Tensor:
    """The columns of each row's k largest scores. They lie in the k groups with the largest maxima."""
    size = scores.shape[-1]
    members = math.isqrt(size // k)
    if members < (9 if suits_numpy(scores) else 4):
        return _top(scores, k)
    groups = size // members
    maxima = scores[..., : members * groups].unflatten(-1, (members, groups)).amax(-2)
    starts = torch.arange(0, members * groups, groups, device=scores.device)[:, None]
    columns = (_top(maxima, k)[..., None, :] + starts).flatten(-2)
    ungrouped = torch.arange(members * groups, size, device=scores.device).expand(*scores.shape[:-1], -1)
    columns = torch.cat([columns, ungrouped], -1)
    return columns.gather(-1, _top(scores.gather(-1, columns), k))


def _top(scores: Tensor, k: int) -> Tensor:
    if not suits_numpy(scores):
        return scores.topk(k, sorted=False).indices
    return torch.from_numpy(np.argpartition(scores.numpy(), -k)[..., -k:])


def _pieces(count: int, queries: int, size: int, device: torch.device) -> Iterator[tuple[slice, slice]]:
    """Slices of clouds and of their queries, whose scores against `size` points fit at once."""
    rows = max(1, scores_at_once(device) // size)
    clouds, step = max(1, rows // queries), -(-queries // max(1, queries // rows))
    for first_cloud, first in product(range(0, count, clouds), range(0, queries, step)):
        yield slice(first_cloud, first_cloud + clouds), slice(first, first + step)
