"""results.json: writing it without losing earlier results, and reading it back."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from pcrobust.errors import InputError, unknown
from pcrobust.judging.referee import Records, joined, worst_case
from pcrobust.results.groups import Group, grouped, worst_case_row
from pcrobust.results.origin import Origin
from pcrobust.results.requirements import Check
from pcrobust.results.row import Row
from pcrobust.results.seeds import repeats, summary
from pcrobust.results.store import Entry, read_entry
from pcrobust.support.files import read_text, write_bytes
from pcrobust.support.hashing import digest

RESULTS_FORMAT = 1
RESULTS_NAME = "results.json"
INCOMPLETE_NAME = "results.incomplete.json"


@dataclass(frozen=True)
class Results:
    """A run's `rows` and `requirements`, as in results.json, and the way to its records and clouds."""

    path: Path
    rows: list[dict[str, Any]]
    requirements: list[dict[str, Any]]
    carried: Sequence[
        str
    ] = ()  # the experiments that the latest run left out, whose rows are an earlier run's
    stopped: str | None = None  # why a run ended without rows
    origin: Origin | None = None  # of the latest run; release 0.3.0 recorded none
    release: str = field(default_factory=lambda: version("pcrobust"))  # the one that wrote it

    @cached_property
    def typed_rows(self) -> list[Row]:
        return list(map(Row.from_json, self.rows))

    @cached_property
    def checks(self) -> list[Check]:
        return [Check(*(check[name] for name in Check._fields)) for check in self.requirements]

    @cached_property
    def latest(self) -> Results:
        """Without the carried experiments, which may be of another model."""
        rows, checks = (
            [each for each in part if each["experiment"] not in self.carried]
            for part in (self.rows, self.requirements)
        )
        return replace(self, rows=rows, requirements=checks) if len(rows) < len(self.rows) else self

    @property
    def exit_status(self) -> int:
        if self.stopped or not all(row.ok for row in self.latest.typed_rows):
            return 3
        return 0 if all(check.passed for check in self.latest.checks) else 1

    def records(self, row_id: str) -> Records:
        """The row's per-cloud records: one array per column."""
        return joined(self.shard_records(row_id))

    def records_of(self, row: Row) -> Records:
        """Also for a worst case."""
        return worst_case([self.records(name) for name in row.rows]) if row.rows else self.records(row.id)

    def shard_records(self, row_id: str) -> list[Records]:
        files = self.finished(row_id).record_files
        self._records.update({name: self._read(name).arrays for name in files if name not in self._records})
        return [self._records[name] for name in files]

    @cached_property
    def _records(self) -> dict[str, Records]:
        """By file, since many rows may share one."""
        return {}

    @cached_property
    def groups(self) -> dict[Group, list[Row]]:
        return grouped(self.typed_rows)

    def worst_records(self, group: Group) -> Records | None:
        """Each cloud at its worst over the group's rows. None unless all of them ran."""
        rows = self.groups[group]
        return worst_case([self.records(row.id) for row in rows]) if all(row.ok for row in rows) else None

    def worst_cases(self) -> list[dict[str, Any]]:
        """A row for each bounded threat that several attacks share: each cloud counts at its worst."""
        return [row.as_json() for row in self.worst_case_rows]

    @cached_property
    def worst_case_rows(self) -> list[Row]:
        # All seeds or none, so that no mean is over only some of them.
        unfinished = {
            group._replace(seed=None)
            for group, rows in self.groups.items()
            if not all(row.ok for row in rows)
        }
        return [
            worst_case_row(group, rows, [self.records(row.id) for row in rows])
            for group, rows in self.groups.items()
            if len(rows) > 1 and not group.threat.unbounded and group._replace(seed=None) not in unfinished
        ]

    def seed_summaries(self) -> list[dict[str, Any]]:
        """For each cell and worst case of a sweep over seeds: every figure's mean, interval and spread."""
        rows = (row for row in self.typed_rows + self.worst_case_rows if "seed" in row.sweep)
        return list(map(summary, repeats(rows)))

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
        return map(self._read, getattr(self.finished(row_id), files))

    def finished(self, row_id: str) -> Row:
        if row_id not in self._finished:
            raise InputError(unknown("finished row", row_id, self._finished))
        return self._finished[row_id]

    @cached_property
    def _finished(self) -> dict[str, Row]:
        return {row.id: row for row in self.typed_rows if row.ok}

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
        # Format 1 may gain fields.
        rows = [Row.from_json(row).as_json() | row for row in stored["rows"]]
        checks = [check | {name: check[name] for name in Check._fields} for check in stored["requirements"]]
        origin = Origin.model_validate(stored["run"]) if stored.get("run") else None
        return Results(file, rows, checks, stored.get("carried", ()), None, origin, str(stored["pcrobust"]))
    except json.JSONDecodeError, KeyError, TypeError, AttributeError, ValidationError:
        raise InputError(f"{file} is damaged, or was not written by pcrobust") from None


def earlier_results(folder: Path) -> Results:
    """Raises InputError for a results file that is not pcrobust's."""
    if (folder / INCOMPLETE_NAME).exists():
        load_results(folder / INCOMPLETE_NAME)
    path = folder / RESULTS_NAME
    return load_results(path) if path.exists() else Results(path, [], [])


def save_results(new: Results) -> Results:
    """Write `new`, with the earlier rows of the experiments that it carries. Returns what was written."""
    folder = new.path.parent
    earlier = earlier_results(folder)
    rows, checks = (
        [each for each in part if each["experiment"] in new.carried]
        for part in (earlier.rows, earlier.requirements)
    )
    carried = list(dict.fromkeys(row["experiment"] for row in rows))
    whole = replace(new, rows=rows + new.rows, requirements=checks + new.requirements, carried=carried)
    lost = {row["id"] for row in earlier.rows if row["status"] == "ok" and row not in whole.rows}
    if lost and any(row.status == "failed" or (not row.ok and row.id in lost) for row in new.typed_rows):
        return _write(replace(new, path=folder / INCOMPLETE_NAME, carried=()))
    if lost:
        _write(replace(earlier, path=folder / f"results.earlier-{digest(earlier.rows)[:8]}.json"))
    _write(whole)
    (folder / INCOMPLETE_NAME).unlink(missing_ok=True)
    return whole


def _write(results: Results) -> Results:
    content = {
        "format": RESULTS_FORMAT,
        "pcrobust": results.release,
        "run": results.origin and results.origin.model_dump(),
        "rows": results.rows,
        "requirements": results.requirements,
        "carried": results.carried,
    }
    write_bytes(results.path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())
    return results


def stored_runs(folder: Path) -> list[Results]:
    """Every results file in it that opens."""
    runs = []
    for path in sorted(folder.glob("results*.json")):
        with suppress(InputError):
            runs.append(load_results(path))
    return runs
