"""A cell: one attack on one model, defense and dataset. Each gives one row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from inspect import getdoc
from typing import Any, Literal

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.judging.predictions import Examined
from pcrobust.judging.referee import OWN_COLUMNS
from pcrobust.planning.replays import Given
from pcrobust.planning.targets import Target
from pcrobust.plugins.contracts import Dataset, Defense, Metric, Replay
from pcrobust.results.row import Column, Row
from pcrobust.suites.choices import NO_ATTACK, NO_DEFENSE, AttackChoice, Choice
from pcrobust.suites.suite import Presentation
from pcrobust.suites.sweep import Swept, id_parts, value_label
from pcrobust.support.files import printable
from pcrobust.support.hashing import digest, digest_arrays
from pcrobust.training.job import TrainingJob


@dataclass(frozen=True)
class Part:
    """A dataset or a model, as a row reports it."""

    name: str
    label: str
    short: str
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Heading:
    """The names and parameters that a row reports."""

    experiment: str
    dataset: Part
    model: Part  # the one that judges
    defense: Choice[Defense]
    metrics: Sequence[Metric]
    source: Part | None = None  # the model attacked, in a transfer
    presentation: Presentation = field(default_factory=Presentation)
    sweeps_seed: bool = False
    judge_label: str | None = None  # in a transfer, where the label of `model` names the pair
    scorer: Dataset | None = None  # for its own scores


@dataclass(frozen=True)
class Cell:
    heading: Heading
    attack: AttackChoice
    seed: int
    adaptive: bool  # the attack runs through the defense, not before it
    target: Target | None
    skipped: str | None = None  # why the cell cannot run
    awaits: TrainingJob | None = None  # what will give its model weights
    given: Given | None = None  # what a `Replay` hands over

    @property
    def swept(self) -> Swept:
        return self.attack.swept | ({"seed": self.seed} if self.heading.sweeps_seed else {})

    @property
    def label_parts(self) -> tuple[str, str, str, str]:
        head = self.heading
        return head.dataset.label, head.model.label, self.attack.label, head.defense.label

    @property
    def id(self) -> str:
        return self._path(*self.label_parts)

    @property
    def short_id(self) -> str:
        head = self.heading
        return self._path(head.dataset.short, head.model.short, self.attack.short, head.defense.short)

    def _path(self, *parts: str) -> str:
        return "/".join(
            [self.heading.experiment, *parts, *["adaptive"] * self.adaptive, *id_parts(self.swept)]
        )

    @property
    def attacks(self) -> bool:
        """False if it only measures clean accuracy."""
        return self.attack is not NO_ATTACK

    @property
    def labels(self) -> dict[str, str]:
        """How tables name the cell's parts."""
        labels = dict(zip(("dataset", "model", "attack", "defense"), self.label_parts, strict=True))
        if self.heading.defense.plugin.name != NO_DEFENSE and self.attacks:
            labels["defense"] += ", adaptive" if self.adaptive else ", oblivious"
        swept = {key: value_label(value) for key, value in self.swept.items()}
        return labels | {"threat": self.attack.threat.label} | swept

    @property
    def source(self) -> Examined:
        """The model that the attack sees."""
        assert self.target
        return self.target.judge if self.adaptive else self.target.source or self.target.model

    @property
    def shows_overlap(self) -> bool:
        return self.heading.presentation.show == "critical_overlap"

    def attack_key(self, shard: Samples, source_right: bool = True) -> str:
        """Names the attack on the shard's clouds that the source gets right, or on the rest."""
        given = self.given_for(shard)
        content = given and digest_arrays(given.points)
        return digest(shard.digest, source_right, self.source.key, self.attack.identity, self.seed, content)

    def given_for(self, clean: Samples) -> Samples | None:
        """A cloud that a `Replay` does not have stays as it is."""
        if self.given is None:
            return None
        return replace(clean, points=list(map(self.given.get, clean.ids, clean.points, strict=True)))

    def unfinished_row(
        self, status: Literal["failed", "skipped"] = "skipped", reason: str | None = None
    ) -> Row:
        head, attack = self.heading, self.attack.plugin
        return Row(
            id=self.id,
            short_id=self.short_id,
            experiment=head.experiment,
            dataset=head.dataset.name,
            model=head.model.name,
            source_model=(head.source or head.model).name,
            attack=attack.name,
            defense=head.defense.plugin.name,
            labels=self.labels,
            defense_label=head.defense.label,
            model_label=head.judge_label or head.model.label,
            source_label=(head.source or head.model).label,
            sweep=self.swept,
            replayed=isinstance(attack, Replay),
            hashes=self._hashes(),
            params=attack.params,
            attack_version=attack.version,
            gradient_free=not attack.needs_gradients,
            dataset_params=head.dataset.params,
            model_params=head.model.params,
            source_model_params=(head.source or head.model).params,
            transfer=head.source is not None,
            defense_params=head.defense.plugin.params,
            threat=self.attack.threat,
            adaptive=self.adaptive,
            seed=self.seed,
            title=head.presentation.title,
            show=head.presentation.show,
            figure=head.presentation.figure,
            published=None if self.adaptive else head.presentation.published.get(self.label_parts),
            metric_columns=[
                Column(
                    name=each.name,
                    header=each.header,
                    scale=each.scale,
                    unit=each.unit,
                    squared=each.squared,
                    meaning=(getdoc(type(each)) or "").partition("\n")[0],
                    listed=each.name in head.presentation.listed_metrics,
                )
                for each in head.metrics
            ],
            status=status,
            reason=reason and printable(reason),
        )

    def _hashes(self) -> dict[str, str]:
        if not self.target:
            return {}
        hashes = {"data": self.target.data, "weights": self.target.model.weights}
        if self.target.source:
            hashes["source_weights"] = self.target.source.weights
        if self.given:
            hashes["attacked_clouds"] = digest_arrays(self.given.values())
        return hashes


def cells_for(
    heading: Heading, attack: AttackChoice, target: Target, seed: int, adaptive: bool, given: Given | None
) -> Iterator[Cell]:
    """The attack before the defense and, if there is one and `adaptive` is set, through it."""
    if taken := next((metric.name for metric in heading.metrics if metric.name in OWN_COLUMNS), None):
        raise InputError(f"a metric cannot be named {taken}: the referee has a column of that name")
    target.aims(attack.plugin, seed)  # refuses an unknown class before any work starts
    can_adapt = target.defended and not target.source and given is None
    for through in (False, True) if adaptive and can_adapt else (False,):
        cell = Cell(heading, attack, seed, through, target, given=given)
        yield replace(cell, skipped=_obstacle(cell, target))


def _obstacle(cell: Cell, target: Target) -> str | None:
    attack, source, mode = cell.attack, cell.heading.source or cell.heading.model, cell.attack.threat.mode
    for part, model in (cell.heading.model, target.model), (source, cell.source):
        if mode in model.traits.refused_modes:
            return f"{attack.short} cannot {mode} points: {part.short} {model.traits.refused_modes[mode]}"
    needs = attack.plugin.needs | ({"critical_points"} if cell.shows_overlap else set())
    lacking = ", ".join(sorted(needs - cell.source.classifier.stand_in().capabilities))
    return f"{attack.short} needs {lacking}, which {source.short} lacks" if lacking else None
