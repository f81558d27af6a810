"""Models made ready to be attacked and to judge."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import torch

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.judging.predictions import VOTES, checked_logits, is_random
from pcrobust.models.checks import refused_modes
from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import Wrapped, are_probabilities, borrowed, wrap
from pcrobust.plugins.contracts import Defense
from pcrobust.support.devices import exact_float32
from pcrobust.support.hashing import digest, digest_sources, digest_tensors
from pcrobust.support.randomness import seeded
from pcrobust.threat import Mode

# The most work that an interruption can lose, and the largest batch.
_SHARD_CLOUDS = {"cpu": 32, "cuda": 512}


@dataclass(frozen=True)
class Subject:
    """A model, defended or not, that has been tried on one cloud."""

    classifier: Classifier
    key: str
    classes: int
    random: bool
    probabilities: bool
    refused_modes: dict[Mode, str]  # with the reasons

    @classmethod
    def tried(cls, classifier: Classifier, identity: str, probe: Clouds) -> Self:
        with torch.no_grad(), seeded(0, probe.xyz.device):
            classes = checked_logits(classifier, probe).shape[1]
            probabilities = bool(are_probabilities(classifier.scores(probe)).all())
        own_classes = {
            type(part) for part in classifier.modules() if not type(part).__module__.startswith("torch.")
        }
        code = classifier.code_digest, digest_sources(own_classes)
        key = digest(identity, code, digest_tensors(classifier.state_dict()))
        refused = refused_modes(classifier, probe) if isinstance(classifier, Wrapped) else {}
        return cls(classifier, key, classes, is_random(classifier, probe), probabilities, refused)

    @property
    def votes(self) -> int:
        return VOTES if self.random else 1


@dataclass(frozen=True)
class Setting:
    """What the attacks of an experiment are aimed at."""

    shards: Sequence[Samples]
    model: Subject
    judge: Subject  # the defended model, or `model` itself
    source: Subject | None = None  # the model attacked in its place, in a transfer

    @property
    def defended(self) -> bool:
        return self.judge is not self.model

    def attacked_through(self, other: Setting) -> Self:
        """This setting as the target of a transfer from `other`'s model."""
        if any((a.labels != b.labels).any() for a, b in zip(self.shards, other.shards, strict=True)):
            raise InputError("the two models number the classes differently")
        return replace(self, source=other.model)


class Subjects(ExitStack):
    """Holds models on the device, frozen and in float32. On exit they are as they came.

    Shards are sized for `workers_device`, if the work is done elsewhere.
    """

    def __init__(self, device: torch.device, workers_device: torch.device | None = None) -> None:
        super().__init__()
        self.device, self._shard_clouds = device, _SHARD_CLOUDS[(workers_device or device).type]
        self.enter_context(exact_float32(device))
        self._known: dict[tuple[Classifier, str, str | None], Subject] = {}

    def setting(self, samples: Samples, classifier: Classifier, identity: str, defense: Defense) -> Setting:
        probe = Clouds.from_arrays(samples.points[:1], samples.ids[:1], self.device)
        bare, guarded = (classifier, samples.digest, None), (classifier, samples.digest, defense.identity)
        if bare not in self._known:
            self._known[bare] = self._tried(classifier, identity, probe)
        model = self._known[bare]
        if guarded not in self._known:
            with seeded(0, self.device):
                defended = wrap(defense.defend(classifier))
            identity = digest(model.key, defense.identity)
            self._known[guarded] = model if defended is classifier else self._tried(defended, identity, probe)
        labelled = samples.labelled_for(model.classes, classifier.class_names)
        size, indices = self._shard_clouds, range(len(labelled))
        shards = [labelled.select(indices[start : start + size]) for start in indices[::size]]
        return Setting(shards, model, self._known[guarded])

    def _tried(self, classifier: Classifier, identity: str, probe: Clouds) -> Subject:
        self.enter_context(borrowed(classifier, self.device))
        return Subject.tried(classifier, identity, probe)
