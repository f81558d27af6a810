"""A model's verdict on clouds."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError
from pcrobust.models.classifier import Classifier
from pcrobust.support.batching import per_cloud
from pcrobust.support.hashing import derive_seed
from pcrobust.support.randomness import seeded
from pcrobust.threat import Mode

VOTES = 15
# Enough calls to notice, 999 times in 1,000, a model that varies on one call in ten.
_RANDOMNESS_PROBES = 66


@torch.no_grad()
def predict(
    model: Classifier,
    points: Sequence[np.ndarray],
    ids: Sequence[str],
    device: torch.device,
    seed: int,
    votes: int = 1,
) -> np.ndarray:
    """One class per cloud: the majority of `votes` draws that no attack sees."""

    def majority(batch: list[int]) -> Tensor:
        clouds = Clouds.from_arrays([points[i] for i in batch], [ids[i] for i in batch], device)
        with seeded(derive_seed("verdict", seed, clouds.ids), device):
            draws = torch.stack([checked_logits(model, clouds).argmax(1) for _ in range(votes)])
        return draws.cpu().mode(0).values

    return per_cloud(majority, points, model.batch_points(device)).numpy()


@torch.no_grad()
def certify(model: Classifier, samples: Samples, mode: Mode, device: torch.device) -> np.ndarray:
    """Per cloud, how many points are proven unable to change its class."""

    def counts(indices: list[int]) -> Tensor:
        batch = samples.select(indices)
        return model.certified_points(Clouds.from_arrays(batch.points, batch.ids, device), mode).long()

    return per_cloud(counts, samples.points, model.batch_points(device)).numpy()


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


@torch.no_grad()
def is_random(model: Classifier, clouds: Clouds) -> bool:
    """What the model declares or, if it declares nothing, whether repeated calls differ."""
    if model.random is not None:
        return model.random
    with seeded(0, clouds.xyz.device):
        first = model(clouds)
        return any(not torch.allclose(model(clouds), first, atol=1e-5) for _ in range(_RANDOMNESS_PROBES))
