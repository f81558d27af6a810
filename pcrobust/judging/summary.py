"""A row's figures, from its per-cloud records."""

import math
from typing import Any

import numpy as np

from pcrobust.judging.intervals import wilson_interval
from pcrobust.judging.referee import Records, points_to_break

_RATES = ("clean_accuracy", "success_rate", "robust_accuracy", "defense_success")
_MEASURES = ("points", "chamfer_sq", "hausdorff_sq", "displacement")

# The figures of a row that did not run.
NO_FIGURES: dict[str, None] = dict.fromkeys(
    [
        *("clouds", "attacked", "successes"),
        *(name for rate in _RATES for name in (rate, f"{rate}_interval")),
        "median_points",
        *(f"mean_{measure}{over}" for over in ("", "_all") for measure in _MEASURES),
    ]
)


def summarise(records: Records, undefended: Records | None = None) -> dict[str, Any]:
    """`undefended`: the same adversarial clouds, judged without the defense."""
    attacked, success = records["attacked"], records["success"]
    figures: dict[str, Any] = {
        **NO_FIGURES,
        "clouds": len(attacked),
        "attacked": int(attacked.sum()),
        "successes": int(success.sum()),
        **_rate("clean_accuracy", attacked),
        **_rate("success_rate", success[attacked]),
        **_rate("robust_accuracy", attacked & ~success),
    }
    if undefended is not None:
        undone = records["prediction"] == records["label"]
        figures |= _rate("defense_success", undone[undefended["success"]])
    if attacked.any():
        median = float(np.median(points_to_break(records)[attacked]))
        figures["median_points"] = median if math.isfinite(median) else None  # JSON has no infinity
    for over, chosen in ("", success), ("_all", attacked):
        if chosen.any():
            figures |= {f"mean_{name}{over}": float(records[name][chosen].mean()) for name in _MEASURES}
    return figures


def _rate(name: str, hits: np.ndarray) -> dict[str, Any]:
    if not len(hits):
        return {}
    return {name: float(hits.mean()), f"{name}_interval": list(wilson_interval(int(hits.sum()), len(hits)))}
