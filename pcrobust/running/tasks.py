"""The work on one shard that needs a model. It reads no file, so it can run on any machine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch

from pcrobust.data.samples import Samples
from pcrobust.generating.attacking import ShardAttack
from pcrobust.judging.predictions import certify, predict
from pcrobust.judging.referee import measure_changes, verdicts
from pcrobust.planning.subjects import Subject
from pcrobust.results.store import Entry
from pcrobust.suites.choices import AttackChoice
from pcrobust.threat import POINT_MODES, Threat

# Hears of each finished share of a task.
Advance = Callable[[float], None]


class Task(Protocol):
    def run(self, subject: Subject, device: torch.device, advance: Advance) -> Entry: ...


@dataclass(frozen=True)
class Classify:
    clouds: Samples
    seed: int

    def run(self, subject: Subject, device: torch.device, advance: Advance) -> Entry:
        return Entry({"prediction": _predict(subject, self.clouds, device, self.seed)})


@dataclass(frozen=True)
class Generate:
    clouds: Samples
    attack: AttackChoice
    seed: int

    def run(self, subject: Subject, device: torch.device, advance: Advance) -> Entry:
        attack = ShardAttack(self.attack, subject, self.seed, device)
        return attack.run(self.clouds, lambda done: advance(done / len(self.clouds)))


@dataclass(frozen=True)
class Judge:
    clean: Samples
    clean_prediction: np.ndarray
    adversarial: list[np.ndarray]
    threat: Threat
    keeps_limits: bool
    seed: int

    def run(self, subject: Subject, device: torch.device, advance: Advance) -> Entry:
        changes = measure_changes(self.clean, self.adversarial, self.threat, self.keeps_limits)
        prediction = _predict(subject, replace(self.clean, points=self.adversarial), device, self.seed)
        certifies = "certified_points" in subject.classifier.capabilities and not subject.random
        if certifies and self.threat.mode in POINT_MODES:
            changes["certified_points"] = certify(subject.classifier, self.clean, self.threat.mode, device)
        return Entry(verdicts(self.clean, self.clean_prediction, prediction, changes))


def _predict(subject: Subject, clouds: Samples, device: torch.device, seed: int) -> np.ndarray:
    return predict(subject.classifier, clouds.points, clouds.ids, device, seed, subject.votes)
