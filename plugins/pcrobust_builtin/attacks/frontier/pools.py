"""What a point is worth to a model whose points meet only in max-pools.

A gradient says nothing about a point that wins no channel. Here the maxima are exact, and only what comes
after them is taken to first order, so any point can be priced for the cost of its own features.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcrobust import Classifier, Clouds
from pcrobust.nn.kernels import pointwise, take_rows
from pcrobust.nn.layers import PooledLinear
from pcrobust.nn.pooling import PerPoint, linear_max, scores_at_once

_ABSENT = -1e30  # below any feature, and yet safe to subtract


@dataclass
class _Pool:
    """One pool in the latest pass. Its features leave out the bias."""

    inputs: Tensor  # (B, N + K, C)
    before: PerPoint
    weight: Tensor
    bias: Tensor
    clean_maxima: Tensor  # (B, D)
    loose_features: Tensor  # (B, K, D)
    maxima: Tensor

    def features(self, x: Tensor) -> Tensor:
        return pointwise(self.before(x), self.weight)

    def clouds_at_once(self, points: int) -> int:
        return max(1, scores_at_once(self.weight.device) // (points * len(self.weight)))


class Pools:
    """Passes over the kept points of `clean` and some loose points. The others describe the latest pass."""

    def __init__(self, model: Classifier, clean: Clouds) -> None:
        self._model, self._clean, self._points = model, clean, clean.filled()
        self._pools: list[_Pool] = []
        self._kept = self._used = clean.mask

    def logits(self, kept: Tensor, loose: Tensor, rows: Tensor, used: Tensor) -> Tensor:
        """`kept` is (B, N). The `loose` points (B, K, 3) count if `used`, with the channels of `rows`."""
        unchanged = self._pools[0].clean_maxima if self._pools and torch.equal(kept, self._kept) else None
        self._kept, self._used, self._pools, size = kept, used, [], kept.shape[1]
        filler = take_rows(self._points, kept.int().argmax(1, keepdim=True))

        def pool(layer: PooledLinear, x: Tensor, before: PerPoint) -> Tensor:
            weight, bias = layer.folded()
            # No loose point can reach what the first pool takes from the clean ones.
            inputs = x[:, :size] if self._pools else x[:, :size].detach()
            clean = linear_max(inputs, weight, before) if self._pools or unchanged is None else unchanged
            clean = clean.masked_fill(~kept.any(1, keepdim=True), _ABSENT)
            features = pointwise(before(x[:, size:]), weight).masked_fill(~used[..., None], _ABSENT)
            maxima = clean.maximum(features.amax(1))
            self._pools.append(
                _Pool(x.detach(), before, weight, bias, clean.detach(), features.detach(), maxima)
            )
            return maxima + bias

        points = torch.cat([self._points.where(kept[..., None], filler), self._with_extra(loose, rows)], 1)
        return self._model.pooled_logits(Clouds.from_tensor(points, self._clean.ids), pool)

    def uphill(self, loss: Tensor, loose: Tensor) -> Tensor:
        """Minus the gradient of `loss` to the loose points. It also sets the price of each channel."""
        direction, *self._prices = torch.autograd.grad(-loss.sum(), [loose, *(p.maxima for p in self._pools)])
        return direction

    def usefulness(self) -> Tensor:
        """(B, K): what would be lost without each loose point."""
        lost = []
        for pool, price in zip(self._pools, self._prices, strict=True):
            features = torch.cat([pool.clean_maxima[:, None], pool.loose_features], 1)
            top, winners = features.max(1, keepdim=True)
            lead = top[:, 0] - features.scatter_(1, winners, _ABSENT).amax(1)
            lost.append(torch.zeros_like(features[..., 0]).scatter_add(1, winners[:, 0], price * lead))
        return torch.stack(lost).sum(0)[:, 1:]

    def removal_gains(self, softness: float) -> Tensor:
        """(B, N): the gain from dropping each kept point.

        The maxima are softened by `softness` standard deviations: a point whose runner-up is close then
        gets some credit for what dropping both would gain.
        """
        present = torch.cat([self._kept, self._used], 1)
        gains = torch.zeros_like(present, dtype=self._prices[0].dtype)
        for pool, prices in zip(self._pools, self._prices, strict=True):
            scales = softness * pool.features(pool.inputs[:, :64]).std(1, correction=0).clamp(min=1e-6)
            parts = (pool.inputs, present, scales, prices, gains)
            step = pool.clouds_at_once(present.shape[1])
            for x, there, scale, price, gain in zip(*(part.split(step) for part in parts), strict=True):
                features = pool.features(x).div_(scale[:, None])
                features[~there] = _ABSENT
                # Without a point, a channel's log-sum-exp changes by log(1 - its share).
                shares = features.sub_(features.amax(1, keepdim=True)).clamp_(min=-30).exp_()
                changes = shares.div_(-1.00001 * shares.sum(1, keepdim=True)).add_(1).log_()
                gain += ((price * scale)[:, None] @ changes.mT)[:, 0]
        return gains[:, : self._kept.shape[1]]

    def maxima(self, used: Tensor) -> list[Tensor]:
        """Each pool's, (B, D), if only the `used` loose points stayed."""
        return [
            pool.clean_maxima.maximum(pool.loose_features.masked_fill(~used[..., None], _ABSENT).amax(1))
            for pool in self._pools
        ]

    def gains(self, points: Tensor, rows: Tensor, maxima: list[Tensor]) -> Tensor:
        """(B, C), differentiable: the gain from adding each of `points` (B, C, 3) to pools at `maxima`."""
        gains = []
        for pool, x, top, price in zip(
            self._pools, self._inputs(points, rows), maxima, self._prices, strict=True
        ):
            parts = (part.split(pool.clouds_at_once(x.shape[1])) for part in (x, top, price))
            gains.append(torch.cat([_gain(pool.features(x), *rest) for x, *rest in zip(*parts, strict=True)]))
        return torch.stack(gains).sum(0)

    def greedy_ranking(self, points: Tensor, rows: Tensor, maxima: list[Tensor], picks: int) -> Tensor:
        """(B, C): the points' order, best first. Each of the first `picks` counts on those before it."""
        inputs = self._inputs(points, rows)
        features = torch.cat([pool.features(x) for pool, x in zip(self._pools, inputs, strict=True)], 2)
        top, price = torch.cat(maxima, 1), torch.cat(self._prices, 1)
        turn = torch.full_like(rows, picks)
        for pick in range(picks):
            gains = _gain(features, top, price).masked_fill(turn < picks, -torch.inf)
            best = gains.argmax(1, keepdim=True)
            turn.scatter_(1, best, pick)
            top = top.maximum(take_rows(features, best)[:, 0])
        return turn.argsort(dim=1, stable=True)

    def _inputs(self, points: Tensor, rows: Tensor) -> list[Tensor]:
        """What each pool would take from `points` if no maximum changed."""
        inputs: list[Tensor] = []

        def pool(layer: PooledLinear, x: Tensor, before: PerPoint) -> Tensor:
            recorded = self._pools[len(inputs)]
            inputs.append(x)
            return recorded.maxima.detach() + recorded.bias

        self._model.pooled_logits(Clouds.from_tensor(self._with_extra(points, rows), self._clean.ids), pool)
        return inputs

    def _with_extra(self, points: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([points, take_rows(self._points[..., 3:], rows)], -1)


def _gain(features: Tensor, maxima: Tensor, prices: Tensor) -> Tensor:
    return (prices[:, None] @ (features - maxima[:, None]).relu_().mT)[:, 0]
