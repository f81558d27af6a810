"""Curves, laid out once for both the page and the plots. x runs from 0 to 1, and y is a share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcrobust.reports.experiments import names
from pcrobust.results.figures import success_curve
from pcrobust.results.results import Results
from pcrobust.results.row import Row
from pcrobust.results.seeds import Repeats, mean_figure, repeats
from pcrobust.suites.sweep import NUMERIC_KEYS, value_label

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b58500", "#1c2127", "#56b4e9")
_AXES = {
    "radius": "radius, in radii of the cloud",
    "points": "points changed, at most",
    "angle": "angle, in degrees",
}
_ROBUST = "robust accuracy %"
_MARKS = 3  # on each curve of steps
_TICK_ROOM = 0.09


class Curve(NamedTuple):
    """Where curves coincide, their marks do not, so that each can still be seen."""

    name: str
    line: np.ndarray  # (n, 2)
    marks: np.ndarray  # (m, 2)
    intervals: np.ndarray | None = None  # (m, 2), one at each mark


@dataclass(frozen=True)
class Chart:
    x_label: str
    y_label: str
    ticks: list[tuple[str, float]]
    curves: list[Curve]


def sweep_chart(rows: Sequence[Row]) -> Chart | None:
    """Robust accuracy against the swept number, if there is one."""
    key = next((key for key in NUMERIC_KEYS if len({row.sweep.get(key) for row in rows}) > 1), None)
    if key is None:
        return None
    cells, values = repeats(rows), sorted({row.sweep[key] for row in rows})
    found: dict[str, list[tuple[float, ...]]] = {}
    for name, each in zip(names(cells, without=[key]), cells, strict=True):
        if (figure := mean_figure(each, "robust_accuracy")) and figure.interval:
            found.setdefault(name, []).append((each[0].sweep[key], figure.value, *figure.interval))
    scaled: Callable[[Any], Any] = np.log if values[-1] > 20 * values[0] else np.asarray

    def across(x: Any) -> Any:
        return 0.05 + 0.9 * (scaled(x) - scaled(values[0])) / (scaled(values[-1]) - scaled(values[0]))

    curves = []
    for index, (name, points) in enumerate(found.items()):
        table = np.array(sorted(points))
        aside = (index - (len(found) - 1) / 2) * min(0.02, 0.09 / len(found))
        line = np.stack([across(table[:, 0]) + aside, table[:, 1]], 1)
        curves.append(Curve(name, line, line, table[:, 2:]))
    return Chart(_AXES[key], _ROBUST, _ticks(values, across), curves) if curves else None


def points_chart(rows: Sequence[Row], results: Results) -> Chart | None:
    """Against the number of points: success if the experiment asks for that, or else robust accuracy."""

    def accuracy(row: Row, budgets: np.ndarray) -> np.ndarray:
        points, values = np.array(row.robust_curve).T
        return values[np.searchsorted(points, budgets, side="right") - 1]

    def success(row: Row, budgets: np.ndarray) -> np.ndarray:
        return success_curve(results.records(row.id), budgets) / (row.attacked or 1)

    if rows[0].show == "success_curve":
        return _steps(rows, success, "success %")
    return _steps(rows, accuracy, _ROBUST)


def _steps(
    rows: Sequence[Row], height: Callable[[Row, np.ndarray], np.ndarray], y_label: str
) -> Chart | None:
    """Up to each threat's limit or the end of the longest curve."""
    cells = [each for each in repeats(rows) if all(row.attacked and row.robust_curve for row in each)]
    if not cells:
        return None
    falls = [[points for row in each for points, _ in row.robust_curve or ()] for each in cells]
    last = max(each[0].threat.points or max(fall) + 1 for each, fall in zip(cells, falls, strict=True))

    def across(points: Any) -> Any:
        return np.log1p(points) / np.log1p(last) if last > 50 else points / last

    def curve(index: int, name: str, each: Repeats) -> Curve:
        budgets = np.unique([*falls[index], each[0].threat.points or last])
        x, y = across(budgets), np.mean([height(row, budgets) for row in each], 0)
        marks = x[-1] * (np.arange(_MARKS) + (index + 0.5) / len(cells)) / _MARKS
        line = np.stack([x.repeat(2)[1:], y.repeat(2)[:-1]], 1)
        return Curve(name, line, np.stack([marks, y[np.searchsorted(x, marks, side="right") - 1]], 1))

    ticks = (
        [0, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000] if last > 50 else range(0, 51, -(-last // 10))
    )
    curves = [curve(index, *pair) for index, pair in enumerate(zip(names(cells), cells, strict=True))]
    return Chart(_AXES["points"], y_label, _ticks([n for n in ticks if n <= last], across), curves)


def _ticks(values: Sequence[float], across: Callable[[Any], Any]) -> list[tuple[str, float]]:
    """Those that have room for their text."""
    ticks: list[tuple[str, float]] = []
    for value in values:
        if not ticks or across(value) - ticks[-1][1] >= min(_TICK_ROOM, 0.025 * len(value_label(value))):
            ticks.append((value_label(value), float(across(value))))
    return ticks
