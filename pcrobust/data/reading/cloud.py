"""`read_cloud`: one file of any format, as stored or sampled."""

from pathlib import Path

import numpy as np

from pcrobust.data.reading.formats import READERS, Stored
from pcrobust.errors import InputError

MAX_FILE_BYTES = 2**28


def read_cloud(
    path: Path | str, points: int | None = None, normals: bool = False, seed: int = 0
) -> np.ndarray:
    """The file's points, or a mesh's vertices, as stored: (n, 3), or (n, 6) with `normals`.

    With `points`, a mesh gives that many, sampled by area, and a cloud gives a random subset if it has more.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not in a known format: {', '.join(READERS)}")
    if not path.is_file():
        raise InputError(f"the file {path} does not exist")
    if not path.stat().st_size:
        raise InputError(f"{path} cannot be read: it is empty")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if points is not None and points < 1:
        raise InputError(f"points must be at least 1, not {points}")
    try:
        return _chosen(
            READERS[path.suffix.lower()](path, normals), points, normals, np.random.default_rng(seed)
        )
    except InputError:
        raise
    except Exception as error:  # a damaged file can make a library raise nearly anything
        reason = error if type(error) is ValueError else f"it is damaged ({type(error).__name__}: {error})"
        raise InputError(f"{path} cannot be read: {reason!s:.300}") from None


def _chosen(stored: Stored, points: int | None, normals: bool, random: np.random.Generator) -> np.ndarray:
    cloud = np.asarray(stored.points)
    if not len(cloud) or cloud.dtype.kind not in "iuf":
        raise ValueError("it has no points")
    if not (finite := np.isfinite(cloud).all(1)).all():
        raise ValueError(f"point {finite.argmin() + 1} has a NaN or infinite value")
    if points and stored.triangles is not None:
        return sample_surface(stored.triangles, points, random, normals)
    if normals and cloud.shape[1] != 6:
        raise ValueError("it has no normals")
    return thinned(cloud, points, random).astype(np.result_type(cloud.dtype, np.float32))


def thinned(cloud: np.ndarray, points: int | None, random: np.random.Generator) -> np.ndarray:
    """A random subset in the same order. The first rows of a scan would be only one end of it."""
    if points is None or len(cloud) <= points:
        return cloud
    return cloud[np.sort(random.choice(len(cloud), points, replace=False))]


def sample_surface(
    triangles: np.ndarray, count: int, random: np.random.Generator, normals: bool = False
) -> np.ndarray:
    """`count` points on `triangles` (T, 3, 3), uniform by area."""
    edges = triangles[:, 1:] - triangles[:, :1]
    crosses = np.cross(edges[:, 0], edges[:, 1])
    areas = np.linalg.norm(crosses, axis=1)
    if not areas.sum() > 0:
        raise ValueError("it has no surface")
    chosen = random.choice(len(triangles), count, p=areas / areas.sum())
    xyz = (random.dirichlet(np.ones(3), count)[..., None] * triangles[chosen]).sum(1)
    return np.hstack([xyz, crosses[chosen] / areas[chosen, None]]) if normals else xyz
