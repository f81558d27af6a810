"""Gradients for a model that hides them behind rounding, detaching, no_grad or a saturated softmax."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pcrobust.clouds import Clouds
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import first_scores
from pcrobust.models.wrapper import Wrapper
from pcrobust.ops.kernels import take_rows
from pcrobust.ops.neighbours import nearest_rows

_MOST_CALLS = 12  # each costs two trial passes
_ALIGNED = 0.8  # the correlation above which two clouds are taken to list the same points in the same order


@dataclass(frozen=True)
class Call:
    """`outer` calls `inner`, and may do something to the points before or to the scores after."""

    outer: nn.Module
    inner: nn.Module


class StraightThrough(Wrapper):
    """`model`, with the gradient of what `call.inner` gets passed unchanged to what `call.outer` got.

    With `inner_scores`, the inner module's scores also replace the outer one's.
    """

    passes = "all"

    def __init__(self, model: Classifier, call: Call, inner_scores: bool) -> None:
        super().__init__(model)
        self._call, self._inner_scores = call, inner_scores

    def logits(self, clouds: Clouds) -> Tensor:
        seen: dict[str, Any] = {}
        wants_gradients = torch.is_grad_enabled()

        def bridge(_: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
            torch.set_grad_enabled(wants_gradients)
            return (_bridged(seen["points"][0], args[0]), *args[1:])

        with ExitStack() as hooks, torch.set_grad_enabled(wants_gradients):
            outer, inner = self._call.outer, self._call.inner
            hooks.enter_context(outer.register_forward_pre_hook(lambda _, args: seen.update(points=args)))
            hooks.enter_context(inner.register_forward_pre_hook(bridge))
            if self._inner_scores:
                hooks.enter_context(inner.register_forward_hook(lambda _, __, out: seen.update(scores=out)))
                hooks.enter_context(outer.register_forward_hook(lambda *_: seen["scores"]))
            return self.model(clouds)


@torch.no_grad()
def repairs(model: Classifier, clouds: Clouds) -> list[StraightThrough]:
    """The ways to look past a step of `model`, the least invasive first. None is known to work."""
    calls: dict[Call, bool] = {}  # whether the inner module's output is like the outer one's
    stack: list[tuple[nn.Module, list[tuple[nn.Module, Any, Any]]]] = [(model, [])]

    def leave(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        for inner, inner_args, inner_output in stack.pop()[1]:
            same_scores = _same_classes(first_scores(output), first_scores(inner_output))
            if args and inner_args and (same_scores or _xyz(inner_args[0]) is not None):
                calls[Call(module, inner)] = same_scores
        stack[-1][1].append((module, args, output))

    with ExitStack() as hooks:
        for module in model.modules():
            if not isinstance(module, torch.jit.ScriptModule):  # these take no hooks
                hooks.enter_context(module.register_forward_pre_hook(lambda m, _: stack.append((m, []))))
                hooks.enter_context(module.register_forward_hook(leave))
        model(clouds)
    order = {module: place for place, module in enumerate(model.modules())}
    outermost = sorted(calls, key=lambda call: (order[call.outer], order[call.inner]))[:_MOST_CALLS]
    plain = [StraightThrough(model, call, False) for call in outermost]
    return plain + [StraightThrough(model, call, True) for call in outermost if calls[call]]


def _same_classes(first: Any, second: Any) -> bool:
    if not all(isinstance(scores, Tensor) and scores.ndim == 2 for scores in (first, second)):
        return False
    return first.shape == second.shape and torch.equal(first.float().argmax(1), second.float().argmax(1))


def _channels_first(points: Tensor) -> bool:
    return points.shape[1] < points.shape[2]


def _xyz(value: Any) -> Tensor | None:
    """(B, N, 3), if `value` may be clouds in either layout."""
    if isinstance(value, Clouds):
        return value.filled()[..., :3]
    if isinstance(value, Tensor) and value.ndim == 3 and 3 <= min(value.shape[1:]) <= 9:
        return (value.mT if _channels_first(value) else value)[..., :3]
    return None


def _bridged(source: Any, target: Any) -> Any:
    """`target` with its value unchanged, and each point's gradient going to its origin in `source`."""
    origins, xyz = _xyz(source), _xyz(target)
    if origins is None or xyz is None or len(origins) != len(xyz):
        return target
    before, after = _standardised(origins), _standardised(xyz)
    if before.shape != after.shape or (before * after).mean() < _ALIGNED:
        origins = take_rows(origins, nearest_rows(after, before))
    xyz = xyz.detach() + (origins - origins.detach()).to(xyz.dtype)
    if isinstance(target, Clouds):
        return target.with_xyz(xyz)
    if _channels_first(target):
        return torch.cat([xyz.mT, target[:, 3:].detach()], 1)
    return torch.cat([xyz, target[..., 3:].detach()], 2)


def _standardised(xyz: Tensor) -> Tensor:
    centred = xyz.detach().float() - xyz.detach().float().mean(1, keepdim=True)
    return centred / centred.square().mean((1, 2), keepdim=True).sqrt().clamp(min=1e-20)
