"""The one place where an attack's output becomes a verdict."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from pcrobust.data.samples import Samples
from pcrobust.errors import EvaluationError
from pcrobust.judging.changes import Change, measure_change
from pcrobust.threat import Threat

# Raise it whenever the same clouds could get another record, so that stored verdicts are made again.
REFEREE_VERSION = 1

# One array per column, one entry per cloud.
Records = dict[str, np.ndarray]


def measure_changes(
    clean: Samples, adversarial: Sequence[np.ndarray], threat: Threat, keeps_limits: bool
) -> Records:
    changes = []
    for name, before, after in zip(clean.ids, clean.points, adversarial, strict=True):
        try:
            changes.append(measure_change(before, after, threat, keeps_limits))
        except EvaluationError as error:
            raise EvaluationError(f"the attack's output for cloud {name} is invalid: {error}") from None
    return {
        field.name: np.array([getattr(change, field.name) for change in changes]) for field in fields(Change)
    }


def verdicts(
    clean: Samples, clean_prediction: np.ndarray, prediction: np.ndarray, changes: Records
) -> Records:
    attacked = clean_prediction == clean.labels
    # A random model can err on an unchanged cloud; that is not the attack's doing.
    success = attacked & (prediction != clean.labels) & changes["within_threat"] & (changes["points"] > 0)
    refuted = success & (changes["points"] <= changes.get("certified_points", 0))
    if refuted.any():
        raise EvaluationError(
            f"the certificate for cloud {clean.ids[refuted.argmax()]} is false: the attack broke it"
        )
    return {
        "id": np.array(clean.ids, dtype=object),
        "label": clean.labels,
        "clean_prediction": clean_prediction,
        "prediction": prediction,
        "attacked": attacked,
        "success": success,
        **changes,
    }


def joined(parts: Sequence[Records]) -> Records:
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def worst_attack(attacks: Sequence[Records]) -> np.ndarray:
    """Per cloud, the index of the attack that broke it with the fewest points, or the smallest angle."""
    return np.stack(
        [points_to_break(records) + records.get("angle", 0) / 1000 for records in attacks]
    ).argmin(0)


def worst_case(attacks: Sequence[Records]) -> Records:
    chosen = worst_attack(attacks)
    clouds = np.arange(len(chosen))
    return {
        column: np.stack([records[column] for records in attacks])[chosen, clouds] for column in attacks[0]
    }


def points_to_break(records: Records) -> np.ndarray:
    return np.where(records["success"], records["points"], np.inf)


def stays_right(records: Records) -> np.ndarray:
    """Per cloud: right when clean, and not broken."""
    return records["attacked"] & ~records["success"]
