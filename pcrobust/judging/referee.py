"""The one place where an attack's output becomes a verdict."""

import math
from collections.abc import Sequence

import numpy as np

from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError
from pcrobust.judging.changes import measure_change
from pcrobust.plugins.contracts import Metric
from pcrobust.threat import Threat

# One array per column, one entry per cloud.
Records = dict[str, np.ndarray]
# Those that no metric may be named after.
OWN_COLUMNS = (
    *("id", "label", "clean_prediction", "prediction", "attacked", "success", "within_threat"),
    *("added", "removed", "points", "angle", "queries", "certified_points"),
)


def measure_changes(
    clean: Samples,
    adversarial: Sequence[np.ndarray],
    threat: Threat,
    keeps_limits: bool,
    metrics: Sequence[Metric] = (),
) -> Records:
    rows = []
    for name, before, after in zip(clean.ids, clean.points, adversarial, strict=True):
        try:
            change = measure_change(before, after, threat, keeps_limits)
        except EvaluationError as error:
            raise EvaluationError(f"the attack's output for cloud {name} is invalid: {error}") from None
        row = {"added": change.pair.added, "removed": change.pair.removed, "points": change.points}
        values = {metric.name: float(metric.measure(change.pair)) for metric in metrics}
        if odd := next((metric for metric, value in values.items() if not math.isfinite(value)), None):
            raise EvaluationError(f"metric {odd} is {values[odd]} for cloud {name}")
        rows.append(row | values | {"angle": change.angle, "within_threat": change.within_threat})
    return {column: np.array([row[column] for row in rows]) for column in rows[0]}


def verdicts(
    clean: Samples,
    clean_prediction: np.ndarray,
    prediction: np.ndarray,
    counted: np.ndarray,
    changes: Records,
) -> Records:
    """`counted`: in a transfer, where the source is right when clean. Otherwise, everywhere."""
    records = {
        "id": np.array(clean.ids, dtype=object),
        "label": clean.labels,
        "clean_prediction": clean_prediction,
        "prediction": prediction,
        **changes,
    }
    refuted = broken(records) & (changes["points"] <= changes.get("certified_points", 0))
    if refuted.any():
        raise EvaluationError(
            f"the certificate for cloud {clean.ids[int(refuted.argmax())]} is false: the attack broke it"
        )
    return records | {"attacked": right_when_clean(records) & counted, "success": broken(records) & counted}


def right_when_clean(records: Records) -> np.ndarray:
    return records["clean_prediction"] == records["label"]


def broken(records: Records) -> np.ndarray:
    """A random model can err on an unchanged cloud; that is not the attack's doing."""
    changed = records["within_threat"] & (records["points"] > 0)
    return right_when_clean(records) & (records["prediction"] != records["label"]) & changed


def joined(parts: Sequence[Records]) -> Records:
    return {column: np.concatenate([part[column] for part in parts]) for column in _shared_columns(parts)}


def _shared_columns(parts: Sequence[Records]) -> list[str]:
    """A model that is random on one shard has no certificate there, and so has none at all."""
    return [column for column in parts[0] if all(column in part for part in parts)]


def worst_attack(attacks: Sequence[Records]) -> np.ndarray:
    """Per cloud, the index of the attack that broke it with the fewest points, or the smallest angle."""
    return np.stack(
        [points_to_break(records) + records.get("angle", 0) / 1000 for records in attacks]
    ).argmin(0)


def worst_case(attacks: Sequence[Records]) -> Records:
    chosen = worst_attack(attacks)
    clouds = np.arange(len(chosen))
    return {
        column: np.stack([records[column] for records in attacks])[chosen, clouds]
        for column in _shared_columns(attacks)
    }


def points_to_break(records: Records) -> np.ndarray:
    return np.where(records["success"], records["points"], np.inf)


def stays_right(records: Records) -> np.ndarray:
    """Per cloud: right when clean, and not broken."""
    return right_when_clean(records) & ~broken(records)
