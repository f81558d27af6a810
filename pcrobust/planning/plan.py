"""Turns a suite into cells. All input is loaded and checked here, before any long work."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from pcrobust.errors import InputError
from pcrobust.planning.cells import Cell, Heading, Part, cells_for
from pcrobust.planning.subjects import Setting, Subjects
from pcrobust.planning.supplies import Supplies, Unavailable, blamed_on
from pcrobust.plugins.contracts import Dataset, Defense
from pcrobust.results.requirements import Requirements
from pcrobust.results.store import Store
from pcrobust.suites.choices import AttackChoice, Choice, ModelChoice
from pcrobust.suites.suite import Experiment, Suite
from pcrobust.support.hashing import digest
from pcrobust.training.job import TrainingJob


@dataclass(frozen=True)
class Plan:
    cells: Sequence[Cell]

    @property
    def trainings(self) -> list[TrainingJob]:
        """The networks that have to be trained first."""
        return list(dict.fromkeys(cell.awaits for cell in self.cells if cell.awaits))

    def missing(self, store: Store) -> list[int]:
        """Per cell, the clouds left to attack. Work that cells share counts for the first of them."""
        counted: set[str] = set()
        counts = []
        for cell in self.cells:
            sizes = _work(cell)
            counts.append(
                sum(size for name, size in sizes.items() if name not in counted and not store.has(name))
            )
            counted |= sizes.keys()
        return counts


def _work(cell: Cell) -> dict[str, int]:
    """The clouds to attack, by the name of their entry or, if the model is not trained yet, by a stand-in."""
    if cell.awaits:
        attack, data = cell.attack, cell.heading.dataset.params
        name = digest(cell.awaits.card, data, attack.plugin.identity, attack.threat.model_dump())
        return {name: len(cell.awaits.test.ids[: data["limit"]])}
    shards = cell.setting.shards if cell.setting and not cell.skipped else ()
    return {cell.generated_name(shard): len(shard) for shard in shards}


class Planner:
    def __init__(self, suite: Suite, subjects: Subjects, supplies: Supplies, limit: int | None) -> None:
        self._suite, self._subjects, self._supplies, self._limit = suite, subjects, supplies, limit

    def plan(self) -> Plan:
        experiments = self._suite.experiments
        # Models first: a bad weights file should not wait for a download.
        for experiment in experiments:
            for pairing in experiment.models:
                self._supplies.check(pairing.judge.plugin)
        cells = [cell for experiment in experiments for cell in self._cells(experiment)]
        name, count = Counter(cell.id for cell in cells).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} cells have the id {name}; change a label")
        return Plan(cells)

    def _cells(self, experiment: Experiment) -> Iterator[Cell]:
        seed = self._suite.seed
        for dataset, pairing, defense in product(experiment.datasets, experiment.models, experiment.defenses):
            limit = self._limit or dataset.plugin.limit
            judge, source = pairing.judge, pairing.source
            heading = Heading(
                experiment.name,
                Part(dataset.plugin.name, dataset.label, dataset.plugin.params | {"limit": limit}),
                Part(judge.plugin.name, pairing.label, judge.params),
                defense,
                Part(source.plugin.name, source.label, source.params) if source else None,
                experiment.presentation,
            )
            try:
                setting = self._setting(dataset, limit, judge, defense)
                if source:
                    attacked = self._setting(dataset, limit, source, defense)
                    with blamed_on(f"transfer from {pairing.label}"):
                        setting = setting.attacked_through(attacked)
            except Unavailable as lack:
                for attack in experiment.attacks:
                    yield Cell(heading, attack, seed, False, None, str(lack), lack.training)
                continue
            with blamed_on(f"experiment {experiment.name}"):
                refuse_misleading(experiment.require, experiment.attacks, setting, experiment.adaptive)
            for attack in experiment.attacks:
                with blamed_on(f"attack {attack.label} on model {pairing.label}"):
                    cells = list(cells_for(heading, attack, setting, seed, experiment.adaptive))
                yield from cells

    def _setting(
        self, dataset: Choice[Dataset], limit: int | None, model: ModelChoice, defense: Choice[Defense]
    ) -> Setting:
        samples = self._supplies.samples(dataset.plugin)
        classifier = self._supplies.classifier(model, dataset.plugin)
        with blamed_on(f"model {model.label} with defense {defense.label} on dataset {dataset.label}"):
            chosen = samples.select(range(len(samples))[:limit])
            return self._subjects.setting(chosen, classifier, model.plugin.identity, defense.plugin)


def refuse_misleading(
    require: Requirements, attacks: Sequence[AttackChoice], setting: Setting, adaptive: bool
) -> None:
    """Refuse requirements that these attacks could meet without the model being robust."""
    if not require.needs_attacks:
        return
    if setting.defended and not adaptive:
        raise InputError(
            "an attack that ignores the defense cannot show robustness; "
            "remove `adaptive: false`, or the requirement"
        )
    names, classes = setting.model.classifier.class_names, setting.model.classes
    untargeted = {a.threat for a in attacks if a.plugin.target_class(names, classes) is None}
    if any(attack.threat not in untargeted for attack in attacks):
        raise InputError(
            "an attack that aims for one class cannot show robustness; "
            "add one without a target under the same threat, or remove the requirement"
        )
