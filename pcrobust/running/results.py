"""results.json: writing it without losing earlier results, and reading it back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from pcrobust.errors import InputError, unknown
from pcrobust.files import read_text, replacing
from pcrobust.hashing import digest
from pcrobust.judging.referee import Records, joined, worst_case
from pcrobust.judging.summary import summarise
from pcrobust.running.store import Entry, read_entry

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

    def worst_cases(self) -> list[dict[str, Any]]:
        """A row for each bounded threat that several attacks share: each cloud counts at its worst."""
        groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        for row in self.rows:
            labels, threat = row["labels"], row["threat"]
            if not row["transfer"] and (threat["points"] or threat["radius"]):
                defense = labels["defense"].removesuffix(", adaptive").removesuffix(", oblivious")
                subject = row["experiment"], labels["dataset"], labels["model"], defense, labels["threat"]
                groups.setdefault(subject, []).append(row)
        return [
            self._worst_case(rows, defense=subject[3])
            for subject, rows in groups.items()
            if len(rows) > 1 and all(row["status"] == "ok" for row in rows)
        ]

    def _worst_case(self, rows: Sequence[dict[str, Any]], defense: str) -> dict[str, Any]:
        if not any(row["adaptive"] for row in rows):
            defense = rows[0]["labels"]["defense"]  # still oblivious
        return {
            **{
                key: rows[0][key] for key in ("experiment", "dataset", "model", "defense", "threat", "status")
            },
            "labels": rows[0]["labels"] | {"attack": "worst case", "defense": defense},
            "rows": [row["id"] for row in rows],
            "published": None,
            **summarise(worst_case([self.records(row["id"]) for row in rows])),
        }

    def adversarial(self, row_id: str) -> dict[str, np.ndarray]:
        """The row's adversarial clouds, by cloud id."""
        return {
            name: cloud
            for entry in self._entries(row_id, "cloud_files")
            for name, cloud in entry.clouds().items()
        }

    def _entries(self, row_id: str, files: str) -> list[Entry]:
        rows = {row["id"]: row for row in self.rows if row["status"] == "ok"}
        if row_id not in rows:
            raise InputError(unknown("finished row", row_id, rows))
        try:
            return [read_entry(self.path.parent / name) for name in rows[row_id][files]]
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
        return Results(file, stored["rows"], stored["requirements"])
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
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
