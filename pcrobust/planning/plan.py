"""Turns a suite into cells. All input is loaded and checked here, before any long work."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.models.checks import same_logits
from pcrobust.planning.cells import Cell, Heading, Part, cells_for
from pcrobust.planning.misleading import refuse_misleading
from pcrobust.planning.replays import Given, given_clouds
from pcrobust.planning.supplies import Supplies, Unavailable, blamed_on
from pcrobust.planning.targets import Target, Targets
from pcrobust.plugins.contracts import Dataset, Defense
from pcrobust.results.store import Store
from pcrobust.suites.choices import AttackChoice, Choice, ModelChoice
from pcrobust.suites.suite import Experiment, Suite
from pcrobust.support.hashing import digest
from pcrobust.training.job import TrainingJob
from pcrobust.training.provenance import MOST_SHARED, count_trained_on, trained_on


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
                sum(
                    size
                    for key, size in sizes.items()
                    if key not in counted and not _is_stored(cell, key, store)
                )
            )
            counted |= sizes.keys()
        return counts


def _work(cell: Cell) -> dict[str, int]:
    """The clouds to attack, by the key of their entry or, if the model is not trained yet, by a stand-in."""
    if cell.awaits and cell.attacks:
        data = cell.heading.dataset.params
        return {
            digest(cell.awaits.card, data, cell.attack.identity, cell.seed): len(
                cell.awaits.test.ids[: data["limit"]]
            )
        }
    shards = cell.target.shards if cell.target and cell.attacks and not cell.skipped else ()
    return {cell.attack_key(shard): len(shard) for shard in shards}


def _is_stored(cell: Cell, key: str, store: Store) -> bool:
    """As far as can be told without running the model on the shard."""
    revisions = store.revisions("generate", key, arrays=False)
    return any(
        entry and same_logits(entry.notes["reactions"], cell.source.traits.reactions)
        for _, entry in revisions
    )


class Planner:
    def __init__(self, suite: Suite, targets: Targets, supplies: Supplies, limit: int | None) -> None:
        self._suite, self._targets, self._supplies, self._limit = suite, targets, supplies, limit
        self._given: dict[tuple[str, str], Given | None] = {}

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
        seeds = experiment.seeds or [self._suite.attack_seed]
        for dataset, pairing, defense in product(experiment.datasets, experiment.models, experiment.defenses):
            limit = self._limit or dataset.plugin.limit
            judge, source = pairing.judge, pairing.source
            heading = Heading(
                experiment.name,
                Part(
                    dataset.plugin.name,
                    dataset.label,
                    dataset.short,
                    dataset.plugin.params | {"limit": limit},
                ),
                Part(judge.plugin.name, pairing.label, pairing.short, judge.params),
                defense,
                experiment.metrics,
                Part(source.plugin.name, source.label, source.short, source.params) if source else None,
                experiment.presentation,
                bool(experiment.seeds),
                judge.label,
                dataset.plugin,
            )
            try:
                samples, findings = self._unseen_clouds(dataset, limit, judge)
                target = replace(self._target(samples, dataset, judge, defense), findings=findings)
                if source:
                    attacked = self._target(samples, dataset, source, defense)
                    with blamed_on(f"transfer from {pairing.short}"):
                        target = target.attacked_through(attacked)
            except Unavailable as lack:
                for attack, seed in product(experiment.attacks, seeds):
                    yield Cell(heading, attack, seed, False, None, str(lack), lack.training)
                continue
            with blamed_on(f"experiment {experiment.name}"):
                refuse_misleading(experiment.require, experiment.attacks, target, experiment.adaptive)
            for attack in experiment.attacks:
                with blamed_on(f"attack {attack.short} on model {pairing.short}"):
                    given = self._given_clouds(attack, dataset, samples)
                    cells = [
                        cell
                        for seed in seeds
                        for cell in cells_for(heading, attack, target, seed, experiment.adaptive, given)
                    ]
                yield from cells

    def _given_clouds(self, attack: AttackChoice, dataset: Choice[Dataset], samples: Samples) -> Given | None:
        """Read once for all the models and defenses that judge them."""
        key = attack.identity, samples.digest
        if key not in self._given:
            self._given[key] = given_clouds(attack, self._supplies.in_own_order(dataset.plugin), samples)
        return self._given[key]

    def _unseen_clouds(
        self, dataset: Choice[Dataset], limit: int | None, model: ModelChoice
    ) -> tuple[Samples, Counter[str]]:
        samples = self._supplies.samples(dataset.plugin)
        findings = Counter(training_clouds=int(dataset.plugin.split == "train"))
        if dataset.plugin.split == "test":
            card = self._supplies.classifier(model, dataset.plugin).card
            if (seen := count_trained_on(card, dataset.plugin.name, samples)) > MOST_SHARED * len(samples):
                raise InputError(
                    f"model {model.short} was trained on {seen} of the {len(samples)} test clouds of "
                    f"{dataset.short}; give the dataset the holdout or the test files that training had"
                )
            findings["left_out"] = seen
            samples = samples.select(np.flatnonzero(~trained_on(card, samples))) if seen else samples
        return samples.select(range(len(samples))[:limit]), findings

    def _target(
        self, samples: Samples, dataset: Choice[Dataset], model: ModelChoice, defense: Choice[Defense]
    ) -> Target:
        classifier = self._supplies.classifier(model, dataset.plugin)
        with blamed_on(f"model {model.short} with defense {defense.short} on dataset {dataset.short}"):
            return self._targets.target(samples, classifier, model.plugin.identity, defense.plugin)
