"""Turns a suite into cells. All input is loaded and checked here, before any long work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from pcrobust.datasets import load_dataset
from pcrobust.errors import DatasetNotInstalled, InputError, PcrobustError
from pcrobust.hashing import digest
from pcrobust.judging.requirements import Requirements
from pcrobust.nn.classifier import Classifier
from pcrobust.nn.wrap import wrap
from pcrobust.plugins.contracts import Dataset, Model
from pcrobust.randomness import seeded
from pcrobust.running.cells import Cell, Heading, cells_for
from pcrobust.running.store import Store
from pcrobust.running.subjects import Setting, Subjects
from pcrobust.samples import Samples
from pcrobust.suites.suite import Choice, Experiment, Suite


@dataclass(frozen=True)
class Plan:
    cells: Sequence[Cell]
    requirements: dict[str, Requirements]  # by experiment

    def missing(self, store: Store) -> list[int]:
        """Per cell, the clouds left to attack. Work that cells share counts for the first of them."""
        counted: set[str] = set()
        counts = []
        for cell in self.cells:
            shards = cell.setting.shards if cell.setting and not cell.skipped else ()
            sizes = {cell.generated_name(shard): len(shard) for shard in shards}
            counts.append(
                sum(size for name, size in sizes.items() if name not in counted and not store.has(name))
            )
            counted |= sizes.keys()
        return counts


class Planner:
    """Loads each model and dataset once, however many experiments use it."""

    def __init__(
        self, suite: Suite, subjects: Subjects, data_root: Path, limit: int | None, install: bool
    ) -> None:
        self._suite, self._subjects, self._data_root = suite, subjects, data_root
        self._limit, self._install = limit, install
        self._models: dict[str, Classifier] = {}
        self._datasets: dict[str, Samples | DatasetNotInstalled] = {}

    def plan(self) -> Plan:
        experiments = self._suite.experiments
        # Models first: a bad weights file should not wait for a download.
        for experiment in experiments:
            for model in experiment.models:
                self._model(model)
        cells = [cell for experiment in experiments for cell in self._cells(experiment)]
        return Plan(cells, {experiment.name: experiment.require for experiment in experiments})

    def _cells(self, experiment: Experiment) -> Iterator[Cell]:
        seed = self._suite.seed
        for dataset, model, defense in product(experiment.datasets, experiment.models, experiment.defenses):
            limit = self._limit or dataset.plugin.limit
            heading = Heading(
                experiment.name,
                *(dataset.plugin.name, dataset.label, dataset.plugin.params | {"limit": limit}),
                *(model.plugin.name, model.label, model.plugin.params),
                defense,
            )
            samples = self._samples(dataset)
            if isinstance(samples, DatasetNotInstalled):
                yield from (
                    Cell(heading, attack, seed, False, None, str(samples)) for attack in experiment.attacks
                )
                continue
            with _blamed_on(f"model {model.label} with defense {defense.label} on dataset {dataset.label}"):
                setting = self._subjects.setting(
                    samples.select(range(len(samples))[:limit]),
                    self._model(model),
                    model.plugin.identity,
                    defense.plugin,
                )
            _check_requirements(experiment, setting)
            for attack in experiment.attacks:
                yield from cells_for(heading, attack, setting, seed, experiment.adaptive)

    def _model(self, model: Choice[Model]) -> Classifier:
        key = digest(model.plugin.name, model.plugin.params)
        if key not in self._models:
            with _blamed_on(f"model {model.plugin.name}"), seeded(0, self._subjects.device):
                self._models[key] = wrap(model.plugin.load())
        return self._models[key]

    def _samples(self, dataset: Choice[Dataset]) -> Samples | DatasetNotInstalled:
        key = digest(dataset.plugin.name, dataset.plugin.params | {"limit": None})
        if key not in self._datasets:
            try:
                samples = load_dataset(dataset.plugin, self._data_root, self._install)
                self._datasets[key] = samples.sample(self._suite.seed, None)
            except DatasetNotInstalled as absence:
                self._datasets[key] = absence
        return self._datasets[key]


def _check_requirements(experiment: Experiment, setting: Setting) -> None:
    require = experiment.require
    if setting.defended and not experiment.adaptive and (require.robust_accuracy or require.median_points):
        raise InputError(
            f"experiment {experiment.name}: an attack that ignores the defense cannot show robustness; "
            "remove `adaptive: false`, or the requirement"
        )


@contextmanager
def _blamed_on(culprit: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = error if isinstance(error, PcrobustError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{culprit}: {reason}") from error
