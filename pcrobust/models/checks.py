"""Everything that pcrobust assumes about a model, checked on a few clouds."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.errors import EvaluationError
from pcrobust.geometry.frame import centre_and_radius
from pcrobust.geometry.normals import normal_channels
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import Wrapped, are_probabilities
from pcrobust.support.devices import is_device_fault
from pcrobust.support.randomness import seeded
from pcrobust.threat import Mode

# Enough calls to notice, 999 times in 1,000, a model that varies on one call in ten.
_RANDOMNESS_CALLS = 66
# As shares of the spread of a cloud's logits. Batches of other shapes get other kernels, whose rounding can
# change a list of neighbours.
_ROUNDING, _OTHER_KERNELS = 1e-4, 1e-2


@dataclass(frozen=True)
class Traits:
    classes: int
    random: bool
    probabilities: bool  # its scores are
    depends_on_batch: bool
    refused_modes: dict[Mode, str]  # with the reasons
    reactions: list[list[float]]  # its logits on damaged clouds, to tell later whether it is still the same


@torch.no_grad()
def examine(model: Classifier, probes: Sequence[np.ndarray], device: torch.device) -> Traits:
    """The first probe gets every check. The others are for randomness, which may depend on size."""
    first, *others = (Clouds.from_arrays([probe], device=device) for probe in probes)
    with seeded(0, device):
        classes = checked_logits(model, first).shape[1]
        probabilities = bool(are_probabilities(model.scores(first)).all())
    random = bool(model.random)
    if model.random is None or "certified_points" in model.capabilities:
        random = (
            random or varies(model, first, _RANDOMNESS_CALLS) or any(varies(model, each) for each in others)
        )
    refused = _refused_sizes(model, first) if isinstance(model, Wrapped) else {}
    if _reads_unknown_directions(model, first):
        refused["rotate"] = "reads extra channels that may be directions, but are not normals of length 1"
    dependent = _depends_on_batch(model, first, random, takes_more="add" not in refused)
    return Traits(classes, random, probabilities, dependent, refused, _reactions(model, probes[0], device))


def checked_logits(model: Classifier, clouds: Clouds) -> Tensor:
    logits = model(clouds)
    if logits.ndim != 2 or len(logits) != len(clouds) or logits.shape[1] < 2:
        raise EvaluationError(
            f"the model gave scores of shape {tuple(logits.shape)} for {len(clouds)} clouds, "
            "not (clouds, classes) with at least 2 classes"
        )
    broken = (logits.isnan() | logits.isposinf()).any(1)
    if broken.any():
        raise EvaluationError(
            f"the model gave NaN or infinite scores for cloud {clouds.ids[broken.int().argmax()]}"
        )
    return logits


def varies(model: Classifier, clouds: Clouds, repeats: int = 1) -> bool:
    """Whether repeated calls differ, also inside the model: a vote can be steady while its voters are not."""
    outputs: list[Tensor] = []
    with ExitStack() as hooks, seeded(0, clouds.xyz.device):
        for part in model.modules():
            if isinstance(part, Classifier):
                hooks.enter_context(part.register_forward_hook(lambda _, __, logits: outputs.append(logits)))

        def call() -> Tensor:
            outputs.clear()
            model(clouds)
            return torch.cat([logits.detach().flatten().double() for logits in outputs])

        first = call()
        later = (call() for _ in range(repeats))
        return any(each.shape != first.shape or not torch.allclose(each, first, atol=1e-5) for each in later)


def same_logits(first: Any, second: Any, tolerance: float = _ROUNDING) -> bool:
    """For two arrays (B, classes): equal but for rounding."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.shape != second.shape or not first.size:
        return first.shape == second.shape
    spread = np.ma.masked_invalid(first).ptp(1, keepdims=True).filled(0)
    return bool(np.isclose(first, second, 1e-6, tolerance * spread, equal_nan=True).all())


def _answer(model: Classifier, clouds: Clouds) -> np.ndarray | None:
    """None if the model cannot take such clouds."""
    with seeded(0, clouds.xyz.device):
        try:
            return model(clouds).double().cpu().numpy()
        except (AssertionError, ValueError, IndexError, RuntimeError) as error:
            if is_device_fault(error):
                raise
            return None


