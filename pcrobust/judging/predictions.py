"""A model's answers on clouds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.models.checks import Traits, checked_logits, varies
from pcrobust.models.classifier import Classifier
from pcrobust.support.batching import per_cloud
from pcrobust.support.hashing import derive_seed
from pcrobust.support.randomness import seeded
from pcrobust.threat import Mode

VOTES = 15


class Answers(NamedTuple):
    prediction: np.ndarray  # one class per cloud
    logits: np.ndarray  # of the first draw


@dataclass(frozen=True)
class Examined:
    """A model, defended or not, with what the checks found. `key` names its code and weights."""

    classifier: Classifier
    key: str
    traits: Traits
    weights: str  # a hash of its tensors

    def answers(self, clouds: Samples, device: torch.device, seed: int) -> Answers:
        return predict(self.classifier, clouds, device, seed, VOTES if self.traits.random else 1)


@torch.no_grad()
def predict(model: Classifier, samples: Samples, device: torch.device, seed: int, votes: int = 1) -> Answers:
    """Each class is the majority of `votes` draws that no attack sees."""

    def answered(clouds: Clouds) -> Tensor:
        with seeded(derive_seed("verdict", seed, clouds.ids), device):
            draws = torch.stack([checked_logits(model, clouds) for _ in range(votes)]).cpu().double()
        return torch.cat([draws.argmax(2).mode(0).values[:, None], draws[0]], 1)

    table = _in_batches(answered, model, samples, device)
    return Answers(table[:, 0].astype(np.int64), table[:, 1:].astype(np.float32))


@torch.no_grad()
def certify(model: Classifier, samples: Samples, mode: Mode, device: torch.device) -> np.ndarray | None:
    """Per cloud, how many points are proven unable to change its class. None if a second call differs."""

    def counts(clouds: Clouds) -> Tensor:
        return (
            torch.full((len(clouds),), -1)
            if varies(model, clouds)
            else model.certified_points(clouds, mode).cpu().long()
        )

    certified = _in_batches(counts, model, samples, device)
    return None if (certified < 0).any() else certified


def _in_batches(
    work: Callable[[Clouds], Tensor], model: Classifier, samples: Samples, device: torch.device
) -> np.ndarray:
    def on_batch(indices: list[int]) -> Tensor:
        batch = samples.select(indices)
        return work(Clouds.from_arrays(batch.points, batch.ids, device))

    return per_cloud(on_batch, samples.points, model.batch_points(device)).numpy()
