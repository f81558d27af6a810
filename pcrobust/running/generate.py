"""Runs an attack on one batch: in the unit frame for the attack, in the user's for the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Generated:
    clouds: list[np.ndarray]  # one per clean cloud, in its frame
    findings: dict[str, int]  # clouds, by the names in `judging.notes`


def generate(
    attack: Attack,
    threat: Threat,
    source: Subject,
    batch: Samples,
    seed: int,
    device: torch.device,
    advance: Callable[[float], None],
) -> Generated:
    """`advance` hears of the clouds done. Clouds that lack a gradient that it needs come back unchanged."""
    attack_seed = derive_seed("attack", seed, list(batch.ids))
    with seeded(attack_seed, device), torch.inference_mode(False), torch.enable_grad():
        model = InUnitFrame(source.classifier.stand_in(), source.random, batch, device)
        clouds, labels = model.clean, torch.tensor(batch.labels, device=device)
        findings = {}
        if attack.needs_gradients and not (usable := _usable_gradients(model, labels)).all():
            if not _repair(model, labels, Clouds.from_arrays(batch.points, batch.ids, device)):
                rest, outputs = (
                    batch.select(np.flatnonzero(usable)),
                    dict(zip(batch.ids, batch.points, strict=True)),
                )
                advance(len(batch) - len(rest))
                if len(rest):
                    outputs |= zip(
                        rest.ids,
                        generate(attack, threat, source, rest, seed, device, advance).clouds,
                        strict=True,
                    )
                return Generated(list(outputs.values()), {"gradients_none": len(batch) - len(rest)})
            findings["gradients_straight_through"] = int((~usable).sum())
        with _reporting(model, attack.model_calls or 1, len(batch), advance):
            output = attack.run(model, clouds, labels, threat, CloudRandom(seed, batch.ids, device))
    if not isinstance(output, Clouds):
        raise EvaluationError(f"the attack returned a {type(output).__name__}; return clouds.with_xyz(xyz)")
    if output.ids != clouds.ids or output.points.shape[-1] != clouds.points.shape[-1]:
        raise EvaluationError("the attack must return the clouds that it got, in order, with their channels")
    pairs = zip(output.to_arrays(), batch.points, strict=True)
    return Generated([from_unit_ball(after, before) for after, before in pairs], findings)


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


def _usable_gradients(model: InUnitFrame, labels: Tensor) -> np.ndarray:
    """Per cloud, whether its gradient is finite and not zero."""
    xyz = model.clean.xyz.clone().requires_grad_()
    try:
        margins = margin(model(model.clean.with_xyz(xyz)), labels)
        (gradient,) = torch.autograd.grad(margins.sum(), xyz, materialize_grads=True)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError):  # there is no graph, or the model refuses a tensor that has one
        gradient = torch.zeros_like(xyz)
    return (gradient.flatten(1).any(1) & gradient.flatten(1).isfinite().all(1)).cpu().numpy()


def _repair(model: InUnitFrame, labels: Tensor, user_clouds: Clouds) -> bool:
    """Put a form of its model that has gradients into `model`, if one can be found."""
    with suppress(LookupError):  # a module's hooks did not run in pairs
        for candidate in repairs(model.model, user_clouds):
            model.model = candidate
            if _usable_gradients(model, labels).all():
                return True
    return False
