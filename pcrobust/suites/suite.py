"""A validated suite: every name resolved to a configured plugin."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from pcrobust.errors import InputError, unknown
from pcrobust.plugins.contracts import Dataset, Defense, Metric
from pcrobust.plugins.registry import Registry
from pcrobust.suites.choices import (
    NO_ATTACK,
    AttackChoice,
    Choice,
    ModelChoice,
    choose,
    choose_defense,
    choose_metrics,
    choose_model,
    swept_attack,
    told_apart,
)
from pcrobust.suites.published import CellLabels, match_published
from pcrobust.suites.reader import MAX_CHARACTERS, parse_yaml
from pcrobust.suites.requirements import Requirements
from pcrobust.suites.schema import ExperimentEntry, MatrixFigure, Shown, SuiteFile
from pcrobust.suites.sweep import NUMERIC_KEYS
from pcrobust.support.files import read_text

# A wheel holds the suites inside the package; a checkout holds them beside it.
_SHIPPED = (Path(__file__).parent / "shipped", Path(__file__).parents[2] / "suites")


@dataclass(frozen=True)
class Pairing:
    """The model that judges and, in a transfer, the other one that is attacked."""

    judge: ModelChoice
    source: ModelChoice | None = None

    @property
    def label(self) -> str:
        return f"{self.source.label} to {self.judge.label}" if self.source else self.judge.label

    @property
    def short(self) -> str:
        return f"{self.source.short} to {self.judge.short}" if self.source else self.judge.short


@dataclass(frozen=True)
class Presentation:
    title: str | None = None
    show: Shown = "attacks"
    published: Mapping[CellLabels, dict[str, Any]] = field(default_factory=dict)
    listed_metrics: Sequence[str] = ()
    figure: MatrixFigure | None = None


@dataclass(frozen=True)
class Experiment:
    name: str
    datasets: Sequence[Choice[Dataset]]
    models: Sequence[Pairing]
    attacks: Sequence[AttackChoice]
    defenses: Sequence[Choice[Defense]]
    metrics: Sequence[Metric]
    adaptive: bool
    require: Requirements
    presentation: Presentation
    seeds: Sequence[int] = ()  # of a sweep

    @property
    def sweeps_a_number(self) -> bool:
        return any(key in NUMERIC_KEYS for key in self.attacks[0].swept)


@dataclass(frozen=True)
class Suite:
    seed: int
    experiments: Sequence[Experiment]
    training: dict[str, Any]  # changes to the recipe of any network that has to be trained
    text: str = field(compare=False)  # of its file
    attack_seed: int  # where it is not swept. `seed` alone picks the sample of clouds.

    def reseeded(self, seed: int | None) -> Self:
        """With this one seed for all attacks, if it is given."""
        if seed is None:
            return self
        return replace(self, attack_seed=seed, experiments=[replace(e, seeds=()) for e in self.experiments])

    def only(self, names: Sequence[str]) -> Self:
        """The named experiments, or all if none is named."""
        known = [experiment.name for experiment in self.experiments]
        for name in names:
            if name not in known:
                successor = name.replace("v1-", "v2-")
                hint = f" Its attack has a new version: use {successor}, and make baselines again." * (
                    successor in known
                )
                raise InputError(unknown("experiment", name, known) + hint)
        return replace(self, experiments=[e for e in self.experiments if e.name in (names or known)])


def find_suite(name: Path | str) -> Path:
    """A suite's file, from its path or from the name of one that ships with pcrobust."""
    folder = next(folder for folder in _SHIPPED if folder.is_dir())
    shipped = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if str(name) in shipped:
        return shipped[str(name)]
    raise InputError(f"there is no suite file {name}; the built-in suites are {', '.join(shipped)}")


def load_suite(
    path: Path, registry: Registry, models: Sequence[Any] = (), datasets: Sequence[Any] = ()
) -> Suite:
    """`models` and `datasets` replace those of every experiment. Their paths start at the current folder."""
    if path.stat().st_size > 4 * MAX_CHARACTERS:
        raise InputError(f"{path} is too large for a suite: the limit is {MAX_CHARACTERS:,} characters")
    text = read_text(path)
    written = SuiteFile.parse(parse_yaml(text, path), str(path), path.parent)
    for file in written.plugins:
        registry.add(path.parent / file.expanduser())
    experiments = []
    for entry in written.experiments:
        try:
            experiments.append(_resolve(entry, registry, path.parent, models, datasets))
        except InputError as error:
            raise InputError(f"{path}: experiment {entry.name}: {error}") from None
    return Suite(
        written.seed, experiments, written.training.model_dump(exclude_unset=True), text, written.seed
    )


def _resolve(
    entry: ExperimentEntry,
    registry: Registry,
    folder: Path,
    own_models: Sequence[Any],
    own_datasets: Sequence[Any],
) -> Experiment:
    datasets = [choose(Dataset, item, registry) for item in own_datasets]
    datasets = told_apart(datasets or [choose(Dataset, item, registry, folder) for item in entry.datasets])
    models = [choose_model(item, registry) for item in own_models]
    models = told_apart(models or [choose_model(item, registry, folder) for item in entry.models])
    targets = told_apart([choose_model(item, registry, folder) for item in entry.transfer_to])
    pairings = [Pairing(model) for model in models]
    pairings += [
        Pairing(to, model)
        for model, to in product(models, targets)
        if (to.plugin.name, to.params) != (model.plugin.name, model.params)
    ]
    steps = [
        told_apart([swept_attack(item, entry.threat, swept, registry, folder) for item in entry.attacks])
        or [NO_ATTACK]
        for swept in entry.sweep.threats()
    ]
    attacks = [attack for each in zip(*steps, strict=True) for attack in each]
    defenses = told_apart([choose_defense(item, registry, folder) for item in entry.defenses])
    for choices in datasets, pairings, steps[0], defenses:
        label, count = Counter(choice.label for choice in choices).most_common(1)[0]
        if count > 1:
            raise InputError(f"{label} is listed {count} times")
    for attack in attacks:
        entry.require.check_threat(attack.threat)
    cells = [
        (a.label, b.label, c.label, d.label) for a, b, c, d in product(datasets, pairings, attacks, defenses)
    ]
    metrics = choose_metrics(entry.metrics, registry, folder)
    published = match_published([] if own_models or own_datasets else entry.published, cells)
    listed = [metric.name for metric in metrics[len(metrics) - len(entry.metrics) :]]
    show: Shown = entry.show if entry.attacks else "clean"
    presentation = Presentation(entry.title, show, published, listed, entry.figure)
    return Experiment(
        entry.name,
        datasets,
        pairings,
        attacks,
        defenses,
        metrics,
        entry.adaptive and bool(entry.attacks),
        entry.require,
        presentation,
        entry.sweep.seed,
    )