def _same(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    return first is not None and second is not None and np.array_equal(first, second)


def _refused_sizes(model: Wrapped, probe: Clouds) -> dict[Mode, str]:
    """The modes that would change the size of one cloud in a way that the model cannot follow, and why."""
    size, xyz, scores = probe.xyz.shape[1], probe.xyz, partial(_answer, model)
    if model.fixed_points == size:
        reason = f"was exported for exactly {size} points; if its users resample clouds to that, set `points`"
        return {"add": reason, "drop": reason}
    corners = torch.tensor(list(itertools.product((-3.0, 3.0), repeat=3))).to(xyz)
    far = (xyz.mean(1, keepdim=True) + corners * (xyz - xyz.mean(1, keepdim=True)).abs().max())[:, : size - 1]
    added, refused = scores(probe.append(far)), dict[Mode, str]()
    rest, harmless = xyz[:, far.shape[1] :], xyz[:, -1:].expand_as(far)
    if added is None:
        refused["add"] = f"fails on more than {size} points"
    elif _same(added, scores(probe.append(harmless))):
        first, other = (scores(probe.with_xyz(torch.cat([start, rest], 1))) for start in (far, harmless))
        if not _same(first, other):  # so the far points do matter, but only in earlier rows
            refused["add"] = f"ignores points after the first {size}"
    if scores(probe.keep(torch.arange(size, device=xyz.device)[None] > 0)) is None:
        refused["drop"] = f"fails on fewer than {size} points"
    return refused


def _reads_unknown_directions(model: Classifier, probe: Clouds) -> bool:
    """Colours are not negative, and normals are turned with the cloud. Anything else might be left behind."""
    extra = probe.extra
    if extra is None or extra.shape[-1] < 3 or normal_channels(probe.points) or not (extra < 0).any():
        return False
    return not _same(_answer(model, probe), _answer(model, replace(probe, extra=-extra.roll(1, -1))))


def _depends_on_batch(model: Classifier, probe: Clouds, random: bool, takes_more: bool) -> bool:
    (cloud,), device = probe.to_arrays(), probe.xyz.device
    centre, radius = centre_and_radius(cloud)

    def resized(factor: float) -> np.ndarray:
        return np.hstack(
            [centre + 0.1 * radius + factor * (cloud[::-1, :3] - centre), factor * cloud[::-1, 3:]]
        )

    def batch(*arrays: np.ndarray) -> np.ndarray | None:
        return _answer(model, Clouds.from_arrays(arrays, device=device))

    trials: list[tuple[tuple[np.ndarray, ...], int, float]] = [
        ((cloud, resized(2)), 0, _ROUNDING),
        ((resized(0.4), cloud), 1, _ROUNDING),
    ]
    if not random:  # in a batch of another shape, it would get other draws
        longer = [(cloud, np.vstack([cloud, resized(1)[::4]]))] * takes_more
        trials += [(arrays, 0, _OTHER_KERNELS) for arrays in [(cloud,), *longer]]
    twice = batch(cloud, cloud)
    return twice is None or any(
        (logits := batch(*arrays)) is None or not same_logits(twice[[row]], logits[[row]], tolerance)
        for arrays, row, tolerance in trials
    )


def _reactions(model: Classifier, cloud: np.ndarray, device: torch.device) -> list[list[float]]:
    """A change that opens a weakness may leave the answers on clean clouds as they were."""
    noise = centre_and_radius(cloud)[1] * np.random.default_rng(0).normal(size=(len(cloud), 3))
    shifts = 0.05 * noise, 0.7 * noise * (np.arange(len(cloud)) % 4 == 0)[:, None]
    damaged = (np.hstack([cloud[:, :3] + shift, cloud[:, 3:]]) for shift in shifts)
    answers = (_answer(model, Clouds.from_arrays([each], device=device)) for each in damaged)
    return [logits[0].tolist() for logits in answers if logits is not None]
