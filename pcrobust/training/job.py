"""One training job, from a network's name and a dataset to a weights file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcrobust.datasets import load_dataset
from pcrobust.devices import describe_device
from pcrobust.errors import InputError
from pcrobust.hashing import derive_seed, digest
from pcrobust.judging.predictions import predict
from pcrobust.nn.weights import Weights, half_precision, load_tensors, read_weights, write_weights
from pcrobust.plugins.contracts import Dataset, Model, Network
from pcrobust.randomness import seeded
from pcrobust.training.loop import Epoch, Trainer
from pcrobust.training.recipe import Recipe


class TrainingJob:
    """Checks its input when made. Run `epochs` to the end, then call `finish`."""

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        recipe: Recipe,
        out: Path,
        seed: int,
        data_root: Path,
        device: torch.device,
    ) -> None:
        if not isinstance(model, Network):
            raise InputError(f"model {model.name} cannot be trained: it is not a pcrobust.Network")
        if model.weights:
            raise InputError("training starts from random weights; remove the weights parameter")
        if out.suffix != ".safetensors":
            raise InputError(f"the output file must end in .safetensors, unlike {out}")
        self.out, self.seed, self.device = out, seed, device
        self.train, self.test = (
            load_dataset(dataset.model_copy(update={"split": split}), data_root).sample(seed, dataset.limit)
            for split in ("train", "test")
        )
        class_names = self.train.class_names or [str(label) for label in range(self.train.labels.max() + 1)]
        self.test = self.test.labelled_for(len(class_names), class_names)
        self.card: dict[str, Any] = {
            "model": model.name,
            "params": model.model_dump(mode="json", exclude={"weights"}),
            "class_names": list(class_names),
            "recipe": recipe.model_dump(),
            "seed": seed,
            "dataset": dataset.name,
            "train_clouds": len(self.train),
            "train_sha256": self.train.digest,
        }
        self.finished = self._earlier_card()
        with seeded(derive_seed("network", seed), device):
            network = model.build(len(class_names))
        checkpoint = out.with_suffix(".checkpoint")
        self.trainer = Trainer(network, self.train, recipe, seed, device, checkpoint, digest(self.card))
        checkpoint.parent.mkdir(parents=True, exist_ok=True)

    def epochs(self) -> Iterator[Epoch]:
        if not self.finished:
            yield from self.trainer.epochs()

    def finish(self) -> dict[str, Any]:
        """Score the weights as they will be stored, write them, and return their card."""
        if self.finished:
            return self.finished
        tensors = half_precision(self.trainer.network)
        network = load_tensors(self.trainer.network, tensors).eval()
        predictions = predict(network, self.test.points, self.test.ids, self.device, self.seed)
        card = self.card | {
            "test_clouds": len(self.test),
            "test_sha256": self.test.digest,
            "test_accuracy": float(np.mean(predictions == self.test.labels)),
            "device": describe_device(self.device),
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
        }
        write_weights(self.out, Weights(tensors, card))
        self.trainer.checkpoint.unlink()
        return card

    def _earlier_card(self) -> dict[str, Any] | None:
        """The card of this same job, if it has already ended."""
        if not self.out.exists():
            return None
        card = read_weights(self.out).card
        if any(card.get(name) != value for name, value in self.card.items()):
            raise InputError(f"{self.out} holds other weights; delete it, or choose another output file")
        return card
