"""The unit frame: a cloud centred on its centroid and divided by its radius."""

from typing import Literal

import numpy as np

from pcrobust.geometry.matching import match_rows

UpAxis = Literal["x", "y", "z", "-x", "-y", "-z"]
# Rotations, never mirrors: the source column and sign of each new axis.
_TO_Y_UP = {"x": ((1, 0, 2), (-1, 1, 1)), "y": ((0, 1, 2), (1, 1, 1)), "z": ((0, 2, 1), (1, 1, -1))}


def y_up(points: np.ndarray, up: UpAxis) -> np.ndarray:
    """`points` (n, 3), or (n, 6) with normals, turned so that `up` becomes y."""
    columns, signs = _TO_Y_UP[up[-1]]
    turn = np.array(signs, points.dtype) * np.array((1, -1, -1) if up[0] == "-" else 1, points.dtype)
    return (points.reshape(len(points), -1, 3)[..., columns] * turn).reshape(points.shape)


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
