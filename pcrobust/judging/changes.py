"""What an attack did to one cloud, measured from its output alone."""

import math
from dataclasses import dataclass

import numpy as np

from pcrobust.errors import EvaluationError
from pcrobust.geometry.frame import centre_and_radius
from pcrobust.geometry.matching import keeps_order
from pcrobust.geometry.pair import CloudPair
from pcrobust.geometry.rotations import nearest_rotation
from pcrobust.threat import POINT_MODES, Threat

# An attack that works in float32 cannot land on its radius more exactly than this.
_RADIUS_TOLERANCE = 2e-6
_ANGLE_TOLERANCE = 0.01  # degrees: the turn of a thin cloud about its own length is hard to measure


@dataclass(frozen=True)
class Change:
    pair: CloudPair
    angle: float  # in degrees; 0 outside rotate mode
    within_threat: bool

    @property
    def points(self) -> int:
        return max(self.pair.added, self.pair.removed)


def measure_change(clean: np.ndarray, changed: np.ndarray, threat: Threat, keeps_limits: bool) -> Change:
    """Raises `EvaluationError` if the output is invalid: neither a success nor evidence of robustness."""
    if not np.isfinite(changed).all():
        raise EvaluationError("it has NaN or infinite values")
    if not len(changed):
        raise EvaluationError("it has no points")
    pair = CloudPair(clean, changed, rows_correspond=threat.mode in ("move", "rotate"))
    if threat.mode in POINT_MODES:
        _check_mode(threat, pair.added, pair.removed)
        if not keeps_order(clean, changed):
            raise EvaluationError("the points that it kept are out of order")

    rounding = _RADIUS_TOLERANCE + np.finfo(clean.dtype).eps * np.abs(clean[:, :3]).max() / pair.radius
    angle = _rotation_angle(clean, changed, rounding) if threat.mode == "rotate" else 0.0
    points = max(pair.added, pair.removed)
    reach = getattr(pair, threat.bound)
    slack = rounding * (math.sqrt(max(points, 1)) if threat.bound == "l2" else 1)
    within = points <= (threat.points or math.inf) and reach <= (threat.radius or math.inf) + slack
    if angle > (threat.angle or 180) + _ANGLE_TOLERANCE + math.degrees(rounding):
        within = False
        if keeps_limits:
            raise EvaluationError(f"it rotates by {angle:.6g} degrees, beyond the threat ({threat.label})")
    if keeps_limits and not within:
        raise EvaluationError(
            f"it changes {points} points, with {threat.bound} {reach:.6g}, beyond the threat ({threat.label})"
        )
    return Change(pair, angle, bool(within))


def _rotation_angle(clean: np.ndarray, changed: np.ndarray, rounding: float) -> float:
    if len(changed) != len(clean):
        raise EvaluationError("it changes the number of points, which rotate mode forbids")
    centre, radius = centre_and_radius(clean)
    before, after = ((cloud[:, :3] - centre) / radius for cloud in (clean, changed))
    rotation = nearest_rotation(before, after)
    if np.abs(rotation.apply(before) - after).max() > 10 * rounding:
        raise EvaluationError("it is not a rotation about the centroid")
    return math.degrees(rotation.magnitude())


def _check_mode(threat: Threat, added: int, removed: int) -> None:
    if not {"move": added == removed, "add": removed == 0, "drop": added == 0}[threat.mode]:
        raise EvaluationError(
            f"it adds {added} points and removes {removed}, which {threat.mode} mode forbids"
        )
