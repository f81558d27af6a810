"""The tensor operations that make the layers fast."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def full_precision(like: Tensor) -> torch.autocast:
    """A context for the steps that mixed-precision training must not round."""
    return torch.autocast(like.device.type, enabled=False)


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Pick `rows` (B, K) from each cloud's `values` (B, N, C)."""
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[-1]))


def activate(x: Tensor, slope: float) -> Tensor:
    """Leaky ReLU, in place. A slope of 0 is ReLU, and 1 does nothing."""
    if slope == 1:
        return x
    return functional.leaky_relu_(x, slope) if slope else x.relu_()


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None, slope: float = 1.0) -> Tensor:
    """A linear layer over the points of `x` (B, N, C), then `activate`."""
    if x.device.type != "cpu" or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return activate(functional.linear(x, weight, bias), slope)
    # A channels-last 1x1 convolution is the same product, but runs on oneDNN rather than on MKL,
    # which is half as fast on AMD processors.
    # On one thread torch would leave oneDNN, unless there is a dilation, which a 1x1 kernel ignores.
    dilation = (1, 2 if torch.get_num_threads() == 1 else 1)
    image = functional.conv2d(as_image(x), weight[..., None, None], bias, dilation=dilation)
    return _from_image(activate(image, slope))  # in place on a view, autograd would copy


def outer_products(left: Tensor, right: Tensor) -> Tensor:
    """(R, A) and (R, B) give (R, A, B), with a backward pass that writes nothing of that size."""
    return _OuterProducts.apply(left, right)


def mean_and_covariance(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the population covariance of `rows` (R, C), with one product in the backward pass."""
    return _MeanAndCovariance.apply(rows)


def sort_keys(points: Tensor) -> Tensor:
    """(B, N): a mix of the channels in float64. Sorting by it puts equal points side by side."""
    mix = torch.arange(2, 2 + points.shape[-1], dtype=torch.float64, device=points.device) ** 0.618
    return (points * mix).sum(-1)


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


class _OuterProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return left[:, :, None] * right[:, None]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        return (right[:, None] @ grad.mT)[:, 0], (left[:, None] @ grad)[:, 0]


class _MeanAndCovariance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        mean = rows.mean(0)
        centred = rows - mean
        ctx.save_for_backward(rows, mean)
        return mean, centred.T @ centred / len(rows)

    @staticmethod
    def backward(ctx: Any, grad_mean: Tensor, grad_covariance: Tensor) -> Tensor:
        rows, mean = ctx.saved_tensors
        centred = rows - mean  # again, so that a second derivative can see through it
        weight, bias = (grad_covariance + grad_covariance.T) / len(centred), grad_mean / len(centred)
        return pointwise(centred[None], weight.to(centred.dtype), bias)[0]


class _ShareAmongCopies(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor) -> Tensor:
        ctx.save_for_backward(points)
        return points.view_as(points)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (points,) = ctx.saved_tensors
        order = sort_keys(points).argsort(dim=1)[..., None].expand_as(points)
        in_order = points.gather(1, order)
        starts_run = (in_order != in_order.roll(1, 1)).any(-1, keepdim=True)
        run = (starts_run.cumsum(1) - starts_run[:, :1].long()).expand_as(points)
        group = torch.empty_like(order).scatter_(1, order, run)
        totals = torch.zeros_like(grad).scatter_add(1, group, grad)
        sizes = torch.zeros_like(grad).scatter_add(1, group, torch.ones_like(grad))
        return totals.gather(1, group) / sizes.gather(1, group)
