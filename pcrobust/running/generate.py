"""Runs an attack on one batch: in the unit frame for the attack, in the user's for the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.errors import EvaluationError
from pcrobust.geometry.frame import centre_and_radius, from_unit_ball, to_unit_ball
from pcrobust.hashing import derive_seed
from pcrobust.nn.classifier import Classifier
from pcrobust.nn.layers import Pool
from pcrobust.nn.losses import margin
from pcrobust.plugins.contracts import Attack
from pcrobust.randomness import CloudRandom, seeded
from pcrobust.running.subjects import Subject
from pcrobust.samples import Samples
from pcrobust.threat import Threat

# An attack that saw single draws of a random model would follow its noise.
DRAWS = 4


class InUnitFrame(Classifier):
    """`model`, taking the clouds of `batch` in their unit frames. A random one gives a mean over draws.

    `on_call` hears of each call's size, as a share of the batch's points.
    """

    def __init__(self, model: Classifier, random: bool, batch: Samples, device: torch.device) -> None:
        super().__init__()
        self.on_call: Callable[[float], None] = lambda share: None
        self._points = sum(map(len, batch.points))
        self.model, self.class_names, self.random = model, model.class_names, random
        self.inlier_group = model.inlier_group
        self._position = {name: index for index, name in enumerate(batch.ids)}
        frames = np.array([np.append(*centre_and_radius(cloud)) for cloud in batch.points])
        self._frames = torch.tensor(frames, dtype=torch.float32, device=device)[:, None]

    def forward(self, clouds: Clouds | Tensor) -> Tensor:
        if not isinstance(clouds, Clouds):
            raise EvaluationError("an attack must pass Clouds to the model: use model(clouds.with_xyz(xyz))")
        return self.logits(clouds)

    def logits(self, clouds: Clouds) -> Tensor:
        clouds = self._in_user_frame(clouds)
        if self.random:
            return torch.stack([self.model(clouds) for _ in range(DRAWS)]).mean(0)
        return self.model(clouds)

    @property
    def capabilities(self) -> frozenset[str]:
        return self.model.capabilities - ({"pooled_logits"} if self.random else set())

    def critical_points(self, clouds: Clouds) -> Tensor:
        return self.model.critical_points(self._in_user_frame(clouds))

    def pooled_logits(self, clouds: Clouds, pool: Pool) -> Tensor:
        return self.model.pooled_logits(self._in_user_frame(clouds), pool)

    def _in_user_frame(self, clouds: Clouds) -> Clouds:
        self.on_call(min(1, len(clouds) * clouds.xyz.shape[1] / self._points))
        centre, radius = self._frames[[self._position[name] for name in clouds.ids]].split([3, 1], -1)
        return clouds.with_xyz(centre + radius * clouds.xyz)


def generate(
    attack: Attack,
    threat: Threat,
    source: Subject,
    batch: Samples,
    seed: int,
    device: torch.device,
    advance: Callable[[float], None],
) -> list[np.ndarray]:
    """One adversarial cloud per cloud of `batch`, in its frame. `advance` hears of the clouds done."""
    attack_seed = derive_seed("attack", seed, list(batch.ids))
    with seeded(attack_seed, device), torch.inference_mode(False), torch.enable_grad():
        model = InUnitFrame(source.classifier.stand_in(), source.random, batch, device)
        clouds = Clouds.from_arrays([to_unit_ball(cloud) for cloud in batch.points], batch.ids, device)
        labels = torch.tensor(batch.labels, device=device)
        if attack.needs_gradients:
            _check_gradients(model, clouds, labels)
        with _reporting(model, attack.model_calls or 1, len(batch), advance):
            output = attack.run(model, clouds, labels, threat, CloudRandom(seed, batch.ids, device))
    if not isinstance(output, Clouds):
        raise EvaluationError(f"the attack returned a {type(output).__name__}; return clouds.with_xyz(xyz)")
    if output.ids != clouds.ids or output.points.shape[-1] != clouds.points.shape[-1]:
        raise EvaluationError("the attack must return the clouds that it got, in order, with their channels")
    return [
        from_unit_ball(after, before) for after, before in zip(output.to_arrays(), batch.points, strict=True)
    ]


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


def _check_gradients(model: Classifier, clouds: Clouds, labels: Tensor) -> None:
    """Without gradients the attack would fail, and a weak model would look robust."""
    xyz = clouds.xyz.clone().requires_grad_()
    margins = margin(model(clouds.with_xyz(xyz)), labels)
    gradient = torch.zeros_like(xyz)
    if margins.requires_grad:
        (gradient,) = torch.autograd.grad(margins.sum(), xyz, materialize_grads=True)
    useless = (gradient == 0).flatten(1).all(1) | ~gradient.isfinite().flatten(1).all(1)
    if useless.any():
        raise EvaluationError(
            f"the model's gradient for cloud {clouds.ids[useless.int().argmax()]} is zero or not finite, so "
            "a gradient attack says nothing about it; does it round or detach its input, or use no_grad? "
            "The attack random_search needs no gradient"
        )
