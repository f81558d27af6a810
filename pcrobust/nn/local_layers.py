"""Layers over a point's neighbours, with one product per point instead of one per neighbour."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.nn.layers import NormalisedLinear
from pcrobust.ops.kernels import activate, gathered_sum, pointwise
from pcrobust.ops.pooling import neighbour_max

# With up to this many, a product per neighbour costs less than gathering its outputs.
_FEW_CHANNELS = 12


def flat_rows(rows: Tensor, size: int) -> Tensor:
    """(B, S, K) rows within clouds of `size` points, as (B * S, K) rows of the flattened batch."""
    return (rows + size * torch.arange(len(rows), device=rows.device)[:, None, None]).flatten(0, 1)


def neighbour_sums(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows].sum(1)`, one rank at a time. Unlike `embedding_bag`, it has a second derivative."""
    return sum((values.index_select(0, rank) for rank in rows.T[1:]), values.index_select(0, rows[:, 0]))


def grouped_linear(
    points: Tensor, centres: Tensor, members: Tensor, weight: Tensor, bias: Tensor, slope: float = 1.0
) -> Tensor:
    """A linear layer and `activate` on (xyz_j - centre, features_j) for each member j of each group.

    `points` (B, N, 3 + C), `centres` (B, S, 3) and `members` (B, S, K) give (B * S, K, D).
    """
    rows, centres, channels = flat_rows(members, points.shape[1]), centres.flatten(0, 1), points.shape[-1]
    if channels <= _FEW_CHANNELS:
        groups = gathered_sum(points.flatten(0, 1), rows, functional.pad(-centres, (0, channels - 3)))
        return pointwise(groups, weight, bias, slope)
    per_point, per_centre = pointwise(points, weight, bias), functional.linear(centres, -weight[:, :3])
    return activate(gathered_sum(per_point.flatten(0, 1), rows, per_centre), slope)


def in_pairs(layer: Callable[..., Tensor], *batches: Tensor, training: bool) -> Tensor:
    """`layer(*batches)`. On a CPU, two clouds' groups fit the cache; batch statistics need all at once."""
    if training or batches[0].device.type != "cpu":
        return layer(*batches)
    return torch.cat([layer(*parts) for parts in zip(*(batch.split(2) for batch in batches), strict=True)])


class EdgeConv(NormalisedLinear):
    """The maximum over neighbours j of a shared layer on (x_j - x_i, x_i): (B, N, C) to (B, N, D)."""

    def __init__(self, inputs: int, outputs: int, slope: float) -> None:
        super().__init__(2 * inputs, outputs, bias=False, slope=slope)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        rows = flat_rows(neighbours, x.shape[1])
        statistics = self._edge_statistics(x.flatten(0, 1), rows) if self.training else None
        on_neighbour, on_own, bias = self.split(statistics)
        own = pointwise(x, on_own, bias)
        best = neighbour_max(pointwise(x, on_neighbour).flatten(0, 1), rows)
        return activate(own + best.view_as(own), self.slope)

    def split(self, statistics: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """`folded`, as the weights on x_j, those on x_i, and the bias."""
        weight, bias = self.folded(statistics)
        on_difference, on_centre = weight.chunk(2, 1)
        return on_difference.contiguous(), on_centre - on_difference, bias

    def _edge_statistics(self, x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The edges' mean and covariance follow from sums over points."""
        centre = x.mean(0)
        x = x - centre
        share = x.new_zeros(len(x)).index_add_(0, rows.flatten(), x.new_ones(rows.numel())) / rows.numel()
        own = x.T @ x / len(x)
        mixed = neighbour_sums(x, rows).T @ x / rows.numel()
        mean_difference = share @ x
        differences = (x.T * share) @ x - mixed - mixed.T + own - mean_difference.outer(mean_difference)
        cross = mixed - own
        covariance = torch.cat([torch.cat([differences, cross], 1), torch.cat([cross.T, own], 1)])
        return self.batch_statistics(torch.cat([mean_difference, centre]), covariance, rows.numel())


class Grouped(NormalisedLinear):
    """`grouped_linear`, batch norm and activation."""

    def forward(self, points: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        if not self.training:
            return grouped_linear(points, centres, members, *self.folded(), self.slope)
        linear = grouped_linear(points, centres, members, self.linear.weight, self.linear.bias)
        return self.normalise_and_activate(linear)


class Relative(NormalisedLinear):
    """Linear, batch norm and activation on (x_j - origin, own) for each member j of each group.

    `x` (B, N, C), `origins` and `own` (B, S, C) and `members` (B, S, K) give (B * S, K, D).
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(2 * inputs, outputs, bias=False)

    def forward(self, x: Tensor, origins: Tensor, own: Tensor, members: Tensor) -> Tensor:
        weight, bias = (self.linear.weight, None) if self.training else self.folded()
        per_point = pointwise(x, weight[:, : x.shape[-1]]).flatten(0, 1)
        per_group = pointwise(torch.cat([-origins, own], -1), weight, bias).flatten(0, 1)
        linear = gathered_sum(per_point, flat_rows(members, x.shape[1]), per_group)
        return self.normalise_and_activate(linear) if self.training else activate(linear, self.slope)
