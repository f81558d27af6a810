"""One training job, from a network's name and a dataset to a weights file."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcrobust.clouds import Clouds
from pcrobust.data.locations import cache_folder
from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.judging.predictions import predict
from pcrobust.models.borrowing import borrowed
from pcrobust.models.checks import same_logits
from pcrobust.models.classifier import Classifier
from pcrobust.models.weights import Weights, half_precision, load_tensors, read_weights, write_weights
from pcrobust.models.wrap import Wrapped
from pcrobust.plugins.contracts import Dataset, Network
from pcrobust.plugins.loading import load_dataset
from pcrobust.plugins.recipe import Recipe
from pcrobust.suites.choices import DEFAULT_SCHEME, ModelChoice
from pcrobust.support.devices import describe_device, exact_float32
from pcrobust.support.hashing import derive_seed, digest, digest_tensors
from pcrobust.support.randomness import seeded
from pcrobust.support.sources import sources_of
from pcrobust.training.attacking import attacked_in_training
from pcrobust.training.loop import CHECKPOINT_FORMAT, Epoch, Trainer
from pcrobust.training.provenance import MOST_SHARED, fingerprints_for_card, trained_on
from pcrobust.training.released import format_1_key


class TrainingJob:
    """Checks its input when made. Run `epochs` to the end, then call `finish`.

    Without `out`, the weights go to the cache, under a name that depends on the whole job.
    """

    def __init__(
        self,
        choice: ModelChoice,
        dataset: Dataset,
        recipe: Recipe,
        out: Path | None,
        seed: int,
        data_root: Path,
        device: torch.device,
    ) -> None:
        assert isinstance(choice.plugin, Network)
        model = choice.plugin.model_copy(update={"training": None})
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
        shared = trained_on({"train_fingerprints": fingerprints_for_card(self.train, {})}, self.test)
        if shared.mean() > MOST_SHARED:
            raise InputError(
                f"dataset {dataset.name} gives {shared.sum()} of its test clouds as its train split too, "
                f"such as {self.test.ids[int(shared.argmax())]}"
            )
        self.test = self.test.select(np.flatnonzero(~shared))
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
            _check_outputs(network, self.train, len(class_names), device)
        self.test = self.test.labelled_for(len(class_names), class_names)
        self.card: dict[str, Any] = {
            "model": model.name,
            "params": {name: value for name, value in model.identifying_params.items() if name != "training"},
            "class_names": list(class_names),
            "recipe": recipe.model_dump(exclude={"fine_tune"}),
            "seed": seed,
            "dataset": dataset.name,
            "train_clouds": len(self.train),
            "train_sha256": self.train.digest,
        }
        if recipe.fine_tune:
            self.card["start_sha256"] = digest_tensors(network.state_dict())
        self.card |= _code_and_scheme(choice, network)
        key = digest(self.card)
        self.out = out or self._cached_file(network, f"{model.name}-{dataset.name}-{key[:12]}")
        self.finished = self._earlier_card()
        keys = {1: format_1_key(self.card, choice, network.sources), CHECKPOINT_FORMAT: key}
        checkpoint = self.out.with_suffix(".checkpoint")
        self.trainer = Trainer(network, self.train, recipe, choice.scheme, seed, device, checkpoint, keys)
        self.cost = choice.scheme.cost  # in plain updates
        if attack := choice.training_attack:
            self.trainer.learner.attacked = partial(attacked_in_training, attack, self.trainer.learner)
            self.cost += (attack.plugin.model_calls or 100) / 4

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
        predictions = predict(network, self.test, self.device, self.seed).prediction
        card = self.card | {
            "updates": self.trainer.epochs_done * self.trainer.batches,
            "train_fingerprints": fingerprints_for_card(self.train, network.card),
            "first_logits": self._first_logits(network),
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

    def _first_logits(self, network: Classifier) -> list[list[float]]:
        with exact_float32(self.device), borrowed(network, self.device):
            return predict(network, self.test.select([0]), self.device, self.seed).logits.tolist()

    def _cached_file(self, network: Classifier, stem: str) -> Path:
        """A user's code may read a setting that no hash sees, so cached weights must answer as before."""
        for revision in itertools.count():
            path = cache_folder() / "weights" / f"{stem}{f'-{revision}' * bool(revision)}.safetensors"
            if not path.exists() or "code_sha256" not in self.card:
                return path
            stored, twin = read_weights(path), copy.deepcopy(network)
            with suppress(InputError):
                load_tensors(twin, stored.tensors)
                if same_logits(stored.card.get("first_logits", []), self._first_logits(twin)):
                    return path
        raise AssertionError

    def _earlier_card(self) -> dict[str, Any] | None:
        """The card of this same job, if it has already ended."""
        if not self.out.exists():
            return None
        card = read_weights(self.out).card
        if any(card.get(name) != self.card.get(name) for name in (*self.card, "start_sha256", "scheme")):
            raise InputError(f"{self.out} holds other weights; delete it, or choose another output file")
        return card


def _code_and_scheme(choice: ModelChoice, network: Classifier) -> dict[str, Any]:
    """For the card. Built-in code counts by its version alone, so that an upgrade costs no training."""
    card: dict[str, Any] = {}
    if code := (
        network.sources | sources_of([type(choice.plugin), *map(type, network.modules())])
    ).users_digest:
        card["code_sha256"] = code
    scheme, attack = choice.scheme, choice.training_attack
    if scheme.name != DEFAULT_SCHEME or scheme.model_dump(exclude_defaults=True):
        plugins = [scheme, attack.plugin] if attack else [scheme]
        card["scheme"] = {"name": scheme.name, **scheme.params}
        card["scheme_sha256"] = digest(
            [(plugin.name, plugin.version, plugin.params) for plugin in plugins],
            sources_of(map(type, plugins)).users_digest,
        )
    return card


def _check_outputs(network: Wrapped, samples: Samples, classes: int, device: torch.device) -> None:
    """A user's module is built without knowing the dataset."""
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("the module has no parameter that requires a gradient")
    with borrowed(network, device), seeded(0, device):
        outputs = network(Clouds.from_arrays(samples.points[:1], device=device)).shape[1]
    if outputs != classes:
        raise InputError(
            f"the module gives {outputs} scores for {classes} classes; set its class_names or args"
        )
