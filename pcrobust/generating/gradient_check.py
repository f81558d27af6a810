"""Whether a model gives an attack gradients, and restoring them where it does not."""

import re

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.attacks.goal import margin
from pcrobust.clouds import Clouds
from pcrobust.generating.straight_through import repairs
from pcrobust.generating.unit_frame import InUnitFrame
from pcrobust.support.devices import is_device_fault

_TRIAL_STEP = 0.05  # per point, in radii


def margins_and_gradient(model: InUnitFrame, labels: Tensor) -> tuple[Tensor, Tensor]:
    """On the clean clouds. Both are zero if there is no graph, or the model refuses a tensor with one.

    Any other failure, and every failure of the backward pass, is an error.
    """
    xyz = model.clean.xyz.clone().requires_grad_()
    nothing = xyz.new_zeros(len(xyz)), torch.zeros_like(xyz)
    try:
        margins = margin(model(model.clean.with_xyz(xyz)), labels)
    except (RuntimeError, ValueError) as error:
        if is_device_fault(error) or not re.search(r"requires?[ _]grad", str(error)):
            raise
        return nothing
    if not margins.requires_grad:
        return nothing
    return margins.detach(), torch.autograd.grad(margins.sum(), xyz, materialize_grads=True)[0]


def usable(gradient: Tensor) -> np.ndarray:
    """Per cloud, whether it is finite and not zero."""
    return (gradient.flatten(1).any(1) & gradient.flatten(1).isfinite().all(1)).cpu().numpy()


def repaired(model: InUnitFrame, labels: Tensor, user_clouds: Clouds) -> InUnitFrame | None:
    """A form of `model` with gradients, if there is one.

    Some pass the gradient through only a branch of the network, so a trial step picks the best.
    """
    best, most = None, -np.inf
    for candidate in map(model.around, repairs(model.model, user_clouds)):
        try:
            margins, gradient = margins_and_gradient(candidate, labels)
        except (RuntimeError, ValueError) as error:  # the repair's doing, since the model itself ran
            if is_device_fault(error):
                raise
            continue
        if usable(gradient).all():
            moved = model.clean.xyz - _TRIAL_STEP * functional.normalize(gradient, dim=-1, eps=1e-30)
            after = margin(candidate(model.clean.with_xyz(moved)), labels).detach()
            fall = float((margins - after).sum() / margins.abs().sum().clamp(min=1e-12))
            if fall > most + 1e-3:
                best, most = candidate, fall
    return best
