"""The tensor operations that make the layers fast."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """A linear layer over the points of `x` (B, N, C), then ReLU if asked."""
    if x.device.type != "cpu" or x.dtype != torch.float32:
        y = functional.linear(x, weight, bias)
        return y.relu() if relu else y
    # A channels-last 1x1 convolution is the same product, but runs on oneDNN rather than on MKL,
    # which is half as fast on AMD processors.
    image = functional.conv2d(as_image(x), weight[..., None, None], bias)
    return _from_image(image.relu_() if relu else image)  # in place on a view, autograd would copy


def mean_and_covariance(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the population covariance of `rows` (R, C), with one product in the backward pass."""
    return _MeanAndCovariance.apply(rows)


def share_gradient_among_copies(points: Tensor) -> Tensor:
    """Return `points` (B, N, C); on the way back, equal points split their gradient evenly.

    A pool routes its gradient to one winner, which would leave an added copy of a point with none.
    """
    return _ShareAmongCopies.apply(points) if points.requires_grad else points


def as_image(x: Tensor) -> Tensor:
    """(B, N, C) as a channels-last (B, C, N, 1), without a copy."""
    return x.contiguous().unsqueeze(2).permute(0, 3, 1, 2)


def _from_image(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(2)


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
