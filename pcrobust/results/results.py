"""results.json: writing it without losing earlier results, and reading it back."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from pcrobust.errors import InputError, unknown
from pcrobust.judging.referee import Records, joined, worst_case
from pcrobust.results.figures import EMPTY_ROW
from pcrobust.results.groups import Group, Row, grouped, threat_of, worst_case_row
from pcrobust.results.store import Entry, read_entry
from pcrobust.support.files import read_text, replacing
from pcrobust.support.hashing import digest

RESULTS_FORMAT = 1
RESULTS_NAME = "results.json"
INCOMPLETE_NAME = "results.incomplete.json"


@dataclass(frozen=True)
class Results:
    path: Path
    rows: list[dict[str, Any]]
    requirements: list[dict[str, Any]]

    @property
    def exit_status(self) -> int:
        if any(row["status"] != "ok" for row in self.rows):
            return 3
        return 0 if all(check["passed"] for check in self.requirements) else 1

    def records(self, row_id: str) -> Records:
        """The row's per-cloud records: one array per column."""
        return joined([entry.arrays for entry in self._entries(row_id, "record_files")])

    @cached_property
    def groups(self) -> dict[Group, list[Row]]:
        return grouped(self.rows)

    def worst_records(self, group: Group) -> Records | None:
        """Each cloud at its worst over the group's rows. None unless all of them ran."""
        rows = self.groups[group]
        complete = all(row["status"] == "ok" for row in rows)
        return worst_case([self.records(row["id"]) for row in rows]) if complete else None

    def worst_cases(self) -> list[Row]:
        """A row for each bounded threat that several attacks share: each cloud counts at its worst."""
        return self._worst_cases

    @cached_property
    def _worst_cases(self) -> list[Row]:
        return [
            worst_case_row(group, rows, [self.records(row["id"]) for row in rows])
            for group, rows in self.groups.items()
            if len(rows) > 1
            and not threat_of(rows[0]).unbounded
            and all(row["status"] == "ok" for row in rows)
        ]

    def adversarial(self, row_id: str) -> dict[str, np.ndarray]:
        """The row's adversarial clouds, by cloud id."""
        return self._clouds(row_id, "cloud_files")

    def clean(self, row_id: str) -> dict[str, np.ndarray]:
        """The clouds that the row started from, by id."""
        return self._clouds(row_id, "clean_files")

    def pairs(self, row_id: str, cloud_ids: Collection[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """The id, the clean and the adversarial form of each of these attacked clouds, a shard at a time."""
        left, changed = set(cloud_ids), dict[str, np.ndarray]()
        generated, cleans = (self._entries(row_id, files) for files in ("cloud_files", "clean_files"))
        while left:
            for name, clean in next(cleans).clouds().items():
                if name in left:
                    while name not in changed:
                        changed |= {
                            key: cloud for key, cloud in next(generated).clouds().items() if key in left
                        }
                    left.remove(name)
                    yield name, clean, changed.pop(name)

    def _clouds(self, row_id: str, files: str) -> dict[str, np.ndarray]:
        return {
            name: cloud for entry in self._entries(row_id, files) for name, cloud in entry.clouds().items()
        }

    def _entries(self, row_id: str, files: str) -> Iterator[Entry]:
        return map(self._read, self.finished(row_id)[files])

    def finished(self, row_id: str) -> Row:
        rows = {row["id"]: row for row in self.rows if row["status"] == "ok"}
        if row_id not in rows:
            raise InputError(unknown("finished row", row_id, rows))
        return rows[row_id]

    def _read(self, name: str) -> Entry:
        try:
            return read_entry(self.path.parent / name)
        except OSError as error:
            raise InputError(f"a stored file is missing or damaged; run the suite again: {error}") from None


def load_results(path: Path | str) -> Results:
    """Read a run's output folder, or one results file in it."""
    file = Path(path, RESULTS_NAME) if Path(path).is_dir() else Path(path)
    try:
        stored = json.loads(read_text(file))
        if stored["format"] != RESULTS_FORMAT:
            raise InputError(f"{file} has results format {stored['format']}; upgrade pcrobust to read it")
        if not all({"id", "experiment", "status", "labels"} <= row.keys() for row in stored["rows"]):
            raise KeyError("rows")
        # Format 1 may gain fields.
        rows = [
            row | {name: value for name, value in EMPTY_ROW.items() if name not in row}
            for row in stored["rows"]
        ]
        return Results(file, rows, stored["requirements"])
    except json.JSONDecodeError, KeyError, TypeError, AttributeError:
        raise InputError(f"{file} is damaged, or was not written by pcrobust") from None


def earlier_results(folder: Path) -> Results:
    path = folder / RESULTS_NAME
    return load_results(path) if path.exists() else Results(path, [], [])


def save_results(new: Results, untouched: Sequence[str]) -> Results:
    """Write `new`, with the earlier rows of the `untouched` experiments. Returns it with its final path."""
    folder = new.path.parent
    earlier = earlier_results(folder)
    rows = [row for row in earlier.rows if row["experiment"] in untouched] + new.rows
    checks = [check for check in earlier.requirements if check["experiment"] in untouched] + new.requirements
    lost = {row["id"] for row in earlier.rows if row["status"] == "ok" and row not in rows}
    failed = any(
        row["status"] == "failed" or (row["status"] == "skipped" and row["id"] in lost) for row in new.rows
    )
    if lost and failed:
        _write(folder / INCOMPLETE_NAME, new.rows, new.requirements)
        return Results(folder / INCOMPLETE_NAME, new.rows, new.requirements)
    if lost:
        _write(
            folder / f"results.earlier-{digest(earlier.rows)[:8]}.json", earlier.rows, earlier.requirements
        )
    _write(new.path, rows, checks)
    (folder / INCOMPLETE_NAME).unlink(missing_ok=True)
    return new


def _write(path: Path, rows: list[dict[str, Any]], requirements: list[dict[str, Any]]) -> None:
    content = {
        "format": RESULTS_FORMAT,
        "pcrobust": version("pcrobust"),
        "rows": rows,
        "requirements": requirements,
    }
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")
