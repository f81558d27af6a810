"""The tensor operations that make the layers fast."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_FEWEST_VALUES = 20_480  # up to here, torch convolves with a loop that is ten times as slow


def full_precision(like: Tensor) -> torch.autocast:
    """A context for the steps that mixed-precision training must not round."""
    return torch.autocast(like.device.type, enabled=False)


def suits_numpy(values: Tensor) -> bool:
    """NumPy sorts and selects with vector instructions, but on one thread."""
    return values.device.type == "cpu" and torch.get_num_threads() <= 2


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
    suits_onednn = x.device.type == "cpu" and x.dtype == torch.float32 and x.numel() > _FEWEST_VALUES
    if not suits_onednn or torch.is_autocast_enabled("cpu"):
        return activate(functional.linear(x, weight, bias), slope)
    if x.requires_grad and not (weight.requires_grad or (bias is not None and bias.requires_grad)):
        return _FrozenPointwise.apply(x, weight, bias, slope)
    # A channels-last 1x1 convolution is the same product, but runs on oneDNN rather than on MKL,
    # which is half as fast on AMD processors.
    image = functional.conv2d(as_image(x), weight[..., None, None], bias, dilation=_idle_dilation())
    return _from_image(activate(image, slope))  # in place on a view, autograd would copy


def gathered_sum(values: Tensor, rows: Tensor, offsets: Tensor) -> Tensor:
    """`values[rows] + offsets[:, None]` for `values` (R, D), `rows` (S, K) and `offsets` (S, D)."""
    return _GatheredSum.apply(values, rows, offsets)


def transposed_product(left: Tensor, right: Tensor) -> Tensor:
    """`left.mT @ right`. The gradient of `left` comes in its own layout, which spares a copy."""
    return _TransposedProduct.apply(left, right)


def mean_and_covariance(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the population covariance of `rows` (R, C), with one product in the backward pass."""
    return _MeanAndCovariance.apply(rows)


def sort_keys(points: Tensor) -> Tensor:
    """(B, N): a mix of the channels in float64. Sorting by it puts equal points side by side."""
    mix = torch.arange(2, 2 + points.shape[-1], dtype=torch.float64, device=points.device) ** 0.618
    return (points * mix).sum(-1)


def equal_rows(known: Tensor, points: Tensor) -> Tensor:
    """For each of `points` (..., C), the first row of `known` (N, C) that equals it, or -1."""
    if not len(known):
        return points.new_full(points.shape[:-1], -1, dtype=torch.long)
    keys, order = sort_keys(known).sort(stable=True)
    rows = order[torch.searchsorted(keys, sort_keys(points)).clamp(max=len(keys) - 1)]
    return rows.where((known[rows] == points).all(-1), -1)


def known_equal(first: Tensor, second: Tensor) -> bool:
    """False on a GPU, where the host would have to wait for the answer."""
    return first.device.type == "cpu" and torch.equal(first, second)


def share_gradient_among_copies(points: Tensor) -> Tensor:
    """Return `points` (B, N, C); on the way back, equal points split their gradient evenly.

    A pool routes its gradient to one winner, which would leave an added copy of a point with none.
    """
    return _ShareAmongCopies.apply(points) if points.requires_grad else points


def as_image(x: Tensor) -> Tensor:
    """(B, N, C) as a channels-last (B, C, N, 1), without a copy."""
    return x.contiguous().unsqueeze(2).permute(0, 3, 1, 2)


def _idle_dilation() -> tuple[int, int]:
    """On one thread torch would leave oneDNN, unless there is a dilation, which a 1x1 kernel ignores."""
    return 1, 2 if torch.get_num_threads() == 1 else 1


def _from_image(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(2)


class _FrozenPointwise(torch.autograd.Function):
    """A convolution would keep its input for the backward pass, though frozen weights do not need it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, slope: float) -> Tensor:
        output, ctx.slope = pointwise(x.detach(), weight, bias, slope).detach(), slope
        ctx.save_for_backward(weight, None if slope == 1 else output)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        weight, output = ctx.saved_tensors
        if output is not None:
            grad = torch.ops.aten.leaky_relu_backward(grad, output, ctx.slope, True)
        image = functional.conv_transpose2d(
            as_image(grad), weight[..., None, None], dilation=_idle_dilation()
        )
        return _from_image(image), None, None, None


class _GatheredSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, rows: Tensor, offsets: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        ctx.shape = values.shape
        return functional.embedding(rows, values).add_(offsets[:, None]).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        (rows,) = ctx.saved_tensors
        return grad.new_zeros(ctx.shape).index_add_(0, rows.flatten(), grad.flatten(0, 1)), None, grad.sum(1)


class _TransposedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return left.mT @ right

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        return right @ grad.mT, left @ grad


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


def hinge(margins: Tensor) -> Tensor:
    """`margins.relu()`. On a CPU it spares a backward pass that would give only zeros."""
    return margins.relu() if margins.device.type != "cpu" or (margins > 0).any() else margins.detach().relu()
