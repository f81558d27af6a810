"""The unit frame: a cloud centred on its centroid and divided by its radius."""

import numpy as np

from pcrobust.geometry.matching import match_rows


def centre_and_radius(points: np.ndarray) -> tuple[np.ndarray, float]:
    xyz = points[:, :3].astype(np.float64)
    centre = xyz.mean(0)
    return centre, float(np.sqrt(np.square(xyz - centre).sum(1).max()))


def to_unit_ball(points: np.ndarray) -> np.ndarray:
    """`points` (n, 3 + C) in the unit frame, as float32. Extra channels keep their values."""
    centre, radius = centre_and_radius(points)
    return np.hstack([(points[:, :3] - centre) / radius, points[:, 3:]]).astype(np.float32)


def from_unit_ball(changed: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """`changed`, a variant of `to_unit_ball(clean)`, in the user's frame; untouched points bit for bit."""
    centre, radius = centre_and_radius(clean)
    restored = np.hstack([changed[:, :3].astype(np.float64) * radius + centre, changed[:, 3:]])
    restored = restored.astype(clean.dtype)
    matches = match_rows(to_unit_ball(clean), changed)
    restored[matches >= 0] = clean[matches[matches >= 0]]
    return restored
