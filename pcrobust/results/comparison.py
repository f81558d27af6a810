"""Two runs, paired by cloud: what changed from A to B, and whether by more than chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pcrobust.errors import InputError
from pcrobust.judging.intervals import paired_interval, sign_test
from pcrobust.results.pairing import FIGURES, Side, Uncompared, matched, shared_clouds
from pcrobust.results.results import Results, load_results

FALSE_ALARMS = 0.05  # the chance of reporting any change where there is none


@dataclass(frozen=True)
class Change:
    """In one figure of one row, over all its clouds or over those of one class."""

    row: str  # its id in B
    figure: str
    class_name: str | None
    clouds: int
    before: float
    after: float
    interval: tuple[float, float]  # of after - before
    lost: list[str]  # the ids of the clouds that do worse in B
    gained: list[str]
    p_value: float
    verdict: Literal["worse", "better"] | None = None  # None: within chance


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]  # each row's figures, and those of each class in which a cloud changed
    uncompared: list[Uncompared]
    notes: list[str]

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.verdict == "worse"]


def compare(first: Results | Path | str, second: Results | Path | str) -> Comparison:
    """Each is a run's results, or its output folder."""
    runs = [run if isinstance(run, Results) else load_results(run) for run in (first, second)]
    pairs, uncompared = matched(*runs)
    changes, notes = list[Change](), list[str]()
    for a, b in pairs:
        try:
            ids = shared_clouds(a, b)
        except InputError as reason:
            uncompared.append(Uncompared(b.name, str(reason)))
        else:
            changes += _changes(a, b, ids)
            notes += _notes(a, b, len(ids))
    return Comparison(_judged(changes), uncompared, notes)


def _changes(a: Side, b: Side, ids: list[str]) -> Iterator[Change]:
    names, labels = np.array(ids, object), b.column("label", ids)
    for figure in FIGURES if "robust_accuracy" in b.rows[0].figures else ["clean_accuracy"]:
        before, after = a.column(figure, ids), b.column(figure, ids)
        changed = np.unique(labels[before != after])
        parts = [(b.rows[0].class_name(label), labels == label) for label in changed]
        for class_name, chosen in [(None, np.ones(len(ids), bool)), *parts]:
            # With seeds, a cloud that changes under some of them counts as that share of a cloud.
            shift = (after - before)[chosen]
            gained, lost = float(shift[shift > 0].sum()), float(-shift[shift < 0].sum())
            yield Change(
                b.name,
                figure,
                class_name,
                len(shift),
                float(before[chosen].mean()),
                float(after[chosen].mean()),
                paired_interval(gained, lost, len(shift)),
                names[chosen][shift < 0].tolist(),
                names[chosen][shift > 0].tolist(),
                sign_test(gained, lost),
            )


def _judged(changes: Sequence[Change]) -> list[Change]:
    """Among many rows and classes some differ by chance, so Benjamini and Hochberg's correction applies."""
    from scipy.stats import false_discovery_control  # takes a while to load

    judged = list(changes)
    # A test on so few changed clouds that it could never succeed need not be corrected for.
    tests = [
        n for n, each in enumerate(changes) if sign_test(0, len(each.lost + each.gained)) <= FALSE_ALARMS
    ]
    corrected = false_discovery_control([changes[n].p_value for n in tests]) if tests else []
    for n, p_value in zip(tests, corrected, strict=True):
        if p_value <= FALSE_ALARMS:
            judged[n] = replace(
                changes[n], verdict="worse" if changes[n].after < changes[n].before else "better"
            )
    return judged


def _notes(a: Side, b: Side, shared: int) -> Iterator[str]:
    if shared < max(a.rows[0].clouds or 0, b.rows[0].clouds or 0):
        yield f"{b.name}: A has {a.rows[0].clouds} clouds and B has {b.rows[0].clouds}; {shared} are in both"
    for letter, side in ("A", a), ("B", b):
        if doubts := [doubt for row in side.rows if not row.rows for doubt in row.doubts]:
            yield f"{b.name}: in {letter}, {doubts[0]}"
        if side.rows[0].experiment in side.results.carried:
            yield f"{b.name}: in {letter}, it is left over from an earlier run"
