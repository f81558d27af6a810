"""Letting a user's module take shortcuts, once those have been seen to change nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn

from pcrobust.clouds import Clouds
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import Wrapped
from pcrobust.support.randomness import seeded

# As shares of their norms. Rounding can change a neighbour, so one probe of a few is enough.
_SCORES_ERROR, _GRADIENT_ERROR, _PROBES = 1e-5, 2e-3, 3
_FEWEST_WEIGHTS = 30_000  # in convolutions. With fewer, intercepting the calls can cost more than it saves.


@contextmanager
def with_shortcuts(model: Classifier, shape: tuple[int, ...], device: torch.device) -> Iterator[None]:
    """`shape` is that of a cloud which the model takes."""
    parts = [part for part in model.modules() if isinstance(part, Wrapped) and device.type == "cpu"]
    try:
        for part in parts:
            if part.shortcuts_hold is None:
                part.shortcuts_hold = _may_gain(part.module) and _same_with_shortcuts(part, shape)
            part.takes_shortcuts = part.shortcuts_hold
        yield
    finally:
        for part in parts:
            part.takes_shortcuts = False


def _may_gain(module: nn.Module) -> bool:
    """A compiled module would be compiled again."""
    compiled = any(hasattr(part, "_orig_mod") or part._compiled_call_impl for part in module.modules())
    weights = sum(part.weight.numel() for part in module.modules() if isinstance(part, nn.Conv1d | nn.Conv2d))
    return not compiled and weights >= _FEWEST_WEIGHTS


def _same_with_shortcuts(model: Wrapped, shape: tuple[int, ...]) -> bool:
    """The probes are random points, so that the answer is the same for every batch."""
    with suppress(Exception), torch.inference_mode(False), torch.enable_grad():
        for seed in range(_PROBES):
            plain, short = (_probed(model, shape, seed, shortcuts) for shortcuts in (False, True))
            if not model.takes_shortcuts:  # it has given them up
                return False
            if all(map(_close, plain, short, (_SCORES_ERROR, _GRADIENT_ERROR), strict=True)):
                return True
    return False


def _probed(model: Wrapped, shape: tuple[int, ...], seed: int, shortcuts: bool) -> tuple[Tensor, Tensor]:
    model.takes_shortcuts = shortcuts
    with seeded(seed, torch.device("cpu")):  # a random module draws the same both times
        points = (torch.rand(1, *shape) - 0.5).requires_grad_()
        scores = model.scores(Clouds.from_tensor(points))
        if scores.requires_grad:
            scores.backward(torch.randn_like(scores), inputs=points)
        return scores.detach(), torch.zeros_like(points) if points.grad is None else points.grad


def _close(expected: Tensor, found: Tensor, share: float) -> bool:
    return found.shape == expected.shape and bool((found - expected).norm() <= share * expected.norm())
