"""One training job, from a network's name and a dataset to a weights file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcrobust.clouds import Clouds
from pcrobust.data.locations import cache_folder
from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.judging.predictions import predict
from pcrobust.models.weights import Weights, half_precision, load_tensors, read_weights, write_weights
from pcrobust.models.wrap import Wrapped, borrowed
from pcrobust.plugins.contracts import Dataset, Network, Scheme
from pcrobust.plugins.loading import load_dataset
from pcrobust.plugins.recipe import Recipe
from pcrobust.support.devices import describe_device
from pcrobust.support.hashing import derive_seed, digest, digest_arrays, digest_tensors
from pcrobust.support.randomness import seeded
from pcrobust.training.loop import Epoch, Trainer

DEFAULT_SCHEME = "standard"


class TrainingJob:
    """Checks its input when made. Run `epochs` to the end, then call `finish`.

    Without `out`, the weights go to the cache, under a name that depends on the whole job.
    """

    def __init__(
        self,
        model: Network,
        dataset: Dataset,
        recipe: Recipe,
        scheme: Scheme,
        out: Path | None,
        seed: int,
        data_root: Path,
        device: torch.device,
    ) -> None:
        model = model.model_copy(update={"training": None})
        if model.weights and not recipe.fine_tune:
            raise InputError(
                "training starts from random weights: remove the weights parameter, or set fine_tune"
            )
        if out and out.suffix != ".safetensors":
            raise InputError(f"the output file must end in .safetensors, unlike {out}")
        self.seed, self.device = seed, device
        self.train, self.test = (
            load_dataset(dataset.model_copy(update={"split": split}), data_root).sample(seed, dataset.limit)
            for split in ("train", "test")
        )
        if digest_arrays(self.train.points) == digest_arrays(self.test.points):
            raise InputError(f"dataset {dataset.name} gives its test clouds as its train split too")
        if "points" not in recipe.model_fields_set:
            recipe = recipe.changed(
                points=int(np.clip(np.median(list(map(len, self.train.points))), 8, 2048))
            )
        class_names = self.train.class_names or [str(label) for label in range(self.train.labels.max() + 1)]
        with seeded(derive_seed("network", seed), device):
            network = model.load() if recipe.fine_tune else model.build(len(class_names))
        if network.class_names:
            class_names = network.class_names
            self.train = self.train.labelled_for(len(class_names), class_names)
        if isinstance(network, Wrapped):
            _check_outputs(network, self.train, len(class_names))
        self.test = self.test.labelled_for(len(class_names), class_names)
        self.card: dict[str, Any] = {
            "model": model.name,
            "params": model.model_dump(mode="json", exclude={"weights", "training", "root"}),
            "class_names": list(class_names),
            "recipe": recipe.model_dump(exclude={"fine_tune"}),
            "seed": seed,
            "dataset": dataset.name,
            "train_clouds": len(self.train),
            "train_sha256": self.train.digest,
        }
        if recipe.fine_tune:
            self.card["start_sha256"] = digest_tensors(network.state_dict())
        if network.code_digest:
            self.card["code_sha256"] = network.code_digest
        if scheme.name != DEFAULT_SCHEME or scheme.model_dump(exclude_defaults=True):
            self.card["scheme"] = {"name": scheme.name, **scheme.params}
            self.card["scheme_sha256"] = scheme.identity
        key = digest(self.card)
        self.out = out or cache_folder() / "weights" / f"{model.name}-{dataset.name}-{key[:12]}.safetensors"
        self.finished = self._earlier_card()
        self.trainer = Trainer(
            network, self.train, recipe, scheme, seed, device, self.out.with_suffix(".checkpoint"), key
        )

    @property
    def points_left(self) -> list[int]:
        """Per epoch still to run, about how many points it passes through the network."""
        left = range(self.trainer.epochs_done, 0 if self.finished else self.trainer.recipe.epochs)
        return [sum(self.trainer.points_in(n)) * len(self.train) // self.trainer.batches for n in left]

    def epochs(self) -> Iterator[Epoch]:
        if not self.finished:
            self.out.parent.mkdir(parents=True, exist_ok=True)  # a bad folder should not cost an epoch
            yield from self.trainer.epochs()

    def run(self) -> dict[str, Any]:
        for _ in self.epochs():
            pass
        return self.finish()

    def finish(self) -> dict[str, Any]:
        """Score the weights as they will be stored, write them, and return their card."""
        if self.finished:
            return self.finished
        tensors = half_precision(self.trainer.network)
        network = load_tensors(self.trainer.network, tensors).eval()
        predictions = predict(network, self.test.points, self.test.ids, self.device, self.seed)
        card = self.card | {
            "updates": self.trainer.epochs_done * self.trainer.batches,
            "test_clouds": len(self.test),
            "test_sha256": self.test.digest,
            "test_accuracy": float(np.mean(predictions == self.test.labels)),
            "device": describe_device(self.device),
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
        }
        # A wrapped module's tensors keep the names that its owner's code expects.
        write_weights(self.out, Weights({k.removeprefix("module."): v for k, v in tensors.items()}, card))
        self.trainer.checkpoint.unlink(missing_ok=True)
        self.finished = card
        return card

    def _earlier_card(self) -> dict[str, Any] | None:
        """The card of this same job, if it has already ended."""
        if not self.out.exists():
            return None
        card = read_weights(self.out).card
        if any(card.get(name) != self.card.get(name) for name in (*self.card, "start_sha256", "scheme")):
            raise InputError(f"{self.out} holds other weights; delete it, or choose another output file")
        return card


def _check_outputs(network: Wrapped, samples: Samples, classes: int) -> None:
    """A user's module is built without knowing the dataset."""
    cpu = torch.device("cpu")
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("the module has no parameter that requires a gradient")
    with borrowed(network, cpu), seeded(0, cpu):
        outputs = network(Clouds.from_arrays(samples.points[:1])).shape[1]
    if outputs != classes:
        raise InputError(
            f"the module gives {outputs} scores for {classes} classes; set its class_names or args"
        )
