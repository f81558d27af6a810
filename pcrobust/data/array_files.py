"""Many clouds and their labels in one HDF5 or NPZ file."""

import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pcrobust.data.reading.columns import unnamed_points
from pcrobust.data.samples import Samples, fingerprint, is_channels_first
from pcrobust.errors import InputError

ARRAY_SUFFIXES = (".h5", ".hdf5", ".npz")
EXPORT_FORMAT = 1
MAX_BYTES = 2**32  # once unpacked
_POINTS, _LABELS = ("points", "data", "xyz", "clouds"), ("labels", "label", "y")


def read_arrays(
    path: Path,
    normals: bool = False,
    ids: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
) -> Samples:
    """The clouds of an HDF5 or NPZ file. Default ids: those in it, or else the file's name and the row."""
    try:
        with _opened(path) as file:
            points, labels = _array(file, _POINTS, True), _array(file, _LABELS, True)
            stored_ids, stored_names = (_texts(_array(file, (key,))) for key in ("ids", "class_names"))
            if "lengths" in file and "changed" in file:
                return _exported(file, points if normals else points[:, :3], labels)
            stored_normals = _array(file, ("normals", "normal")) if normals else None
        if points.ndim != 3 or points.shape[2] < 3 or is_channels_first(points.shape[1:]):
            raise InputError(f"the points have shape {points.shape}, not (clouds, points, 3)")
        if stored_normals is None:
            points = unnamed_points(points, normals)
        else:
            points = np.concatenate([points[..., :3], stored_normals], 2)
        if normals and points.shape[2] != 6:
            raise InputError("it has no normals: no array of that name, and no unit vectors after x, y and z")
        names = class_names or stored_names
        if labels.dtype.kind in "OSU":
            words = _texts(labels) or []
            names = names or sorted(set(words))
            labels = np.array([names.index(word) for word in words])
        if ids is None:
            ids = stored_ids or [f"{path.stem}:{row}" for row in range(len(points))]
        samples = Samples.of(points, labels, ids, names)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, TypeError, IndexError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or holds more than plain arrays: {error}") from None
    return replace(samples, origins=dict(zip(samples.ids, map(fingerprint, samples.points), strict=True)))


def _exported(file: Mapping[str, Any], points: np.ndarray, labels: np.ndarray) -> Samples:
    """What `pcrobust export` wrote: clouds of any sizes, one after another."""
    if (form := _array(file, ("format",), True)) != EXPORT_FORMAT:
        raise InputError(f"it has export format {form}; upgrade pcrobust to read it")
    lengths = _array(file, ("lengths",))
    if lengths.sum() != len(points):
        raise InputError(f"its lengths add up to {lengths.sum()} points, but it has {len(points)}")
    return Samples.of(np.split(points, lengths.cumsum()[:-1]), labels, _texts(_array(file, ("id",), True)))


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            yield file
    else:
        with h5py.File(path, "r") as file:
            arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            _check_size(sum(math.prod(item.shape) * item.dtype.itemsize for item in arrays.values()))
            yield arrays


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_BYTES // 2**30} GiB")


def _array(file: Mapping[str, Any], keys: tuple[str, ...], required: bool = False) -> Any:
    found = [key for key in keys if key in file]
    if len(found) > 1 or (required and not found):
        raise InputError(
            f"it must have one of the arrays {', '.join(keys)}; it has {', '.join(file) or 'none'}"
        )
    return file[found[0]][()] if found else None


def _texts(array: np.ndarray | None) -> list[str] | None:
    return (
        None if array is None else [x.decode() if isinstance(x, bytes) else str(x) for x in array.reshape(-1)]
    )
