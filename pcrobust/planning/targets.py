"""What attacks are aimed at: clouds in shards, and models that have been examined."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import torch

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.judging.predictions import Examined
from pcrobust.models.borrowing import borrowed
from pcrobust.models.checks import Traits, examine
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import wrap
from pcrobust.models.wrapper import OneAtATime
from pcrobust.plugins.contracts import Attack, Defense
from pcrobust.support.devices import exact_float32
from pcrobust.support.hashing import digest, digest_tensors
from pcrobust.support.randomness import seeded
from pcrobust.support.sources import sources_of

# The most work that an interruption can lose, and the largest batch.
_SHARD_CLOUDS = {"cpu": 32, "cuda": 512}

Examine = Callable[[Classifier, Sequence[np.ndarray]], Traits]


@dataclass(frozen=True)
class Target:
    shards: Sequence[Samples]
    model: Examined
    judge: Examined  # the defended model, or `model` itself
    data: str  # a hash of the clouds, with their ids and labels
    source: Examined | None = None  # the model attacked in its place, in a transfer
    findings: Counter[str] = field(default_factory=Counter)  # on the clouds, by the names in `results.notes`

    @property
    def defended(self) -> bool:
        return self.judge is not self.model

    @property
    def clouds(self) -> list[np.ndarray]:
        return [cloud for shard in self.shards for cloud in shard.points]

    def aims(self, attack: Attack, seed: int) -> np.ndarray | None:
        """The class that `attack` aims for in each cloud, if it aims for any."""
        names, classes = self.model.classifier.class_names, self.model.traits.classes
        aims = [attack.target_classes(shard, names, classes, seed) for shard in self.shards]
        return None if aims[0] is None else np.concatenate(aims)  # type: ignore[arg-type]

    def attacked_through(self, other: Target) -> Self:
        """This target in a transfer from `other`'s model."""
        if any((a.labels != b.labels).any() for a, b in zip(self.shards, other.shards, strict=True)):
            raise InputError("the two models number the classes differently")
        return replace(self, source=other.model)


class Targets(ExitStack):
    """Holds models on the device, frozen and in float32. On exit they are as they came.

    If the work is done elsewhere, `workers` has the device there and the way to examine a model on it.
    """

    def __init__(self, device: torch.device, workers: tuple[torch.device, Examine] | None = None) -> None:
        super().__init__()
        self._examine: Examine = workers[1] if workers else partial(examine, device=device)
        self.device, self._shard_clouds = device, _SHARD_CLOUDS[(workers[0] if workers else device).type]
        self.enter_context(exact_float32(device))
        self._known: dict[tuple[Classifier, str, str | None], Examined] = {}

    def target(self, samples: Samples, classifier: Classifier, identity: str, defense: Defense) -> Target:
        bare, guarded = (classifier, samples.digest, None), (classifier, samples.digest, defense.identity)
        if bare not in self._known:
            self._known[bare] = self._examined(classifier, identity, samples)
        model = self._known[bare]
        if guarded not in self._known:
            with seeded(0, self.device):
                defended = wrap(defense.defend(model.classifier))
            identity = digest(model.key, defense.identity)
            same = defended is model.classifier
            self._known[guarded] = (
                model if same else self._examined(defended, identity, samples, model.traits.random)
            )
        labelled = samples.labelled_for(model.traits.classes, classifier.class_names)
        size, indices = self._shard_clouds, range(len(labelled))
        shards = [labelled.select(indices[start : start + size]) for start in indices[::size]]
        return Target(shards, model, self._known[guarded], samples.digest)

    def _examined(
        self, classifier: Classifier, identity: str, samples: Samples, random: bool = False
    ) -> Examined:
        """`random`: whether a part of it is known to be."""
        self.enter_context(borrowed(classifier, self.device))
        code = classifier.sources | sources_of({type(part) for part in classifier.modules()})
        weights = digest_tensors(classifier.state_dict())
        by_size = {len(cloud): cloud for cloud in reversed(samples.points)}
        sizes = dict.fromkeys([len(samples.points[0]), min(by_size), max(by_size)])
        traits = self._examine(classifier, [by_size[size] for size in sizes])
        traits = replace(traits, random=traits.random or random)
        key = digest(identity, code.digest, weights, traits.random, traits.depends_on_batch)
        return Examined(
            OneAtATime(classifier) if traits.depends_on_batch else classifier, key, traits, weights
        )
