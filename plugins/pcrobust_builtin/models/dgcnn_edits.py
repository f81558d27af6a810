"""DGCNN on edits of a cloud, computing only the points that an edit reaches.

One moved point of 1,024 reaches about 30 in the first layer, and 300 in the last.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.nn import k_nearest, pointwise
from pcrobust.nn.layers import Pointwise
from pcrobust.nn.local_layers import EdgeConv, neighbour_max
from pcrobust_builtin.models.edits import kept_rows, updated

_ROW_STEP = 16  # oneDNN compiles a kernel for each new shape
_SLACK = 1e-5  # of a squared length, so that rounding cannot hide a new neighbour


class CommittedDGCNN:
    def __init__(self, edges: Sequence[EdgeConv], embed: Pointwise, neighbours: int) -> None:
        self._edges, self._embed = (
            [_Edges(edge, neighbours) for edge in edges],
            (*embed.folded(), embed.slope),
        )
        self._points = self._features = torch.empty(0)

    def pooled(self, points: Tensor, commits: bool = False) -> Tensor:
        was = kept_rows(self._points, points)
        x, changed, levels = points, was < 0, []
        for edge in self._edges:
            x, changed = edge.output(x, was, changed, commits)
            levels.append(x)
        rows, kept = _padded_rows(changed), was[~changed][None]
        fresh = pointwise(
            torch.cat([level.index_select(0, rows) for level in levels], 1)[None], *self._embed
        )[0]
        maxima, sums = fresh.amax(0), fresh[: len(points) - kept.shape[1]].sum(0)
        if kept.numel():
            maxima = maxima.maximum(neighbour_max(self._features, kept)[0])
            sums += functional.embedding_bag(kept, self._features, mode="sum")[0]
        if commits:
            self._points, self._features = points, updated(self._features, was, rows, fresh)
        return torch.cat([maxima, sums / len(points)])


class _Edges:
    """One edge convolution on the committed cloud."""

    def __init__(self, layer: EdgeConv, neighbours: int) -> None:
        self._on_neighbour, self._on_own, self._bias = layer.split()
        self._slope, self._count = layer.slope, neighbours
        self._output = self._as_neighbour = self._neighbours = self._reach_sq = torch.empty(0)

    def output(self, x: Tensor, was: Tensor, changed: Tensor, commits: bool) -> tuple[Tensor, Tensor]:
        """For the input `x` (N, C), whose points `was` those committed: the output, and where it changes."""
        new_rows = _padded_rows(changed)
        new = x.index_select(0, new_rows)
        as_neighbour = updated(self._as_neighbour, was, new_rows, pointwise(new[None], self._on_neighbour)[0])
        reached = changed | self._meet_a_change(x, was, changed, new)
        rows = _padded_rows(reached)
        centres = x.index_select(0, rows)[None]
        neighbours = k_nearest(x[None], torch.ones_like(changed)[None], self._count, centres)[0]
        fresh = neighbour_max(as_neighbour, neighbours).add_(pointwise(centres, self._on_own, self._bias)[0])
        output = updated(self._output, was, rows, functional.leaky_relu_(fresh, self._slope))
        if commits:
            now = torch.zeros(len(self._output) + 1, dtype=torch.long).index_put_(
                (was,), torch.arange(len(x))
            )
            reach_sq = (functional.embedding(neighbours, x) - centres[0, :, None]).square_().sum(-1).amax(1)
            self._neighbours = updated(now[self._neighbours.long()], was, rows, neighbours)
            self._output, self._as_neighbour = output, as_neighbour
            self._reach_sq = updated(self._reach_sq, was, rows, reach_sq)
        return output, reached

    def _meet_a_change(self, x: Tensor, was: Tensor, changed: Tensor, new: Tensor) -> Tensor:
        """(N,): the points that had a neighbour which has changed or gone, or that may gain a `new` one."""
        if len(self._output) < self._count:
            return torch.ones_like(changed)
        stale = torch.ones(len(self._output), dtype=torch.uint8).index_fill_(0, was[~changed], 0)
        had_one = stale.index_select(0, self._neighbours.flatten()).view_as(self._neighbours).amax(1) > 0
        lengths_sq, new = torch.linalg.vector_norm(x, dim=1).square(), new[: int(changed.sum())]
        gaps_sq = torch.addmm(new.square().sum(1, keepdim=True), new, x.T, alpha=-2)
        nearest_sq = gaps_sq.amin(0) + lengths_sq if len(new) else torch.inf
        return had_one[was] | (nearest_sq <= self._reach_sq[was] + _SLACK * lengths_sq)


def _padded_rows(mask: Tensor) -> Tensor:
    """The true positions of `mask` (N,), and then position 0 at least once."""
    rows = mask.nonzero()[:, 0]
    return functional.pad(rows, (0, _ROW_STEP - len(rows) % _ROW_STEP))
