"""PointNet++ on edits of a cloud, computing only the pairs of a centre and a member that are new.

At each level, the points of E edits are `rows` (E, M) of one `table`. The committed cloud's come first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pcrobust import Clouds
from pcrobust.attacks import true_rows
from pcrobust.models import Prepared
from pcrobust.nn import Resampler, ball_members, equal_rows, pointwise, take_rows
from pcrobust.nn.local_layers import neighbour_max
from pcrobust_builtin.models.edits import kept_rows

Layers = list[tuple[Tensor, Tensor]]  # each with its batch norm folded in
_ROW_STEP, _PIECE = 64, 512


class Ball(NamedTuple):
    radius: float
    members: int
    layers: Layers


class Shape(NamedTuple):
    """What the network is made of."""

    centres: Sequence[int]
    levels: Sequence[Sequence[Ball]]
    top: Layers
    head: nn.Module


@dataclass(frozen=True)
class Points:
    table: Tensor  # (R, 3 + C)
    rows: Tensor  # (E, M)
    mask: Tensor  # (E, M)
    known: int  # how many of the table's rows are the committed cloud's


class PointNet2Edits(Prepared):
    incremental = True

    def __init__(self, shape: Shape, network_input: Callable[[Clouds], Tensor]) -> None:
        self._shape, self._input = shape, network_input
        self._clouds: dict[str, _Cloud] = {}
        self._latest: list[tuple[_Cloud, Tensor, Tensor]] = []

    @torch.no_grad()
    def logits(self, edited: Clouds) -> Tensor:
        points, mask, lengths = self._input(edited), edited.mask, edited.lengths.tolist()
        pooled = points.new_empty(len(edited), len(self._shape.top[-1][1]))
        latest: dict[int, tuple[_Cloud, Tensor, Tensor]] = {}
        for name in dict.fromkeys(edited.ids):
            own = [index for index, each in enumerate(edited.ids) if each == name]
            if name not in self._clouds:
                self._clouds[name] = _Cloud(self._shape, points[own[0], : lengths[own[0]]])
            cloud = self._clouds[name]
            centres = cloud.centres(points[own])
            pooled[own] = cloud.pooled(points[own], mask[own], centres)
            latest |= {
                n: (cloud, points[n, : lengths[n]], each) for n, each in zip(own, centres, strict=True)
            }
        self._latest = [latest[index] for index in range(len(edited))]
        return self._shape.head(pooled)

    @torch.no_grad()
    def commit(self, indices: Sequence[int]) -> None:
        for cloud, points, centres in map(self._latest.__getitem__, indices):
            cloud.commit(points, centres)


class _Cloud:
    def __init__(self, shape: Shape, points: Tensor) -> None:
        self._shape, self._sampler, self._points = shape, Resampler(points[:, :3]), points[:0]
        self._levels = [_Level(balls, keeps_order=not depth) for depth, balls in enumerate(shape.levels)]
        self._top = points.new_empty(0, len(shape.top[-1][1]))
        self.commit(points, self.centres(points[None])[0])

    def centres(self, points: Tensor) -> Tensor:
        return take_rows(
            points[..., :3], self._sampler.farthest_points(points[..., :3], self._shape.centres[0])
        )

    def commit(self, points: Tensor, centres: Tensor) -> None:
        self.pooled(points[None], torch.ones(1, len(points), dtype=torch.bool), centres[None], commits=True)

    def pooled(self, points: Tensor, mask: Tensor, centres: Tensor, commits: bool = False) -> Tensor:
        # A ball takes its first members, so the order of the points matters.
        rows = kept_rows(self._points, points)
        new = (rows < 0) & mask
        current = Points(*_extended(self._points, rows, new, points[new]), mask, len(self._points))
        for count, level in zip(self._shape.centres, self._levels, strict=True):
            current = level.abstracted(current, centres[:, :count], commits)
        features = _with_outputs(self._top, self._shape.top, current.table[current.known :])
        if commits:
            self._points, self._top = points[0], features[current.rows[0]]
        return neighbour_max(features, current.rows)


class _Level:
    """`keeps_order`: whether the points that are not new come in their committed order."""

    def __init__(self, balls: Sequence[Ball], keeps_order: bool) -> None:
        self._balls, self._keeps_order = [_Pairs(ball) for ball in balls], keeps_order
        self._output = balls[0].layers[0][0].new_empty(0, 3 + sum(len(ball.layers[-1][1]) for ball in balls))

    def abstracted(self, points: Points, centres: Tensor, commits: bool) -> Points:
        before, xyz = self._output, points.table[:, :3][points.rows]
        was = equal_rows(before[:, :3], centres)
        touched = torch.ones_like(was, dtype=torch.bool)
        if self._keeps_order and not commits:
            touched = (was < 0) | self._near_a_change(points, centres)
        places, present = true_rows(touched)
        chosen, former = take_rows(centres, places), was.gather(1, places)[present]
        output = functional.pad(before, (0, 0, 0, 1))[former]
        output[:, :3], column = chosen[present], 3
        for ball in self._balls:
            members = ball_members(xyz, points.mask, chosen, ball.radius, ball.members)
            rows = points.rows.gather(1, members.flatten(1)).view_as(members)[present]
            changed, maxima = ball.maxima(points, rows, chosen[present], former, commits)
            output[changed, column : column + maxima.shape[1]] = maxima
            column += maxima.shape[1]
        differs = (former < 0) | (output != functional.pad(before, (0, 0, 0, 1))[former]).any(1)
        new = torch.zeros_like(touched).masked_scatter(touched, differs)
        self._output = output if commits else before
        return Points(*_extended(before, was, new, output[differs]), torch.ones_like(new), len(before))

    def _near_a_change(self, points: Points, centres: Tensor) -> Tensor:
        uses = torch.zeros(len(centres), len(points.table), dtype=torch.long).scatter_add(
            1, points.rows, points.mask.long()
        )
        rows, present = true_rows((uses > 0) != (torch.arange(len(points.table)) < points.known))
        distances = torch.cdist(
            centres, points.table[:, :3][rows], compute_mode="donot_use_mm_for_euclid_dist"
        )
        return ((distances < 1.01 * max(ball.radius for ball in self._balls)) & present[:, None]).any(2)


class _Pairs:
    """The features of each committed pair of a centre and a member of its ball."""

    def __init__(self, ball: Ball) -> None:
        self.radius, self.members, self._layers = ball
        self._features = ball.layers[0][0].new_empty(0, len(ball.layers[-1][1]))
        # By centre and point: the pair's row in the features, or -1. The last of each are for new ones.
        self._slots = torch.full((1, 1), -1, dtype=torch.int32)
        self._members = torch.full((1, ball.members), -1)

    def maxima(
        self, points: Points, rows: Tensor, centres: Tensor, former: Tensor, commits: bool
    ) -> tuple[Tensor, Tensor]:
        """For groups with the members `rows` (G, K): those that are not as committed, and their maxima."""
        ordered = _sorted(rows)
        differs = (ordered != self._members[former]).any(1)
        changed = (differs | commits).nonzero()[:, 0]
        ordered = ordered[changed]
        slots = self._slots[former[changed, None], ordered.clamp(max=points.known)].long()
        distinct = functional.pad(ordered[:, 1:] != ordered[:, :-1], (1, 0), value=True)
        missing = slots < 0
        groups, places = (missing & distinct).nonzero().unbind(1)
        inputs = points.table.index_select(0, ordered[groups, places])
        inputs[:, :3] -= centres[changed].index_select(0, groups)
        numbers = len(self._features) - 1 + (missing & distinct).flatten().cumsum(0).view_as(slots)
        features, slots = _with_outputs(self._features, self._layers, inputs), numbers.where(missing, slots)
        if commits:
            self._keep(points, rows, features.index_select(0, slots[distinct]), distinct, ordered)
            changed, slots = changed[differs], slots[differs]
        return changed, neighbour_max(features, slots)

    def _keep(
        self, points: Points, rows: Tensor, features: Tensor, distinct: Tensor, ordered: Tensor
    ) -> None:
        size = points.rows.shape[1]
        renumbered = torch.zeros(len(points.table), dtype=torch.long).index_put_(
            (points.rows[0],), torch.arange(size)
        )
        self._features, self._slots = features, torch.full((len(rows) + 1, size + 1), -1, dtype=torch.int32)
        self._slots[distinct.nonzero()[:, 0], renumbered[ordered[distinct]]] = torch.arange(
            len(features), dtype=torch.int32
        )
        self._members = functional.pad(_sorted(renumbered[rows]), (0, 0, 0, 1), value=-1)


def _extended(table: Tensor, rows: Tensor, new: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """`table` with `values` below it, and `rows` leading to those where `new` is true."""
    numbers = len(table) + torch.arange(len(values))
    return torch.cat([table, values]), rows.masked_scatter(new, numbers).clamp(min=0)


def _with_outputs(known: Tensor, layers: Layers, x: Tensor) -> Tensor:
    """`known`, then `x` through `layers`, in pieces that fit the cache. oneDNN compiles for each new size."""
    x = functional.pad(x, (0, 0, 0, -len(x) % _ROW_STEP))
    table = known.new_empty(len(known) + len(x), known.shape[1])
    table[: len(known)] = known
    for part, rows in zip(x[None].split(_PIECE, 1), table[len(known) :].split(_PIECE), strict=True):
        for weight, bias in layers[:-1]:
            part = pointwise(part, weight, bias, slope=0)
        torch.clamp(pointwise(part, *layers[-1])[0], min=0, out=rows)
    return table


def _sorted(rows: Tensor) -> Tensor:
    return torch.from_numpy(np.sort(rows.numpy()))  # NumPy's is vectorised
