"""A row's figures, from its per-cloud records."""

import math

import numpy as np

from pcrobust.judging.intervals import class_mean_interval, mean_interval, wilson_interval
from pcrobust.judging.referee import Records, broken, points_to_break, right_when_clean, stays_right
from pcrobust.results.row import Figure, Row
from pcrobust.threat import POINT_MODES, Threat


def with_figures(row: Row, records: Records, **more: np.ndarray) -> Row:
    """`row` with all that the records say. `more` has further figures, as one share or truth per cloud."""
    attacked, success, threat = records["attacked"], records["success"], row.threat
    values = {
        "clean_accuracy": right_when_clean(records),
        "success_rate": success[attacked],
        "robust_accuracy": stays_right(records),
        **more,
    }
    if threat.points and "certified_points" in records:
        values["certified_accuracy"] = right_when_clean(records) & (
            records["certified_points"] >= threat.points
        )
    if threat.mode == "corrupt":
        values["corruption_error"] = ~stays_right(records)
    if threat.mode == "rotate":
        values["mean_angle"] = records["angle"][success]
    if "queries" in records:
        values["mean_queries"] = records["queries"][success]
    for over, chosen in ("", success), ("_all", attacked):
        for name in "points", *(column.name for column in row.metric_columns):
            values[f"mean_{name}{over}"] = records[name][chosen]
    angles = np.where(success, records["angle"], np.inf)[attacked]
    ranges = _ranges(threat) | dict.fromkeys(more, (0, 1))
    figures = {name: figure(each, *ranges.get(name, ())) for name, each in values.items() if len(each)}
    return row.model_copy(
        update={
            "status": "ok",
            "clouds": len(attacked),
            "attacked": int(attacked.sum()),
            "successes": int(success.sum()),
            "median_points": _median(points_to_break(records)[attacked]),
            "median_angle": _median(angles) if threat.mode == "rotate" else None,
            "figures": figures | {"class_mean_accuracy": _class_mean(records)},
            "robust_curve": _robust_curve(records) if threat.mode in POINT_MODES else None,
        }
    )


def _ranges(threat: Threat) -> dict[str, tuple[float, float]]:
    """A success changes something, and keeps to the threat."""
    radius = threat.radius or math.inf
    return {
        "mean_points": (1, threat.points or math.inf),
        "mean_angle": (0, threat.angle or 180),
        f"mean_{threat.bound}": (0, radius),
        f"mean_{threat.bound}_sq": (0, radius**2),
    }


def _class_mean(records: Records) -> Figure:
    """Clean accuracy, with the same weight for each class that has clouds."""
    _, classes, sizes = np.unique(records["label"], return_inverse=True, return_counts=True)
    mean = float((np.bincount(classes, right_when_clean(records)) / sizes).mean())
    return Figure(mean, class_mean_interval(mean, sizes))


def figure(values: np.ndarray, least: float = 0, most: float = math.inf) -> Figure:
    """The share of truths, or the mean of numbers, with its interval."""
    if values.dtype == bool:
        return Figure(float(values.mean()), wilson_interval(int(values.sum()), len(values)))
    return Figure(float(values.mean()), mean_interval(values, least, most) if len(values) > 1 else None)


def success_curve(records: Records, budgets: np.ndarray) -> np.ndarray:
    """For each number of points, how many clouds were broken with at most that many."""
    return np.searchsorted(np.sort(points_to_break(records)), budgets, side="right")


def _robust_curve(records: Records) -> list[tuple[int, float]]:
    """(points, robust accuracy) at 0 points, and wherever the accuracy falls."""
    costs = np.sort(records["points"][broken(records)])
    budgets = np.unique(np.append(0, costs))
    standing = right_when_clean(records).sum() - np.searchsorted(costs, budgets, side="right")
    return list(zip(budgets.tolist(), (standing / len(records["id"])).tolist(), strict=True))


def _median(values: np.ndarray) -> float | None:
    median = float(np.median(values)) if len(values) else math.inf
    return median if math.isfinite(median) else None  # JSON has no infinity
