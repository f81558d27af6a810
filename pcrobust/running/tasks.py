"""The work on one shard. It reads no file, so it can run on any machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from pcrobust.clouds import Clouds
from pcrobust.data.samples import Samples
from pcrobust.generating.attacking import ShardAttack
from pcrobust.judging.overlap import OVERLAPS, critical_overlap
from pcrobust.judging.predictions import Examined, certify
from pcrobust.judging.referee import measure_changes
from pcrobust.plugins.contracts import Metric
from pcrobust.results.store import Entry
from pcrobust.suites.choices import AttackChoice
from pcrobust.threat import Mode

# Hears of each finished share of a task.
Advance = Callable[[float], None]


class Task(Protocol):
    def run(self, model: Examined, device: torch.device, advance: Advance) -> Entry: ...


@dataclass(frozen=True)
class Classify:
    clouds: Samples
    seed: int

    def run(self, model: Examined, device: torch.device, advance: Advance) -> Entry:
        return Entry(model.answers(self.clouds, device, self.seed)._asdict())


@dataclass(frozen=True)
class Generate:
    """The entry keeps the model's answers too, by which a later run tells whether it is the same."""

    clouds: Samples
    clean_logits: np.ndarray
    attack: AttackChoice
    seed: int
    given: Samples | None  # the attacked clouds, if they were made elsewhere

    def run(self, model: Examined, device: torch.device, advance: Advance) -> Entry:
        counts = {}
        if self.given:
            made, notes = self.given, dict[str, Any](seconds=0, findings={})
            advance(1)
        else:
            attack = ShardAttack(self.attack, model, self.seed, device)
            made, notes = attack.run(self.clouds, lambda done: advance(done / len(self.clouds)))
            counts["queries"] = np.array([attack.queries[name] for name in made.ids])
        entry = Entry.of_clouds(made, notes | {"reactions": model.traits.reactions})
        entry.arrays.update(model.answers(made, device, self.seed)._asdict(), **counts)
        entry.arrays["clean_logits"] = self.clean_logits
        return entry


@dataclass(frozen=True)
class Certify:
    clouds: Samples
    mode: Mode

    def run(self, model: Examined, device: torch.device, advance: Advance) -> Entry:
        certified = certify(model.classifier, self.clouds, self.mode, device)
        return Entry({} if certified is None else {"certified_points": certified})


@dataclass(frozen=True)
class Measure:
    clean: Samples
    adversarial: list[np.ndarray]
    attack: AttackChoice
    metrics: Sequence[Metric]

    def run(self, model: Examined, device: torch.device, advance: Advance) -> Entry:
        threat, keeps_limits = self.attack.threat, self.attack.plugin.keeps_limits
        return Entry(measure_changes(self.clean, self.adversarial, threat, keeps_limits, self.metrics))


@dataclass(frozen=True)
class Overlap:
    clean: Samples
    adversarial: list[np.ndarray]
    mode: Mode

    def run(self, model: Examined, device: torch.device, advance: Advance) -> Entry:
        shares = []
        for clean, changed in zip(self.clean.points, self.adversarial, strict=True):
            wins = model.classifier.critical_points(Clouds.from_arrays([clean], device=device))
            shares.append(critical_overlap(clean, changed, wins[0].cpu().numpy() > 0, self.mode))
        return Entry(dict(zip(OVERLAPS, np.transpose(shares), strict=True)))
