"""The reader for each suffix, and the formats that a library reads."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pcrobust.data.reading.columns import named_points, unnamed_points
from pcrobust.data.reading.las import read_las
from pcrobust.data.reading.obj import read_obj
from pcrobust.data.reading.off import read_off
from pcrobust.data.reading.pcd import read_pcd
from pcrobust.data.reading.ply import read_ply
from pcrobust.data.reading.stl import read_stl
from pcrobust.data.reading.stored import Stored
from pcrobust.data.samples import is_channels_first

TABLE_SUFFIXES = (".xyz", ".pts", ".txt", ".csv")


def _read_npy(path: Path, normals: bool) -> Stored:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if names := array.dtype.names:
        return Stored(named_points([(name, array[name].reshape(-1)) for name in names], normals))
    if array.ndim != 2 or array.shape[1] < 3 or is_channels_first(array.shape):
        raise ValueError(f"it has shape {array.shape}, not (points, 3)")
    return Stored(np.array(unnamed_points(array, normals)))


READERS: dict[str, Callable[[Path, bool], Stored]] = {
    **{".npy": _read_npy, ".ply": read_ply, ".off": read_off, ".obj": read_obj, ".stl": read_stl},
    **{".pcd": read_pcd, ".las": read_las, ".laz": read_las},
}
CLOUD_SUFFIXES = (*READERS, *TABLE_SUFFIXES)
