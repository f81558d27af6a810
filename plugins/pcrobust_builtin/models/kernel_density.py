"""Gaussian kernel sums over whole clouds, without ever holding the N x N kernel."""

from typing import Any

import torch
from torch import Tensor

from pcrobust.nn import full_precision, scores_at_once

_LOWEST_EXPONENT = -60.0  # far below rounding; lower ones lead to subnormal numbers, on which CPUs stall


def kernel_density(xyz: Tensor, mask: Tensor, bandwidth: float) -> Tensor:
    """(B, N, 1): the mean of exp(-d^2 / 2h^2) / 2.5h over the points in `mask`; h is `bandwidth`."""
    # Far from the origin, the products would lose the answer.
    scaled = (xyz - xyz[:, :1].detach()) / bandwidth
    real = mask[..., None].to(xyz.dtype)
    return _Density.apply(scaled, real) / (2.5 * bandwidth * real.sum(1, keepdim=True))


def _blurred(xyz: Tensor, values: Tensor) -> Tensor:
    """The kernel times `values` (B, N, C)."""
    half_sq, ones = xyz.square().sum(-1, keepdim=True) / -2, torch.ones_like(xyz[..., :1])
    left, right = torch.cat([xyz, half_sq, ones], -1), torch.cat([xyz, ones, half_sq], -1).mT
    rows = max(1, scores_at_once(xyz.device) // (len(xyz) * xyz.shape[1]))
    with full_precision(xyz):
        return torch.cat(
            [(part @ right).clamp_(_LOWEST_EXPONENT, 0).exp_() @ values for part in left.split(rows, 1)], 1
        )


class _Density(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, xyz: Tensor, real: Tensor) -> Tensor:
        ctx.save_for_backward(xyz, real)
        return _blurred(xyz, real)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        xyz, real = ctx.saved_tensors
        # Point i is drawn towards j by kernel_ij (grad_i real_j + real_i grad_j) (p_j - p_i).
        of_real, of_grad = _blurred(xyz, torch.cat([real * xyz, real, grad * xyz, grad], -1)).chunk(2, -1)
        pull = grad * of_real + real * of_grad
        return pull[..., :3] - pull[..., 3:] * xyz, None
