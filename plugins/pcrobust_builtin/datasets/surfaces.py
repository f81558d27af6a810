"""Surfaces as arrays of triangles, (T, 3, 3)."""

from collections.abc import Sequence

import numpy as np

Span = tuple[float, float]

_SEGMENTS = 24


def box(x: Span, y: Span, z: Span) -> np.ndarray:
    corners = np.array([(a, b, c) for a in x for b in y for c in z])
    faces = [(0, 1, 3, 2), (4, 5, 7, 6), (0, 1, 5, 4), (2, 3, 7, 6), (0, 2, 6, 4), (1, 3, 7, 5)]
    return _triangles(corners[np.array(faces)])


def revolved(profile: Sequence[tuple[float, float]]) -> np.ndarray:
    """The line through the (radius, height) pairs, turned about y."""
    radius, height = np.array(profile).T[:, :, None]
    angle = np.linspace(0, 2 * np.pi, _SEGMENTS + 1)
    grid = np.stack(np.broadcast_arrays(radius * np.cos(angle), height, radius * np.sin(angle)), -1)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], -2)
    return _triangles(quads.reshape(-1, 4, 3))


def turned(surface: np.ndarray, axis: str, degrees: float) -> np.ndarray:
    """`surface` turned about a coordinate axis through the origin."""
    first, second = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}[axis]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    result = surface.copy()
    result[..., first] = cos * surface[..., first] - sin * surface[..., second]
    result[..., second] = sin * surface[..., first] + cos * surface[..., second]
    return result


def _triangles(quads: np.ndarray) -> np.ndarray:
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
