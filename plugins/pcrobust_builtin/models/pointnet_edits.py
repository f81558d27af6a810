"""PointNet's first pool on edits of a cloud. The transform that it predicts then moves every point."""

import torch
from torch import Tensor, nn

from pcrobust.nn import pointwise
from pcrobust.nn.layers import PooledLinear
from pcrobust_builtin.models.edits import kept_rows, updated


class CommittedPool:
    def __init__(self, before: nn.Module, pool: PooledLinear) -> None:
        self._before, self._layer = before, pool.folded()
        self._points = self._features = self._maxima = torch.empty(0)

    def pooled(self, points: Tensor, commits: bool = False) -> Tensor:
        was = kept_rows(self._points, points)
        new = (was < 0).nonzero()[:, 0]
        fresh = pointwise(self._before(points[None, new]), *self._layer)[0]
        if commits:
            self._points, self._features = points, updated(self._features, was, new, fresh)
            self._maxima = self._features.amax(0)
            return self._maxima
        gone = torch.ones(len(self._points), dtype=torch.bool).index_fill_(0, was[was >= 0], False)
        orphans = (self._features[gone] == self._maxima).any(0)
        runners_up = self._features[:, orphans].masked_fill(gone[:, None], -torch.inf).amax(0)
        return torch.cat([fresh, self._maxima.masked_scatter(orphans, runners_up)[None]]).amax(0)
