"""The tensor operations that make the layers fast."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional


def scores_at_once(device: torch.device) -> int:
    """How many scores to hold before taking their maximum: a CPU's should stay in its cache."""
    return 2**20 if device.type == "cpu" else 2**28


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer over the points of `x` (B, N, C)."""
    if x.device.type != "cpu" or x.dtype != torch.float32:
        return functional.linear(x, weight, bias)
    # A channels-last 1x1 convolution is the same product, but runs on oneDNN rather than on MKL,
    # which is half as fast on AMD processors.
    return _from_image(functional.conv2d(_as_image(x), weight[..., None, None], bias))


def max_over_points(scores: Tensor) -> tuple[Tensor, Tensor]:
    """`scores.max(1)` for (B, N, C): the values, and the first point to reach each."""
    if scores.device.type != "cpu":
        values, indices = scores.max(1)
        return values, indices
    # Channels-last max pooling is vectorised; `max(dim)` costs as much as the product before it.
    values, indices = functional.max_pool2d(_as_image(scores), (scores.shape[1], 1), return_indices=True)
    return values.flatten(1), indices.flatten(1)


def pool_winners(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """`(x @ weight.T).max(1)`, a few clouds at a time."""
    step = max(1, scores_at_once(x.device) // (x.shape[1] * len(weight)))
    maxima, winners = zip(*(max_over_points(pointwise(part, weight)) for part in x.split(step)), strict=True)
    return torch.cat(maxima), torch.cat(winners)


def linear_max(x: Tensor, weight: Tensor) -> Tensor:
    """`(x @ weight.T).max(1)` for `x` (B, N, C), with a backward pass that touches winners only."""
    return _LinearMax.apply(x, weight)


def mean_and_covariance(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the population covariance of `rows` (R, C), with one product in the backward pass."""
    return _MeanAndCovariance.apply(rows)


def share_gradient_among_copies(points: Tensor) -> Tensor:
    """Return `points` (B, N, C); on the way back, equal points split their gradient evenly.

    A pool routes its gradient to one winner, which would leave an added copy of a point with none.
    """
    return _ShareAmongCopies.apply(points) if points.requires_grad else points


def _as_image(x: Tensor) -> Tensor:
    return x.contiguous().unsqueeze(2).permute(0, 3, 1, 2)


def _from_image(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(2)


class _LinearMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        maxima, winners = pool_winners(x, weight)
        ctx.save_for_backward(x, weight, winners)
        return maxima

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight, winners = ctx.saved_tensors
        count, size, _ = x.shape
        rows = winners + size * torch.arange(count, device=x.device)[:, None]
        grad_x = grad_weight = None
        if ctx.needs_input_grad[0]:
            # One bag per point, holding the channels that it won.
            sorted_rows, order = rows.flatten().sort(stable=True)
            wins = torch.zeros(count * size, dtype=torch.long, device=x.device)
            wins.index_add_(0, sorted_rows, torch.ones_like(sorted_rows))
            grad_x = functional.embedding_bag(
                order % len(weight),
                weight.detach(),
                wins.cumsum(0) - wins,
                mode="sum",
                per_sample_weights=grad.flatten()[order],
            ).view(x.shape)
        if ctx.needs_input_grad[1]:
            grad_weight = functional.embedding_bag(
                rows.T, x.detach().flatten(0, 1), mode="sum", per_sample_weights=grad.T
            )
        return grad_x, grad_weight


class _MeanAndCovariance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        mean = rows.mean(0)
        centred = rows - mean
        ctx.save_for_backward(centred)
        return mean, centred.T @ centred / len(rows)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_mean: Tensor, grad_covariance: Tensor) -> Tensor:
        (centred,) = ctx.saved_tensors
        count = len(centred)
        return pointwise(centred[None], (grad_covariance + grad_covariance.T) / count, grad_mean / count)[0]


class _ShareAmongCopies(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor) -> Tensor:
        ctx.save_for_backward(points)
        return points.view_as(points)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (points,) = ctx.saved_tensors
        # Sorting by a mix of the channels puts equal points side by side.
        mix = torch.arange(2, 2 + points.shape[-1], dtype=torch.float64, device=points.device).sqrt()
        order = (points * mix).sum(-1).argsort(dim=1)[..., None].expand_as(points)
        in_order = points.gather(1, order)
        starts_run = (in_order != in_order.roll(1, 1)).any(-1, keepdim=True)
        run = (starts_run.cumsum(1) - starts_run[:, :1].long()).expand_as(points)
        group = torch.empty_like(order).scatter_(1, order, run)
        totals = torch.zeros_like(grad).scatter_add(1, group, grad)
        sizes = torch.zeros_like(grad).scatter_add(1, group, torch.ones_like(grad))
        return totals.gather(1, group) / sizes.gather(1, group)
