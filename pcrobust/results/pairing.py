"""Which rows of two runs measure the same thing, and their verdicts cloud by cloud."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcrobust.errors import InputError
from pcrobust.judging.referee import right_when_clean, stays_right
from pcrobust.results.baseline import classes_of, telling_params
from pcrobust.results.results import Results
from pcrobust.results.row import Row
from pcrobust.results.seeds import Repeats, repeats

FIGURES = {"clean_accuracy": right_when_clean, "robust_accuracy": stays_right}
# Another path or other weights change these labels, so they need not match where each run has only one.
_RENAMEABLE = ("dataset", "model")


class Uncompared(NamedTuple):
    row: str
    reason: str


@dataclass(frozen=True)
class Side:
    """One run's form of a cell."""

    results: Results
    rows: Repeats

    @property
    def name(self) -> str:
        return self.rows[0].id.replace(f"/seed={self.rows[0].seed}", "")

    @property
    def attacks(self) -> list[Row]:
        """The row itself, or those that a worst case is made from."""
        row = self.rows[0]
        return list(map(self.results.finished, row.rows)) if row.rows else [row]

    def column(self, name: str, ids: Sequence[str]) -> np.ndarray:
        """A column of the records, or one of `FIGURES` as the share of seeds under which it holds."""
        records = [self.results.records_of(row) for row in self.rows]
        places = {cloud: place for place, cloud in enumerate(records[0]["id"])}
        values = np.mean(list(map(FIGURES[name], records)), 0) if name in FIGURES else records[0][name]
        return values[[places[cloud] for cloud in ids]]


def matched(first: Results, second: Results) -> tuple[list[tuple[Side, Side]], list[Uncompared]]:
    """The cells that both runs have, and the others."""
    runs = [
        [Side(run, rows) for rows in repeats(run.typed_rows + run.worst_case_rows)] for run in (first, second)
    ]
    lone = all(len({side.rows[0].experiment for side in run}) == 1 for run in runs)
    rivals: dict[tuple[str, str], list[set[str]]] = {}
    for number, run in enumerate(runs):
        for row in (side.rows[0] for side in run):
            for part in _RENAMEABLE:
                found = rivals.setdefault(("" if lone else row.experiment, part), [set(), set()])
                found[number].add(row.labels[part])

    def key(side: Side) -> tuple[tuple[str, str], ...]:
        row = side.rows[0]
        experiment = "" if lone else row.experiment
        parts = {"experiment": experiment} | {
            part: row.labels[part] for part in (*_RENAMEABLE, "attack", "defense")
        }
        parts |= {part: "" for part in _RENAMEABLE if max(map(len, rivals[experiment, part])) == 1}
        return (*parts.items(), ("threat", row.threat.label))

    ours, theirs = ({key(side): side for side in run} for run in runs)
    single = []
    for own, other, letters in (ours, theirs, "AB"), (theirs, ours, "BA"):
        spare = [each for each in other if each not in own]
        for each, side in own.items():
            if each not in other:
                reason = f"only {letters[0]} has it{_near_miss(each, spare, letters[1])}"
                single.append(Uncompared(side.name, reason))
    return [(side, theirs[each]) for each, side in ours.items() if each in theirs], single


def _near_miss(
    key: tuple[tuple[str, str], ...], spare: Sequence[tuple[tuple[str, str], ...]], run: str
) -> str:
    for other in spare:
        differing = [(part, a, b) for (part, a), (_, b) in zip(key, other, strict=True) if a != b]
        if len(differing) == 1:
            part, ours, theirs = differing[0]
            return f": its {part} is {ours}, where {run} has {theirs}"
    return ""


def shared_clouds(a: Side, b: Side) -> list[str]:
    """The ids of the clouds that can be paired. Raises InputError, with the reason, if none can."""
    for letter, side in ("A", a), ("B", b):
        if row := next((row for row in side.rows if not row.ok), None):
            raise InputError(
                f"it {'failed' if row.status == 'failed' else 'did not run'} in {letter}: {row.reason}"
            )
    _check_same_attacks(a.attacks, b.attacks)
    first, second = a.attacks[0], b.attacks[0]
    known = set(b.results.records(second.id)["id"])
    ids = [name for name in a.results.records(first.id)["id"] if name in known]
    if not ids:
        raise InputError(
            "the runs have no cloud in common; use the same dataset and the same `seed` in the suite"
        )
    if first.clean_files != second.clean_files:  # these are named by a hash of their clouds
        before, after = a.results.clean(first.id), b.results.clean(second.id)
        if other := next((name for name in ids if not np.array_equal(before[name], after[name])), None):
            raise InputError(f"cloud {other} has other points in B; use the same data and dataset settings")
    by_name = bool(first.class_names and second.class_names)
    then, now = (
        classes_of(side.column("label", ids), row.class_names if by_name else None)
        for row, side in ((first, a), (second, b))
    )
    if then != now:
        raise InputError("the same clouds have other labels in B")
    return ids


def _check_same_attacks(first: Sequence[Row], second: Sequence[Row]) -> None:
    """A weaker attack would pass for a stronger model."""
    before, after = (
        {(row.labels["attack"], row.adaptive): _settings(row, others) for row in rows}
        for rows, others in ((first, second), (second, first))
    )
    if before.keys() != after.keys():
        raise InputError("it is the worst case of other attacks in B")
    for key, settings in before.items():
        for name in settings | after[key]:
            if settings.get(name) != after[key].get(name):
                raise InputError(
                    f"the attack's {name} is {settings.get(name)} in A and {after[key].get(name)} in B"
                )


def _settings(row: Row, others: Sequence[Row]) -> dict[str, Any]:
    # Each run has its own stored clouds, wherever their file lies.
    return {"name": row.attack, "version": row.attack_version} | (
        {} if row.replayed else telling_params(row, others)
    )
