"""Runs an attack on one batch: in the unit frame for the attack, in the user's for the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.errors import EvaluationError
from pcrobust.geometry.frame import from_unit_ball
from pcrobust.hashing import derive_seed
from pcrobust.nn.losses import margin
from pcrobust.nn.straight_through import repairs
from pcrobust.plugins.contracts import Attack
from pcrobust.randomness import CloudRandom, seeded
from pcrobust.running.subjects import Subject
from pcrobust.running.unit_frame import InUnitFrame
from pcrobust.samples import Samples
from pcrobust.threat import Threat

Gradients = Literal["usable", "straight_through", "none"]


@dataclass(frozen=True)
class Generated:
    clouds: list[np.ndarray]  # one per clean cloud, in its frame
    gradients: Gradients


def generate(
    attack: Attack,
    threat: Threat,
    source: Subject,
    batch: Samples,
    seed: int,
    device: torch.device,
    advance: Callable[[float], None],
) -> Generated:
    """`advance` hears of the clouds done. An attack that lacks the gradients it needs does not run."""
    attack_seed = derive_seed("attack", seed, list(batch.ids))
    with seeded(attack_seed, device), torch.inference_mode(False), torch.enable_grad():
        model = InUnitFrame(source.classifier.stand_in(), source.random, batch, device)
        clouds, labels = model.clean, torch.tensor(batch.labels, device=device)
        gradients: Gradients = "usable"
        if attack.needs_gradients and not _has_gradients(model, labels):
            gradients = "straight_through"
            if not _repair(model, labels, Clouds.from_arrays(batch.points, batch.ids, device)):
                advance(len(batch))
                return Generated(list(batch.points), "none")
        with _reporting(model, attack.model_calls or 1, len(batch), advance):
            output = attack.run(model, clouds, labels, threat, CloudRandom(seed, batch.ids, device))
    if not isinstance(output, Clouds):
        raise EvaluationError(f"the attack returned a {type(output).__name__}; return clouds.with_xyz(xyz)")
    if output.ids != clouds.ids or output.points.shape[-1] != clouds.points.shape[-1]:
        raise EvaluationError("the attack must return the clouds that it got, in order, with their channels")
    pairs = zip(output.to_arrays(), batch.points, strict=True)
    return Generated([from_unit_ball(after, before) for after, before in pairs], gradients)


@contextmanager
def _reporting(
    model: InUnitFrame, calls: int, work: float, advance: Callable[[float], None]
) -> Iterator[None]:
    """Report `work` in `calls` equal shares: one per call of the model, and what is left at the end."""
    left = float(calls)

    def report(share: float) -> None:
        nonlocal left
        if left > share:
            left -= share
            advance(share * work / calls)

    model.on_call = report
    yield
    advance(left * work / calls)


def _has_gradients(model: InUnitFrame, labels: Tensor) -> bool:
    """Whether every cloud's is finite and not zero."""
    xyz = model.clean.xyz.clone().requires_grad_()
    try:
        margins = margin(model(model.clean.with_xyz(xyz)), labels)
        (gradient,) = torch.autograd.grad(margins.sum(), xyz, materialize_grads=True)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError):  # there is no graph, or the model refuses a tensor that has one
        return False
    return bool(gradient.flatten(1).any(1).all() and gradient.isfinite().all())


def _repair(model: InUnitFrame, labels: Tensor, user_clouds: Clouds) -> bool:
    """Put a form of its model that has gradients into `model`, if one can be found."""
    with suppress(LookupError):  # a module's hooks did not run in pairs
        for candidate in repairs(model.model, user_clouds):
            model.model = candidate
            if _has_gradients(model, labels):
                return True
    return False
