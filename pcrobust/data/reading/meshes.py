"""From polygons to points on their surface."""

import numpy as np
from mapbox_earcut import triangulate_float64

from pcrobust.data.reading.stored import Lists

MAX_CONCAVE_CORNERS = 10_000  # cutting such a polygon takes time in the square of this


def check_faces(faces: Lists, vertices: int) -> None:
    corners = faces.values
    if (stray := (corners < 0) | (corners >= vertices) | (corners != np.floor(corners))).any():
        raise ValueError(
            f"a face names a vertex ({corners[stray][0]:g}, from 0) that is not among its {vertices}"
        )


def triangles(vertices: np.ndarray, faces: Lists) -> np.ndarray:
    """(T, 3, 3). A convex polygon is a fan about its first corner."""
    lengths, starts = faces.lengths, faces.lengths.cumsum() - faces.lengths
    corners, parts = faces.values.astype(np.intp), [np.zeros((0, 3, 3))]
    for size in np.unique(lengths[lengths >= 3]):
        polygons = vertices[corners[starts[lengths == size, None] + np.arange(size)]].astype(np.float64)
        if size == 3:
            parts.append(polygons)
            continue
        fans = np.stack(np.broadcast_arrays(polygons[:, :1], polygons[:, 1:-1], polygons[:, 2:]), 2)
        crosses = _crosses(fans)
        normals = crosses.sum(1)
        folds = ((crosses * normals[:, None]).sum(-1) < 0).any(1)  # such a fan reaches outside its polygon
        parts.append(fans[~folds].reshape(-1, 3, 3))
        parts += [_cut_into_ears(polygons[n], normals[n]) for n in np.flatnonzero(folds)]
    return np.concatenate(parts)


def sample_surface(
    triangles: np.ndarray, count: int, random: np.random.Generator, normals: bool = False
) -> np.ndarray:
    """`count` points on `triangles` (T, 3, 3), uniform by area."""
    crosses = _crosses(triangles)
    areas = np.linalg.norm(crosses, axis=1)
    if not 0 < areas.sum() < np.inf:
        raise ValueError("it has no surface")
    chosen = random.choice(len(triangles), count, p=areas / areas.sum())
    xyz = (random.dirichlet(np.ones(3), count)[..., None] * triangles[chosen]).sum(1)
    return np.hstack([xyz, crosses[chosen] / areas[chosen, None]]) if normals else xyz


def _crosses(triangles: np.ndarray) -> np.ndarray:
    edges = triangles[..., 1:, :] - triangles[..., :1, :]
    return np.cross(edges[..., 0, :], edges[..., 1, :])


def _cut_into_ears(polygon: np.ndarray, normal: np.ndarray) -> np.ndarray:
    if len(polygon) > MAX_CONCAVE_CORNERS:
        raise ValueError(f"a concave face has more corners than the limit of {MAX_CONCAVE_CORNERS:,}")
    flat = np.delete(polygon - polygon[0], np.abs(normal).argmax(), 1)
    ears = polygon[
        triangulate_float64(np.ascontiguousarray(flat), np.array([len(flat)], np.uint32)).reshape(-1, 3)
    ]
    return np.where((_crosses(ears) @ normal < 0)[:, None, None], ears[:, ::-1], ears)
