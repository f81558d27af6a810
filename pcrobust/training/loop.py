"""The training loop, which checkpoints after every epoch and resumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.clouds import Clouds
from pcrobust.errors import EvaluationError, InputError
from pcrobust.files import replacing
from pcrobust.hashing import derive_seed
from pcrobust.nn.classifier import Classifier
from pcrobust.randomness import seeded
from pcrobust.samples import Samples
from pcrobust.training.optimisers import make_optimiser, make_schedule
from pcrobust.training.recipe import Recipe

CHECKPOINT_FORMAT = 1


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    points: int  # per cloud, in its last update
    loss: float
    accuracy: float  # on the augmented training clouds


class Trainer:
    """Trains `network` in place. `key` names the job, so that no other job's checkpoint is resumed."""

    def __init__(
        self,
        network: Classifier,
        samples: Samples,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        checkpoint: Path,
        key: str,
    ) -> None:
        if len(samples) < 2:
            raise InputError("training needs at least 2 clouds")
        self.network, self.samples, self.recipe = network.to(device), samples, recipe
        self.seed, self.device, self.checkpoint, self.key = seed, device, checkpoint, key
        self.batches = max(1, len(samples) // recipe.batch_size)
        self.optimiser = make_optimiser(network, recipe)
        self.schedule = make_schedule(self.optimiser, recipe, self.batches)
        self.epochs_done = 0
        if checkpoint.exists():
            self._resume()

    def epochs(self) -> Iterator[Epoch]:
        while self.epochs_done < self.recipe.epochs:
            # A seed per epoch makes a resumed run equal to an unbroken one.
            with seeded(derive_seed("epoch", self.seed, self.epochs_done), self.device), torch.enable_grad():
                epoch = self._train_epoch()
            self.epochs_done += 1
            self._save()
            yield epoch

    def points_in(self, epoch: int) -> list[int]:
        """Points per cloud in each update of an epoch."""
        updates = range(epoch * self.batches, (epoch + 1) * self.batches)
        return [self.recipe.points_at((n + 1) / (self.recipe.epochs * self.batches)) for n in updates]

    def _train_epoch(self) -> Epoch:
        self.network.train()
        totals = torch.zeros(2, device=self.device)
        batches = torch.randperm(len(self.samples)).tensor_split(self.batches)
        for batch, points in zip(batches, self.points_in(self.epochs_done), strict=True):
            totals += self._update(batch, points)
        self.network.density = 1.0
        mean_loss, accuracy = (totals / len(self.samples)).tolist()
        if not np.isfinite(mean_loss):
            raise EvaluationError(
                f"training diverged in epoch {self.epochs_done + 1}; lower the learning rate"
            )
        return Epoch(self.epochs_done + 1, points, mean_loss, accuracy)

    def _update(self, batch: Tensor, points: int) -> Tensor:
        """One step on the clouds numbered in `batch`. Returns their summed loss and how many were right."""
        clouds = self.recipe.augment(torch.stack([self._resampled(i, points) for i in batch.tolist()]))
        labels = torch.from_numpy(self.samples.labels)[batch].to(self.device)
        self.network.density = points / self.recipe.points
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.recipe.mixed_precision):
            logits, penalty = self.network.logits_and_penalty(Clouds.from_tensor(clouds.to(self.device)))
            loss = (
                functional.cross_entropy(logits, labels, label_smoothing=self.recipe.label_smoothing)
                + penalty
            )
        self.network.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.schedule.step()
        return torch.stack([loss.detach() * len(batch), (logits.argmax(1) == labels).sum()])

    def _resampled(self, index: int, points: int) -> Tensor:
        """A random subset of a cloud; a small cloud repeats its points."""
        cloud = self.samples.points[index]
        rows = np.resize(torch.randperm(len(cloud)).numpy(), points)
        return torch.from_numpy(cloud[rows]).float()

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "optimiser": self.optimiser, "schedule": self.schedule}

    def _save(self) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        with replacing(self.checkpoint) as scratch:
            torch.save(
                {"format": CHECKPOINT_FORMAT, "key": self.key, "epochs": self.epochs_done, **state}, scratch
            )

    def _resume(self) -> None:
        advice = "delete it to start again, or choose another output file"
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            job = state["format"], state["key"]
        except Exception:  # a damaged pickle can raise nearly anything
            raise InputError(f"the checkpoint {self.checkpoint} is damaged; {advice}") from None
        if job != (CHECKPOINT_FORMAT, self.key):
            raise InputError(
                f"the checkpoint {self.checkpoint} has another model, data, recipe or seed; {advice}"
            )
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.epochs_done = state["epochs"]
