"""A 1x1 convolution, kept waiting for the batch norm, the activation and the maximum that may follow it."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pcrobust.models.shortcuts.deferred import Deferred
from pcrobust.ops.kernels import activate, pointwise
from pcrobust.ops.pooling import linear_max


@dataclass(frozen=True)
class Layer:
    source: Tensor  # (B, C, ...), which may be waiting too
    weight: Tensor  # (D, C)
    bias: Tensor
    slope: float = 1  # of its activation, below zero

    def normalised(self, scale: Tensor, shift: Tensor) -> Self:
        return replace(self, weight=self.weight * scale[:, None], bias=self.bias * scale + shift)

    def on_rows(self, rows: Tensor) -> Tensor:
        return pointwise(rows, self.weight, self.bias, self.slope)

    def output(self) -> Tensor:
        """With its channels last in memory."""
        inputs = self.source.movedim(1, -1)
        rows = self.on_rows(inputs.reshape(len(inputs), -1, inputs.shape[-1]))
        return rows.view(*inputs.shape[:-1], -1).movedim(-1, 1)

    def maxima(self, axis: int) -> Tensor:
        """`output().amax(axis)`. The layers that still wait run in pieces that fit the cache."""
        chain, source = list[Layer](), self.source
        while earlier := waiting_layer(source):
            chain, source = [earlier, *chain], earlier.source

        def before(rows: Tensor) -> Tensor:
            for layer in chain:
                rows = layer.on_rows(rows)
            return rows

        def after(products: Tensor) -> Tensor:
            return activate(products + self.bias, self.slope)

        groups = as_groups(source, axis)
        pooled = linear_max(groups.flatten(0, -3), self.weight, before if chain else None, after)
        return pooled.view(*groups.shape[:-2], -1).movedim(-1, 1)


class Waiting(Deferred):
    """The output of `layer`."""

    layer: Layer

    @classmethod
    def after(cls, layer: Layer) -> Self:
        shape = len(layer.source), len(layer.weight), *layer.source.shape[2:]
        return cls.of(shape, layer.weight.dtype, layer.output).now(layer)

    def now(self, layer: Layer) -> Self:
        self.layer, self._compute = layer, layer.output
        return self


def waiting_layer(x: Tensor) -> Layer | None:
    """Once it is computed, it may have been changed in place."""
    if isinstance(x, Waiting) and x.known is None and x.wants_gradients == torch.is_grad_enabled():
        return x.layer
    return None


def as_groups(x: Tensor, axis: int) -> Tensor:
    """`x` (B, C, ...) with `axis` and then the channels last."""
    return x.movedim((axis, 1), (-2, -1))
