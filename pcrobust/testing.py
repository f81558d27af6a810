"""The contract tests that the built-in plugins pass, for yours. Each check raises an AssertionError."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pcrobust.api import assert_robust as assert_robust
from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError, PcrobustError, explain
from pcrobust.geometry.frame import to_unit_ball
from pcrobust.geometry.matching import match_rows
from pcrobust.judging.changes import measure_change
from pcrobust.models.borrowing import borrowed
from pcrobust.models.checks import checked_logits, varies
from pcrobust.models.classifier import Classifier, capability
from pcrobust.models.wrap import wrap
from pcrobust.plugins.contracts import Attack, Dataset, Defense, Model
from pcrobust.support.randomness import CloudRandom, seeded
from pcrobust.threat import POINT_MODES, Mode, Threat

_CPU = torch.device("cpu")


class TinyPool(Classifier):
    """A small PointNet of four classes, with fixed random weights."""

    random = False

    def __init__(self) -> None:
        super().__init__()
        with seeded(0, _CPU):
            self.points, self.head = nn.Linear(3, 12), nn.Linear(12, 4)
        self.requires_grad_(False)

    def logits(self, clouds: Clouds) -> Tensor:
        return 3 * self.head(self._pooled(clouds).values)

    @capability(hint=True)
    def critical_points(self, clouds: Clouds) -> Tensor:
        winners = self._pooled(clouds).indices
        return winners.new_zeros(clouds.mask.shape).scatter_add(1, winners, torch.ones_like(winners))

    def _pooled(self, clouds: Clouds) -> torch.return_types.max:
        return self.points(clouds.xyz).masked_fill(~clouds.mask[..., None], -torch.inf).max(1)


def ragged_clouds(sizes: tuple[int, ...] = (40, 24, 32), channels: int = 3) -> list[np.ndarray]:
    """Rough unit spheres, uneven so that no two points tie in any ranking."""
    draws = [np.random.default_rng(size).normal(size=(size, channels)) for size in sizes]
    norms = [np.linalg.norm(draw[:, :3], axis=1, keepdims=True) for draw in draws]
    return [to_unit_ball(draw / (norm + 0.2)) for draw, norm in zip(draws, norms, strict=True)]


@contextmanager
def _as_assertion() -> Iterator[None]:
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"it fails: {explain(error)}") from error


@_as_assertion()
def check_attack(attack: Attack, mode: Mode | None = None) -> None:
    """In `mode`, or in each of its own: it changes clouds validly, whatever the batch and the global seed."""
    model, arrays, ids = TinyPool().double(), ragged_clouds(channels=5), ["a", "b", "c"]

    def run(threat: Threat, chosen: slice, global_seed: int) -> list[np.ndarray]:
        clouds = Clouds.from_arrays(arrays[chosen], ids[chosen])
        clouds = clouds.with_xyz(clouds.xyz.double())  # so that rounding cannot tell two batches apart
        before = clouds.xyz.detach().clone()
        with seeded(global_seed, _CPU), torch.enable_grad():
            output = attack.run(model, clouds, model(clouds).argmax(1), threat, CloudRandom(0, clouds.ids))
        _expect(
            isinstance(output, Clouds) and output.ids == clouds.ids, "it must return its clouds, in order"
        )
        _expect(torch.equal(clouds.xyz, before), "it changed its input in place")
        return output.to_arrays()

    for each in [mode] if mode else attack.modes:
        threat = Threat(mode=each, points=5, radius=0.6) if each in POINT_MODES else Threat(mode=each)
        together = run(threat, slice(None), 0)
        if each == "move" and all(
            np.all(match_rows(a.astype(float), b) < 0) for a, b in zip(arrays, together, strict=True)
        ):
            threat = Threat(mode=each, radius=threat.radius)  # it moves every point, so it takes no number
            together = run(threat, slice(None), 0)
        for index, (clean, changed) in enumerate(zip(arrays, together, strict=True)):
            try:
                change = measure_change(clean.astype(float), changed, threat, attack.keeps_limits)
            except EvaluationError as error:
                raise AssertionError(f"its output is invalid: {error}") from None
            _expect(change.points > 0, f"it changed nothing in {each} mode")
            _expect(
                np.isin(changed[:, 3:], clean[:, 3:].astype(float)).all(), "it changed the extra channels"
            )
            (alone,) = run(threat, slice(index, index + 1), 1)
            _expect(
                alone.shape == changed.shape and np.allclose(alone, changed, atol=1e-6),
                "its result depends on the batch, on padding, or on a generator other than `random`",
            )


@_as_assertion()
def check_defense(defense: Defense) -> None:
    """It ignores padding, is honest about randomness, can be attacked through, and survives tiny clouds."""
    model = wrap(defense.defend(TinyPool()))
    _check_classifier(model, ragged_clouds(channels=5))
    for size in 1, 2, 3:
        logits = model(Clouds.from_arrays([ragged_clouds()[0][:size]]))
        _expect(logits.isfinite().all(), f"it fails on a cloud of {size} points")


@_as_assertion()
def check_model(model: Model, sizes: tuple[int, ...] = (256, 200, 224), channels: int = 3) -> None:
    """It loads the same twice, ignores padding, is honest about randomness, and has input gradients."""
    first, second = wrap(model.load()), wrap(model.load())
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    _expect(all(torch.equal(a, b) for a, b in pairs), "its weights differ from one load to the next")
    _check_classifier(first, ragged_clouds(sizes, channels))


@_as_assertion()
def check_dataset(dataset: Dataset, folder: Path | str = ".") -> None:
    """It gives the same clouds in the unit ball twice. If it has a train split, that shares none of them."""
    loads = []
    for global_seed in 0, 1:
        with seeded(global_seed, _CPU):
            loads.append(dataset.load(Path(folder)))
    samples = loads[0]
    _expect(isinstance(samples, Samples), "it must return Samples.of(...)")
    _expect(samples.digest == loads[1].digest, "its clouds, labels or ids differ from one load to the next")
    reach = max(np.linalg.norm(cloud[:, :3], axis=1).max() for cloud in samples.points)
    _expect(reach <= 1.001 or not dataset.in_unit_ball, f"its clouds reach {reach:.3g}, beyond the unit ball")
    other = dataset.model_copy(update={"split": "test" if dataset.split == "train" else "train"})
    try:
        others = other.load(Path(folder))
    except PcrobustError:
        return
    shared = {cloud.tobytes() for cloud in samples.points} & {cloud.tobytes() for cloud in others.points}
    _expect(not shared, f"its two splits share {len(shared)} clouds")


def _check_classifier(model: Classifier, arrays: list[np.ndarray]) -> None:
    clouds = Clouds.from_arrays(arrays)
    with borrowed(model, _CPU), seeded(0, _CPU):
        with torch.inference_mode():
            logits = checked_logits(model, clouds)
            differs = any(not torch.equal(model(clouds), logits) for _ in range(3))
        _expect(model.random in (None, differs), f"it says random={model.random}, and is not so")
        if not (model.random or varies(model, clouds, 66)):
            alone = torch.cat([model(Clouds.from_arrays([array])) for array in arrays])
            _expect(torch.allclose(logits, alone, atol=1e-3), "its scores depend on padding or on the batch")
        xyz = clouds.xyz.clone().requires_grad_()
        scores = model.stand_in()(clouds.with_xyz(xyz))
        _expect(scores.requires_grad, "it has no input gradient; give it a stand_in")
        (gradient,) = torch.autograd.grad(scores[:, 0].sum(), xyz)
    _expect(
        gradient.isfinite().all() and gradient.flatten(1).any(1).all(), "its gradient is zero or not finite"
    )
    _expect(not gradient[~clouds.mask].any(), "padding gets a gradient")


def _expect(holds: object, fault: str) -> None:
    __tracebackhide__ = True  # for pytest
    if not holds:
        raise AssertionError(fault)
