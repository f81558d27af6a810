"""Whether a model gives an attack gradients, and restoring them where it does not."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.attacks.goal import margin
from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.generating.straight_through import repairs
from pcrobust.generating.unit_frame import InUnitFrame
from pcrobust.models.classifier import Classifier
from pcrobust.models.preprocess import Preprocessed
from pcrobust.models.wrap import Wrapped
from pcrobust.support.devices import is_device_fault
from pcrobust.support.randomness import CloudRandom

_TRIAL_STEP, _SMALL_STEP = 0.05, 0.002  # per point, in radii
_PROBED_CLOUDS, _OUTERMOST = 2, 3  # for a gradient that exists, which most often is sound


def margins_and_gradient(model: InUnitFrame, labels: Tensor, clean: Clouds) -> tuple[Tensor, Tensor]:
    """Both are zero if there is no graph, or the model refuses a tensor with one.

    Any other failure, and every failure of the backward pass, is an error.
    """
    xyz = clean.xyz.clone().requires_grad_()
    nothing = xyz.new_zeros(len(xyz)), torch.zeros_like(xyz)
    try:
        margins = margin(model(clean.with_xyz(xyz)), labels)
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


def repaired(model: InUnitFrame, labels: Tensor, batch: Samples) -> InUnitFrame | None:
    """A form of `model` with gradients, if there is one.

    Some pass the gradient through only a branch of the network, so a trial step picks the best.
    """
    forms = repairs(model.model, Clouds.from_arrays(batch.points, batch.ids, labels.device))
    return _steepest(model, forms, labels, model.clean, -np.inf)


def less_misleading(
    model: InUnitFrame, labels: Tensor, gradient: Tensor, batch: Samples
) -> InUnitFrame | None:
    """A form of `model` with a far better gradient, if its own does not predict what a small step does.

    A step that rounds, for one, may let a useless gradient through the bounding box that it rounds within.
    """
    if model.random or not any(isinstance(part, Wrapped | Preprocessed) for part in model.modules()):
        return None
    rows = range(len(batch))[:_PROBED_CLOUDS]
    clean, labels, gradient, some = model.clean.select(rows), labels[rows], gradient[rows], batch.select(rows)
    noise = _SMALL_STEP * CloudRandom(0, clean.ids, labels.device).normal(clean.xyz.shape[1], 3)
    with torch.no_grad():
        ahead, behind = (margin(model(clean.with_xyz(clean.xyz + sign * noise)), labels) for sign in (1, -1))
    true = (ahead - behind) / 2
    if (true - (gradient * noise).sum((1, 2))).abs().sum() <= 0.5 * true.abs().sum():
        return None
    forms = repairs(model.model, Clouds.from_arrays(some.points, some.ids, labels.device))[:_OUTERMOST]
    own = _fall(model, labels, clean) if forms else 0
    return _steepest(model, forms, labels, clean, max(2 * own, 0.05))


def _steepest(
    model: InUnitFrame, forms: Sequence[Classifier], labels: Tensor, clean: Clouds, least_fall: float
) -> InUnitFrame | None:
    best = None
    for candidate in map(model.around, forms):
        try:
            fall = _fall(candidate, labels, clean)
        except (RuntimeError, ValueError) as error:  # the repair's doing, since the model itself ran
            if is_device_fault(error):
                raise
            continue
        if fall > least_fall + 1e-3:
            best, least_fall = candidate, fall
    return best


def _fall(model: InUnitFrame, labels: Tensor, clean: Clouds) -> float:
    """The share of the margins that one step along the gradient takes away."""
    margins, gradient = margins_and_gradient(model, labels, clean)
    if not usable(gradient).all():
        return -np.inf
    moved = clean.xyz - _TRIAL_STEP * functional.normalize(gradient, dim=-1, eps=1e-30)
    after = margin(model(clean.with_xyz(moved)), labels).detach()
    return float((margins - after).sum() / margins.abs().sum().clamp(min=1e-12))
