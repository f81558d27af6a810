"""A row's figures, from its per-cloud records."""

import math
from typing import Any

import numpy as np

from pcrobust.judging.intervals import mean_interval, wilson_interval
from pcrobust.judging.overlap import OVERLAPS
from pcrobust.judging.referee import Records, points_to_break, stays_right
from pcrobust.threat import POINT_MODES, Threat

_RATES = (
    "clean_accuracy",
    "success_rate",
    "robust_accuracy",
    "certified_accuracy",
    "corruption_error",
    "defense_success",
    "target_rate",
)
_MEASURES = ("points", "chamfer_sq", "hausdorff_sq", "displacement")
_MEANS = [f"mean_{measure}{over}" for over in ("", "_all") for measure in _MEASURES]

# The figures of a row that did not run.
NO_FIGURES: dict[str, None] = dict.fromkeys(
    [
        *("clouds", "attacked", "successes", "median_points", "median_angle"),
        *(
            name
            for figure in (*_RATES, *_MEANS, "mean_angle", *OVERLAPS)
            for name in (figure, f"{figure}_interval")
        ),
    ]
)
EMPTY_ROW: dict[str, Any] = {
    **NO_FIGURES,
    "robust_curve": None,
    "notes": [],
    "no_gradients": False,
    "class_names": None,
    "clean_files": [],
}


def summarise(
    records: Records,
    threat: Threat,
    undefended: Records | None = None,
    source_right: np.ndarray | None = None,
    target: int | None = None,
    overlap: np.ndarray | None = None,
) -> dict[str, Any]:
    """`undefended`: the same adversarial clouds, judged without the defense.

    A transfer counts as attacked only the clouds where its source is right too.
    """
    right = records["attacked"]
    counted = np.ones_like(right) if source_right is None else source_right
    attacked, success = right & counted, records["success"] & counted
    figures: dict[str, Any] = {
        **NO_FIGURES,
        "clouds": len(attacked),
        "attacked": int(attacked.sum()),
        "successes": int(success.sum()),
        **_rate("clean_accuracy", right),
        **_rate("success_rate", success[attacked]),
        **_rate("robust_accuracy", stays_right(records)),
    }
    if threat.points and "certified_points" in records:
        figures |= _rate("certified_accuracy", right & (records["certified_points"] >= threat.points))
    if threat.mode == "corrupt":
        figures |= _rate("corruption_error", ~stays_right(records))
    if undefended is not None:
        undone = records["prediction"] == records["label"]
        figures |= _rate("defense_success", undone[undefended["success"] & counted])
    if target is not None:
        hits = success & (records["prediction"] == target)
        figures |= _rate("target_rate", hits[attacked & (records["label"] != target)])
    figures["median_points"] = _median(points_to_break(records)[attacked])
    if threat.mode == "rotate":
        figures["median_angle"] = _median(np.where(success, records["angle"], np.inf)[attacked])
        figures |= mean_figure("mean_angle", records["angle"][success])
    for over, chosen in ("", success), ("_all", attacked):
        for name in _MEASURES:
            figures |= mean_figure(f"mean_{name}{over}", records[name][chosen])
    if overlap is not None:
        for name, shares in zip(OVERLAPS, overlap[attacked & (records["points"] > 0)].T, strict=True):
            figures |= mean_figure(name, shares)
    return figures


def success_curve(records: Records, budgets: np.ndarray) -> np.ndarray:
    """For each number of points, how many clouds were broken with at most that many."""
    return np.searchsorted(np.sort(points_to_break(records)), budgets, side="right")


def robust_curve(records: Records, threat: Threat) -> list[list[float]] | None:
    """[points, robust accuracy] at 0 points, and wherever the accuracy falls."""
    if threat.mode not in POINT_MODES:
        return None
    budgets = np.unique(np.append(0, records["points"][records["success"]]))
    standing = records["attacked"].sum() - success_curve(records, budgets)
    return [
        [int(points), float(count / len(records["id"]))]
        for points, count in zip(budgets, standing, strict=True)
    ]


def _median(values: np.ndarray) -> float | None:
    median = float(np.median(values)) if len(values) else math.inf
    return median if math.isfinite(median) else None  # JSON has no infinity


def _rate(name: str, hits: np.ndarray) -> dict[str, Any]:
    if not len(hits):
        return {}
    return {name: float(hits.mean()), f"{name}_interval": list(wilson_interval(int(hits.sum()), len(hits)))}


def mean_figure(name: str, values: np.ndarray) -> dict[str, Any]:
    if not len(values):
        return {}
    return {
        name: float(values.mean()),
        f"{name}_interval": list(mean_interval(values)) if len(values) > 1 else None,
    }
