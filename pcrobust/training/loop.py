"""The training loop, which checkpoints after every epoch and resumes."""

import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError, InputError
from pcrobust.models.classifier import Classifier
from pcrobust.models.torch_files import read_torch_file
from pcrobust.plugins.contracts import Scheme
from pcrobust.plugins.learner import Learner
from pcrobust.plugins.recipe import Recipe
from pcrobust.support.files import write_bytes
from pcrobust.support.hashing import derive_seed
from pcrobust.support.randomness import seeded
from pcrobust.training.optimisers import make_optimiser, make_schedule

CHECKPOINT_FORMAT = 2


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    points: int  # per cloud, in its last update
    loss: float
    accuracy: float  # on the augmented training clouds
    validation_loss: float | None


class Trainer:
    """Trains `network` in place. `keys` name the job in each format: no other's checkpoint is resumed."""

    def __init__(
        self,
        network: Classifier,
        samples: Samples,
        recipe: Recipe,
        scheme: Scheme,
        seed: int,
        device: torch.device,
        checkpoint: Path,
        keys: Mapping[int, str],
    ) -> None:
        held_out = math.ceil(scheme.held_out_share * len(samples))
        if len(samples) - held_out < 2:
            raise InputError(f"training needs at least {2 + held_out} clouds")
        self.network, self.recipe, self.scheme = network.to(device), recipe, scheme
        self.seed, self.device, self.checkpoint, self.keys = seed, device, checkpoint, keys
        self.samples = samples.select(range(held_out, len(samples)))
        self.learner = Learner(network, recipe, samples.select(range(held_out)), device)
        # Others stand in for held-out clouds, so that every scheme makes as many updates.
        self.epoch_clouds = len(samples)
        self.batches = max(1, len(samples) // recipe.batch_size)
        self.optimiser = make_optimiser(network, recipe)
        self.schedule = make_schedule(self.optimiser, recipe, self.batches)
        self.epochs_done, self.stopped = 0, False
        if checkpoint.exists():
            self._resume()

    def epochs(self) -> Iterator[Epoch]:
        while self.epochs_done < self.recipe.epochs and not self.stopped:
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
        self.learner.tally.zero_()
        order = np.resize(torch.randperm(len(self.samples)).numpy(), self.epoch_clouds)
        for batch, points in zip(
            np.array_split(order, self.batches), self.points_in(self.epochs_done), strict=True
        ):
            self._update(self.samples.select(batch), points)
        self.network.density = 1.0
        mean_loss, accuracy = (self.learner.tally[1:] / self.learner.tally[0].clamp(min=1)).tolist()
        if not (np.isfinite(mean_loss) and all(part.isfinite().all() for part in self.network.parameters())):
            raise EvaluationError(
                f"training diverged in epoch {self.epochs_done + 1}; lower the learning rate"
            )
        validation_loss, self.stopped = self.scheme.after_epoch(self.learner) or (None, False)
        return Epoch(self.epochs_done + 1, points, mean_loss, accuracy, validation_loss)

    def _update(self, batch: Samples, points: int) -> None:
        self.learner.points, self.network.density = points, points / self.recipe.points
        self.learner.rate_share = float(self.schedule.get_last_lr()[0]) / self.recipe.learning_rate
        self.network.zero_grad()
        self.scheme.loss(self.learner, batch).backward()
        self.optimiser.step()
        self.schedule.step()

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "optimiser": self.optimiser, "schedule": self.schedule}

    def _save(self) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        state |= {"scheme": self.learner.state, "stopped": self.stopped}
        content = io.BytesIO()
        torch.save(
            {
                "format": CHECKPOINT_FORMAT,
                "key": self.keys[CHECKPOINT_FORMAT],
                "epochs": self.epochs_done,
                **state,
            },
            content,
        )
        write_bytes(self.checkpoint, content.getvalue())

    def _resume(self) -> None:
        advice = "delete it to start again, or choose another output file"
        try:
            state = read_torch_file(self.checkpoint)
            job = state["format"], state["key"]
        except InputError, KeyError, TypeError, IndexError:
            raise InputError(f"the checkpoint {self.checkpoint} is damaged; {advice}") from None
        if job not in list(self.keys.items()):
            raise InputError(
                f"the checkpoint {self.checkpoint} has another model, data, recipe, scheme or seed; {advice}"
            )
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.epochs_done, self.stopped = state["epochs"], state.get("stopped", False)
        self.learner.state = state.get("scheme", {})
