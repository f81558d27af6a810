"""DGCNN on edits of a cloud, computing only the points that an edit reaches.

One moved point of 1,024 reaches about 30 in the first layer, and 370 in the last.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcrobust.nn import k_nearest
from pcrobust_builtin.models.edits import kept_rows, updated

_ROW_STEP = 16  # oneDNN compiles a kernel for each new shape
_SLACK = 1e-5  # of a squared length, so that rounding cannot hide a new neighbour


class CommittedDGCNN:
    def __init__(self, edges: Sequence[nn.Module], embed: nn.Module, neighbours: int) -> None:
        self._edges, self._embed = [_Edges(edge, neighbours) for edge in edges], embed
        self._points = self._features = torch.empty(0)

    def pooled(self, points: Tensor, commits: bool = False) -> Tensor:
        was = kept_rows(self._points, points)
        x, changed, levels = points, was < 0, []
        for edge in self._edges:
            x, changed = edge.output(x, was, changed, commits)
            levels.append(x)
        rows = _padded_rows(changed)
        fresh = self._embed(torch.cat([level[rows] for level in levels], 1)[None])[0]
        features = updated(self._features, was, rows, fresh)
        if commits:
            self._points, self._features = points, features
        return torch.cat([features.amax(0), features.mean(0)])


class _Edges:
    """One edge convolution on the committed cloud."""

    def __init__(self, layer: nn.Module, neighbours: int) -> None:
        self._layer, self._count = layer, neighbours
        self._output = self._neighbours = self._reach_sq = torch.empty(0)

    def output(self, x: Tensor, was: Tensor, changed: Tensor, commits: bool) -> tuple[Tensor, Tensor]:
        """For the input `x` (N, C), whose points `was` those committed: the output, and where it changes."""
        reached = changed | self._meet_a_change(x, was, changed)
        rows = _padded_rows(reached)
        neighbours = k_nearest(x[None], torch.ones_like(changed)[None], self._count, x[None, rows])
        output = updated(self._output, was, rows, self._layer(x[None], neighbours, x[None, rows])[0])
        if commits:
            now = torch.zeros(len(self._output) + 1, dtype=torch.long).index_put_(
                (was,), torch.arange(len(x))
            )
            reach_sq = (x[neighbours[0]] - x[rows, None]).square().sum(-1).amax(1)
            self._neighbours = updated(now[self._neighbours.long()], was, rows, neighbours[0])
            self._output, self._reach_sq = output, updated(self._reach_sq, was, rows, reach_sq)
        return output, reached

    def _meet_a_change(self, x: Tensor, was: Tensor, changed: Tensor) -> Tensor:
        """(N,): the points that had a neighbour which has changed or gone, or that may gain a new one."""
        if len(self._output) < self._count:
            return torch.ones_like(changed)
        stale = torch.ones(len(self._output), dtype=torch.bool).index_fill_(0, was[~changed], False)
        lengths_sq = x.square().sum(1)
        gaps_sq = torch.addmm(lengths_sq[changed, None], x[changed], x.T, alpha=-2)
        nearest_sq = functional.pad(gaps_sq, (0, 0, 0, 1), value=torch.inf).amin(0) + lengths_sq
        return stale[self._neighbours].any(1)[was] | (nearest_sq <= self._reach_sq[was] + _SLACK * lengths_sq)


def _padded_rows(mask: Tensor) -> Tensor:
    """The true positions of `mask` (N,), and then position 0 a few times."""
    rows = mask.nonzero()[:, 0]
    return functional.pad(rows, (0, _ROW_STEP - len(rows) % _ROW_STEP))
