"""`read_cloud`: one file of any format, as stored or sampled."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from pcrobust.data.reading.formats import CLOUD_SUFFIXES, READERS, TABLE_SUFFIXES
from pcrobust.data.reading.meshes import check_faces, sample_surface, triangles
from pcrobust.data.reading.stored import Stored, decoded
from pcrobust.data.reading.tables import Columns, read_table
from pcrobust.errors import InputError
from pcrobust.ops.neighbours import farthest_points

MAX_FILE_BYTES = 2**28


def read_cloud(
    path: Path | str,
    points: int | None = None,
    normals: bool = False,
    seed: int = 0,
    *,
    columns: Columns | None = None,
    delimiter: str | None = None,
) -> np.ndarray:
    """The file's points, or a mesh's vertices, as stored: (n, 3), or (n, 6) with `normals`.

    With `points`, a mesh gives that many, sampled by area, and a cloud gives a random subset if it has more.
    `columns` and `delimiter` apply to text tables.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix not in CLOUD_SUFFIXES:
        raise InputError(f"{path} is not in a known format: {', '.join(CLOUD_SUFFIXES)}")
    if points is not None and points < 1:
        raise InputError(f"points must be at least 1, not {points}")
    _check_table_options(columns, delimiter, normals)
    with reading(path):
        if suffix in TABLE_SUFFIXES:
            stored = Stored(read_table(decoded(path), normals, columns, delimiter))
        else:
            stored = READERS[suffix](path, normals)
        return _chosen(stored, points, normals, np.random.default_rng(seed))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong within it becomes an InputError that names the file."""
    if not path.is_file():
        raise InputError(f"the file {path} does not exist")
    if not path.stat().st_size:
        raise InputError(f"{path} cannot be read: it is empty")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        with np.errstate(all="ignore"):  # values that are not finite are refused by name
            yield
    except InputError, KeyboardInterrupt:
        raise
    except BaseException as error:  # a damaged file can make a library raise anything, even a Rust panic
        reason = error if type(error) is ValueError else f"it is damaged ({type(error).__name__}: {error})"
        raise InputError(f"{path} cannot be read: {reason!s:.300}") from None


def _check_table_options(columns: Columns | None, delimiter: str | None, normals: bool) -> None:
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n.+-' or delimiter.isalnum()):
        raise InputError(f"delimiter must be one separating character, such as ';', not {delimiter!r}")
    if columns is None:
        return
    valid = isinstance(columns, list | tuple) and all(
        isinstance(column, str) or (type(column) is int and column >= 0) for column in columns
    )
    if not valid or len(set(columns)) < len(columns) or len(columns) not in (6, 6 if normals else 3):
        wanted = "x, y, z, nx, ny and nz" if normals else "x, y and z"
        raise InputError(f"columns must list {wanted}, by name or by place from 0, not {columns!r:.80}")


def _chosen(stored: Stored, points: int | None, normals: bool, random: np.random.Generator) -> np.ndarray:
    cloud = stored.points
    if not len(cloud) or cloud.dtype.kind not in "iuf":
        raise ValueError("it has no points")
    if not (finite := np.isfinite(cloud[:, :3]).all(1)).all():
        raise ValueError(f"point {finite.argmin() + 1} has a NaN or infinite value")
    if stored.faces is not None:
        check_faces(stored.faces, len(cloud))
        if points and (stored.faces.lengths >= 3).any():
            return sample_surface(triangles(cloud[:, :3], stored.faces), points, random, normals)
    cloud = cloud[np.isfinite(cloud).all(1)]  # NaN marks a normal that could not be estimated
    if normals and (cloud.shape[1] != 6 or not len(cloud)):
        raise ValueError("it has no normals: no columns named as such, and no unit vectors after x, y and z")
    return thinned(cloud, points, random).astype(np.result_type(cloud.dtype, np.float32))


def farthest_thinned(cloud: np.ndarray, points: int | None) -> np.ndarray:
    """An evenly spread subset, in the order of farthest point sampling from the first point."""
    if points is None or len(cloud) <= points:
        return cloud
    return cloud[farthest_points(torch.from_numpy(cloud[None, :, :3].copy()), points)[0].numpy()]


def thinned(cloud: np.ndarray, points: int | None, random: np.random.Generator) -> np.ndarray:
    """A random subset in the same order. The first rows of a scan would be only one end of it."""
    if points is None or len(cloud) <= points:
        return cloud
    return cloud[np.sort(random.choice(len(cloud), points, replace=False))]
