"""A row's successes, ready to be drawn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcrobust.data.reading.cloud import thinned
from pcrobust.geometry.frame import centre_and_radius
from pcrobust.geometry.matching import match_rows
from pcrobust.results.results import Results
from pcrobust.results.row import Row

MOST_DRAWN = 4096  # points of each kind


@dataclass(frozen=True)
class Example:
    """Its points are (n, 3), in the clean cloud's unit frame."""

    id: str
    label: str
    prediction: str
    change: str
    kept: np.ndarray
    left: np.ndarray
    arrived: np.ndarray


def examples(results: Results, row: Row, count: int) -> Iterator[Example]:
    """The first successes. A run's clouds are in a seeded random order, so they are a fair sample."""
    records = results.records(row.id)
    places = {records["id"][index]: index for index in np.flatnonzero(records["success"])[:count]}
    for name, clean, changed in results.pairs(row.id, places):
        record = {column: values[places[name]] for column, values in records.items()}
        matches, (centre, radius) = match_rows(clean, changed), centre_and_radius(clean)
        parts = changed[matches >= 0], np.delete(clean, matches[matches >= 0], 0), changed[matches < 0]
        yield Example(
            name,
            row.class_name(record["label"]),
            row.class_name(record["prediction"]),
            _change(row.threat.mode, record),
            *(
                (thinned(part, MOST_DRAWN, np.random.default_rng(0))[:, :3] - centre) / radius
                for part in parts
            ),
        )


def _change(mode: str, record: dict[str, Any]) -> str:
    if mode == "rotate":
        return f"Turned by {record['angle']:.0f}°"
    done = {"move": "moved", "add": "added", "drop": "dropped", "corrupt": "corrupted"}[mode]
    return f"{record['points']} point{'' if record['points'] == 1 else 's'} {done}"
