"""A cell: one attack on one model, defense and dataset. Each gives one row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pcrobust.hashing import digest
from pcrobust.plugins.contracts import Defense
from pcrobust.running.store import entry_name
from pcrobust.running.subjects import Setting, Subject
from pcrobust.samples import Samples
from pcrobust.suites.suite import AttackChoice, Choice


@dataclass(frozen=True)
class Heading:
    """The names and parameters that a row reports."""

    experiment: str
    dataset: str
    dataset_label: str
    dataset_params: dict[str, Any]
    model: str
    model_label: str
    model_params: dict[str, Any]
    defense: Choice[Defense]


@dataclass(frozen=True)
class Cell:
    heading: Heading
    attack: AttackChoice
    seed: int
    adaptive: bool  # the attack runs through the defense, not before it
    setting: Setting | None
    skipped: str | None = None  # why the cell cannot run

    @property
    def id(self) -> str:
        head = self.heading
        parts = [head.experiment, head.dataset_label, head.model_label, self.attack.label, head.defense.label]
        return "/".join(parts + ["adaptive"] * self.adaptive)

    @property
    def labels(self) -> dict[str, str]:
        """How tables name the cell's parts."""
        defense = self.heading.defense.label
        if self.setting and self.setting.defended:
            defense += ", adaptive" if self.adaptive else ", oblivious"
        return {
            "dataset": self.heading.dataset_label,
            "model": self.heading.model_label,
            "attack": self.attack.label,
            "defense": defense,
            "threat": self.attack.threat.label,
        }

    @property
    def source(self) -> Subject:
        """The model that the attack sees."""
        assert self.setting
        return self.setting.judge if self.adaptive else self.setting.model

    def generated_name(self, shard: Samples, source_right: bool = True) -> str:
        """The entry for the shard's clouds that the source gets right, or for the rest."""
        attack, threat = self.attack.plugin.identity, self.attack.threat.model_dump()
        key = digest(shard.digest, source_right, self.source.key, attack, threat, self.seed)
        return entry_name("generate", key)


def cells_for(
    heading: Heading, attack: AttackChoice, setting: Setting, seed: int, adaptive: bool
) -> Iterator[Cell]:
    """The attack before the defense and, if there is one and `adaptive` is set, through it."""
    for through in (False, True) if adaptive and setting.defended else (False,):
        source = setting.judge if through else setting.model
        lacking = ", ".join(sorted(attack.plugin.needs - source.classifier.stand_in().capabilities))
        skipped = f"{attack.label} needs {lacking}, which the model lacks" if lacking else None
        yield Cell(heading, attack, seed, through, setting, skipped)
