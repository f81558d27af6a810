"""What a point is worth to a model whose points meet only in max-pools.

A gradient says nothing about a point that wins no channel. Here the maxima are exact, and only what comes
after them is taken to first order, so any point can be priced for the cost of its own features.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pcrobust.attacks.pool_calls import PoolCall, PoolsReplaced
from pcrobust.clouds import Clouds
from pcrobust.models.classifier import Classifier
from pcrobust.ops.kernels import known_equal, take_rows
from pcrobust.ops.pooling import scores_at_once
from pcrobust.support.devices import is_device_fault

_ABSENT = -1e30  # below any feature, and yet safe to subtract
_SCALE_POINTS = 64  # enough for a channel's standard deviation
_PROBE_POINTS, _PROBE_PART = 61, 17  # primes, unlike the width of any layer


class NoPools(Exception):
    """The model took no maximum over all the points of a pass. It may read only the first of so many."""


@dataclass
class _Pool:
    """One pool in the latest pass."""

    call: PoolCall
    clean_maxima: Tensor  # (B, D)
    loose_features: Tensor  # (B, K, D)
    maxima: Tensor

    def features(self, x: Tensor) -> Tensor:
        return _widened(self.call.features(x))

    def clouds_at_once(self, points: int) -> int:
        return max(1, scores_at_once(self.maxima.device) // (points * self.maxima.shape[1]))


@torch.no_grad()
def has_only_pools(model: Classifier, clean: Clouds) -> bool:
    """Whether, with its pools held fixed, the model makes the same of a few points as it does among many."""
    if model.random:
        return False
    rows = torch.arange(_PROBE_POINTS, device=clean.xyz.device).expand(2, -1)
    extra = clean.filled()[0, rows % clean.xyz.shape[1], 3:]
    # Scattered far and wide, so that a step that drops or moves outliers shows.
    noise = torch.randn(2, _PROBE_POINTS, 3, generator=torch.Generator().manual_seed(0)).to(extra)
    probe = Clouds.from_tensor(torch.cat([noise, extra], -1), clean.ids[:1] * 2)
    pools, few = Pools(model, probe), rows[:, :_PROBE_PART]
    try:
        logits = pools.logits(probe.mask, noise[:, :1], few[:, :1], ~probe.mask[:, :1])
        replayed, inputs = pools.replay(noise[:, :_PROBE_PART], few)
        pairs = [(x, pool.call.inputs[:, :_PROBE_PART]) for x, pool in zip(inputs, pools.pools, strict=True)]
        pairs += [(replayed, logits), (model(probe), logits)]
    except Exception as error:  # the model wants another number of points, or pools differently in each pass
        if is_device_fault(error):
            raise
        return False
    tolerance = max((1e-4, *(8 * torch.finfo(x.dtype).eps for x in inputs)))
    return bool(inputs) and all((a - b).abs().max() <= tolerance * b.abs().max() for a, b in pairs)


class Pools:
    """Passes over the kept points of `clean` and some loose points. The others describe the latest pass."""

    def __init__(self, model: Classifier, clean: Clouds) -> None:
        self._model, self._clean, self._points = model, clean, clean.filled()
        self.pools: list[_Pool] = []
        self._kept = self._used = clean.mask

    def logits(self, kept: Tensor, loose: Tensor, rows: Tensor, used: Tensor) -> Tensor:
        """`kept` is (B, N). The `loose` points (B, K, 3) count if `used`, with the channels of `rows`."""
        unchanged = self.pools[0].clean_maxima if self.pools and known_equal(kept, self._kept) else None
        self._kept, self._used, self.pools, size = kept, used, [], kept.shape[1]
        filler = take_rows(self._points, kept.int().argmax(1, keepdim=True))

        def pool(call: PoolCall) -> Tensor:
            # No loose point can reach what the first pool takes from the clean ones.
            clean, features = map(_widened, call.split(size, None if self.pools else unchanged))
            clean = clean.masked_fill(~kept.any(1, keepdim=True), _ABSENT)
            features = features.masked_fill(~used[..., None], _ABSENT)
            maxima = clean.maximum(features.amax(1))
            call = replace(call, inputs=call.inputs.detach())
            self.pools.append(_Pool(call, clean.detach(), features.detach(), maxima))
            return maxima

        points = torch.cat([self._points.where(kept[..., None], filler), self._with_extra(loose, rows)], 1)
        logits = self._run(points, pool)
        if not self.pools:
            raise NoPools
        return logits

    def uphill(self, loss: Tensor, loose: Tensor) -> Tensor:
        """Minus the gradient of `loss` to the loose points. It also sets the price of each channel."""
        direction, *self._prices = torch.autograd.grad(
            -loss.sum(), [loose, *(p.maxima for p in self.pools)], materialize_grads=True
        )
        return direction

    def usefulness(self) -> Tensor:
        """(B, K): what would be lost without each loose point."""
        lost = []
        for pool, price in zip(self.pools, self._prices, strict=True):
            features = torch.cat([pool.clean_maxima[:, None], pool.loose_features], 1)
            top, winners = features.max(1, keepdim=True)
            lead = top[:, 0] - features.scatter_(1, winners, _ABSENT).amax(1)
            lost.append(torch.zeros_like(features[..., 0]).scatter_add(1, winners[:, 0], price * lead))
        return torch.stack(lost).sum(0)[:, 1:]

    def removal_gains(self, softness: float, clouds: Tensor) -> Tensor:
        """(B, N): the gain from dropping each kept point, for the `clouds` (B,) that are true.

        The maxima are softened by `softness` standard deviations: a point whose runner-up is close then
        gets some credit for what dropping both would gain.
        """
        absent = ~torch.cat([self._kept, self._used], 1)
        sample = torch.arange(_SCALE_POINTS, device=absent.device) % self._clean.lengths[:, None]
        gains = torch.zeros_like(absent, dtype=self._prices[0].dtype)
        rows = clouds.nonzero()[:, 0]
        for pool, prices in zip(self.pools, self._prices, strict=True):
            for some in rows.split(pool.clouds_at_once(absent.shape[1])):
                features = pool.features(pool.call.inputs[some])
                scale = softness * take_rows(features, sample[some]).std(1, correction=0).clamp(min=1e-6)
                features.div_(scale[:, None]).masked_fill_(absent[some, :, None], _ABSENT)
                # Without a point, a channel's log-sum-exp changes by log(1 - its share).
                shares = features.sub_(features.amax(1, keepdim=True)).clamp_(min=-30).exp_()
                changes = shares.div_(-1.00001 * shares.sum(1, keepdim=True)).add_(1).log_()
                gains[some] += ((prices[some] * scale)[:, None] @ changes.mT)[:, 0]
        return gains[:, : self._kept.shape[1]]

    def maxima(self, used: Tensor) -> list[Tensor]:
        """Each pool's, (B, D), if only the `used` loose points stayed."""
        return [
            pool.clean_maxima.maximum(pool.loose_features.masked_fill(~used[..., None], _ABSENT).amax(1))
            for pool in self.pools
        ]

    def gains(self, points: Tensor, rows: Tensor, maxima: list[Tensor]) -> Tensor:
        """(B, C), differentiable: the gain from adding each of `points` (B, C, 3) to pools at `maxima`."""
        gains = []
        for pool, x, top, price in zip(
            self.pools, self.replay(points, rows)[1], maxima, self._prices, strict=True
        ):
            parts = (part.split(pool.clouds_at_once(x.shape[1])) for part in (x, top, price))
            gains.append(torch.cat([_gain(pool.features(x), *rest) for x, *rest in zip(*parts, strict=True)]))
        return torch.stack(gains).sum(0)

    def greedy_ranking(
        self, points: Tensor, rows: Tensor, free: Tensor, maxima: list[Tensor], picks: int
    ) -> Tensor:
        """(B, C): the `free` points, best first. Each of the first `picks` counts on those before it."""
        inputs = self.replay(points, rows)[1]
        features = torch.cat([pool.features(x) for pool, x in zip(self.pools, inputs, strict=True)], 2)
        top, price = torch.cat(maxima, 1), torch.cat(self._prices, 1)
        turn = picks + (~free).long()
        columns = torch.arange(rows.shape[1], device=rows.device)
        for pick in range(picks):
            gains = _gain(features, top, price).masked_fill(turn != picks, -torch.inf)
            best = gains.argmax(1, keepdim=True)
            turn.masked_fill_(gains.isfinite() & (columns == best), pick)
            top = top.maximum(take_rows(features, best)[:, 0])
        return turn.argsort(dim=1, stable=True)

    def replay(self, points: Tensor, rows: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits, and what each pool would take from `points`, if no maximum changed."""
        inputs: list[Tensor] = []

        def pool(call: PoolCall) -> Tensor:
            inputs.append(call.inputs)
            return self.pools[len(inputs) - 1].maxima.detach()

        return self._run(self._with_extra(points, rows), pool), inputs

    def _run(self, points: Tensor, pool: Callable[[PoolCall], Tensor]) -> Tensor:
        clouds = Clouds.from_tensor(points, self._clean.ids)
        with PoolsReplaced(clouds, pool):
            return self._model(clouds)

    def _with_extra(self, points: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([points, take_rows(self._points[..., 3:], rows)], -1)


def _gain(features: Tensor, maxima: Tensor, prices: Tensor) -> Tensor:
    return (prices[:, None] @ (features - maxima[:, None]).relu_().mT)[:, 0]


def _widened(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
