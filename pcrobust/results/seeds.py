"""Rows that differ only in their seed, summed up. They share their clouds, so they are never pooled."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pcrobust.results.row import Figure, Row

# The rows of one cell: one for each swept seed, or just one.
Repeats = list[Row]


def repeats(rows: Iterable[Row]) -> list[Repeats]:
    found: dict[tuple[str, ...], Repeats] = {}
    for row in rows:
        key = (row.experiment, *row.unseeded_labels.values()) if "seed" in row.sweep else (row.id,)
        found.setdefault(key, []).append(row)
    return list(found.values())


def over_seeds(figures: Sequence[Figure]) -> Figure:
    """Their mean and spread. More seeds add no clouds, so the interval is as wide as a typical seed's."""
    if len(figures) == 1:
        return figures[0]
    values = np.array([each.value for each in figures])
    if not np.isfinite(values).all():  # a median that some seed did not reach
        return Figure(np.inf)
    intervals = [each.interval for each in figures if each.interval]
    interval = None
    if len(intervals) == len(figures):
        low, high = np.mean(intervals, 0).tolist()
        interval = low, high
    return Figure(float(values.mean()), interval, float(values.std(ddof=1)))


def mean_figure(rows: Repeats, name: str) -> Figure | None:
    """Over the seeds that have this figure. None unless all of them ran."""
    figures = [row.figures[name] for row in rows if name in row.figures]
    return over_seeds(figures) if figures and all(row.ok for row in rows) else None


def summary(rows: Repeats) -> dict[str, Any]:
    first = rows[0]
    found: dict[str, Any] = {
        "experiment": first.experiment,
        "labels": {part: label for part, label in first.labels.items() if part != "seed"},
        "sweep": {key: value for key, value in first.sweep.items() if key != "seed"},
        "seeds": [row.seed for row in rows],
        "rows": [row.id for row in rows],
    }
    for name in first.figure_names:
        value, interval, spread = mean_figure(rows, name) or (None, None, None)
        found |= {name: value, f"{name}_interval": interval and list(interval), f"{name}_spread": spread}
    return found
