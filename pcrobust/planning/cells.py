"""A cell: one attack on one model, defense and dataset. Each gives one row."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pcrobust.data.samples import Samples
from pcrobust.planning.subjects import Setting, Subject
from pcrobust.plugins.contracts import Defense
from pcrobust.results.store import entry_name
from pcrobust.suites.choices import AttackChoice, Choice
from pcrobust.suites.suite import Presentation
from pcrobust.support.hashing import digest
from pcrobust.training.job import TrainingJob


@dataclass(frozen=True)
class Part:
    """A dataset or a model, as a row reports it."""

    name: str
    label: str
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Heading:
    """The names and parameters that a row reports."""

    experiment: str
    dataset: Part
    model: Part  # the one that judges
    defense: Choice[Defense]
    source: Part | None = None  # the model attacked, in a transfer
    presentation: Presentation = field(default_factory=Presentation)


@dataclass(frozen=True)
class Cell:
    heading: Heading
    attack: AttackChoice
    seed: int
    adaptive: bool  # the attack runs through the defense, not before it
    setting: Setting | None
    skipped: str | None = None  # why the cell cannot run
    awaits: TrainingJob | None = None  # what will give its model weights

    @property
    def label_parts(self) -> tuple[str, str, str, str]:
        head = self.heading
        return head.dataset.label, head.model.label, self.attack.label, head.defense.label

    @property
    def id(self) -> str:
        return "/".join([self.heading.experiment, *self.label_parts] + ["adaptive"] * self.adaptive)

    @property
    def labels(self) -> dict[str, str]:
        """How tables name the cell's parts."""
        labels = dict(zip(("dataset", "model", "attack", "defense"), self.label_parts, strict=True))
        if self.heading.defense.plugin.name != "none":
            labels["defense"] += ", adaptive" if self.adaptive else ", oblivious"
        return labels | {"threat": self.attack.threat.label}

    @property
    def source(self) -> Subject:
        """The model that the attack sees."""
        assert self.setting
        return self.setting.judge if self.adaptive else self.setting.source or self.setting.model

    @property
    def shows_overlap(self) -> bool:
        return self.heading.presentation.show == "critical_overlap"

    def generated_name(self, shard: Samples, source_right: bool = True) -> str:
        """The entry for the shard's clouds that the source gets right, or for the rest."""
        attack, threat = self.attack.plugin.identity, self.attack.threat.model_dump()
        backup = self.attack.backup and self.attack.backup.identity
        key = digest(shard.digest, source_right, self.source.key, attack, backup, threat, self.seed)
        return entry_name("generate", key)


def cells_for(
    heading: Heading, attack: AttackChoice, setting: Setting, seed: int, adaptive: bool
) -> Iterator[Cell]:
    """The attack before the defense and, if there is one and `adaptive` is set, through it."""
    # Refuses an unknown target before any work starts.
    attack.plugin.target_class(setting.model.classifier.class_names, setting.model.classes)
    for through in (False, True) if adaptive and setting.defended and not setting.source else (False,):
        cell = Cell(heading, attack, seed, through, setting)
        yield replace(cell, skipped=_obstacle(cell, setting))


def _obstacle(cell: Cell, setting: Setting) -> str | None:
    attack, source, mode = cell.attack, cell.heading.source or cell.heading.model, cell.attack.threat.mode
    for part, subject in (cell.heading.model, setting.model), (source, cell.source):
        if mode in subject.refused_modes:
            return f"{attack.label} cannot {mode} points: {part.label} {subject.refused_modes[mode]}"
    needs = attack.plugin.needs | ({"critical_points"} if cell.shows_overlap else set())
    lacking = ", ".join(sorted(needs - cell.source.classifier.stand_in().capabilities))
    return f"{attack.label} needs {lacking}, which {source.label} lacks" if lacking else None
