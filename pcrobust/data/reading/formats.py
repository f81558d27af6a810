"""One reader per file format. Each gives what is stored, in its order and at its precision."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pcrobust.data.reading.tables import parse_points
from pcrobust.data.samples import is_channels_first
from pcrobust.support.files import read_text

MAX_FILE_POINTS = 10_000_000
_HEADER_BYTES = 2**16


@dataclass(frozen=True)
class Stored:
    points: np.ndarray  # (n, 3), or (n, 6) if normals were asked for and found
    triangles: np.ndarray | None = None  # (T, 3, 3), for a mesh


def _text(path: Path, normals: bool) -> Stored:
    return Stored(parse_points(read_text(path), 6 if normals else 3))


def _npy(path: Path, normals: bool) -> Stored:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.dtype.names:
        return Stored(_fields(array, normals))
    if array.ndim != 2 or array.shape[1] < 3 or is_channels_first(array.shape):
        raise ValueError(f"it has shape {array.shape}, not (points, 3)")
    return Stored(np.array(array[:, : 6 if normals else 3]))


def _pcd(path: Path, normals: bool) -> Stored:
    from pypcd4 import PointCloud

    count = _announced(path, rb"^POINTS\s+(\d+)")
    content = path.read_bytes()
    if re.search(rb"(?m)^DATA\s+ascii", content[:_HEADER_BYTES]):  # pypcd4 takes only single spaces
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    file: Any = io.BytesIO(content)
    points = _fields(np.atleast_1d(PointCloud.from_fileobj(file).pc_data), normals)
    _check_count(len(points), count, "points")
    return Stored(points[~np.isnan(points[:, :3]).any(1)])  # the format's mark for a pixel with no return


def _las(path: Path, normals: bool) -> Stored:
    import laspy

    with laspy.open(path) as file:
        count = _limited(file.header.point_count)
        points = file.read().xyz
    _check_count(len(points), count, "points")
    return Stored(points)


def _ply(path: Path, normals: bool) -> Stored:
    from trimesh.exchange.ply import load_ply

    count, faces = (_announced(path, rb"^element\s+%b\s+(\d+)" % name) for name in (b"vertex", b"face"))
    with path.open("rb") as file:
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    points, triangles = loaded["vertices"], _triangles(loaded["vertices"], loaded.get("faces"), faces)
    _check_count(len(points), count, "points")
    if normals and "vertex_normals" in loaded:
        points = np.hstack([points, loaded["vertex_normals"]])
    return Stored(points, triangles)


def _off(path: Path, normals: bool) -> Stored:
    from trimesh.exchange.off import load_off

    text = re.sub("#.*", "", read_text(path))
    counts = re.match(r"\s*C?OFF\s*(\d+)\s+(\d+)", text)
    if not counts:
        raise ValueError("it does not start with OFF and its counts")
    _limited(int(counts[1]))
    loaded = load_off(io.StringIO(text))
    return Stored(loaded["vertices"], _triangles(loaded["vertices"], loaded["faces"], int(counts[2])))


def _obj(path: Path, normals: bool) -> Stored:
    import trimesh

    text = read_text(path)
    # trimesh splits, repeats and leaves out vertices to suit the faces.
    points = parse_points("\n".join(re.findall(r"(?m)^[ \t]*v[ \t]+(.*)", text)))
    if not re.search(r"(?m)^[ \t]*f\s", text):
        return Stored(points)
    return Stored(
        points, trimesh.load_mesh(io.StringIO(text), "obj", process=False, skip_materials=True).triangles
    )


def _stl(path: Path, normals: bool) -> Stored:
    import trimesh

    triangles = np.array(trimesh.load_mesh(path, "stl", process=False).triangles)
    return Stored(triangles.reshape(-1, 3), triangles)


READERS: dict[str, Callable[[Path, bool], Stored]] = {
    **{".npy": _npy, ".ply": _ply, ".off": _off, ".obj": _obj, ".stl": _stl, ".pcd": _pcd, ".las": _las},
    **dict.fromkeys((".xyz", ".pts", ".txt", ".csv"), _text),
}


def _fields(table: np.ndarray, normals: bool) -> np.ndarray:
    names = {name.lower().replace("normal_", "n"): name for name in table.dtype.names or ()}
    if not {"x", "y", "z"} <= names.keys():
        raise ValueError("it has no fields x, y and z")
    wanted = ["x", "y", "z", *(name for name in ("nx", "ny", "nz") if normals and name in names)]
    return np.stack([table[names[name]].reshape(-1) for name in wanted], 1)


def _triangles(vertices: np.ndarray, faces: np.ndarray | None, announced: int) -> np.ndarray | None:
    from trimesh import Trimesh

    if not announced:
        return None
    triangles = np.array(Trimesh(vertices, faces, process=False).triangles)
    _check_count(min(len(triangles), announced), announced, "faces")
    return triangles


def _announced(path: Path, pattern: bytes) -> int:
    """A count from the header, before a library allocates for it."""
    with path.open("rb") as file:
        found = re.search(pattern, file.read(_HEADER_BYTES), re.MULTILINE)
    return _limited(int(found[1])) if found else 0


def _limited(count: int) -> int:
    if count > MAX_FILE_POINTS:
        raise ValueError(f"it announces {count:,} elements; the limit is {MAX_FILE_POINTS:,}")
    return count


def _check_count(found: int, announced: int, what: str) -> None:
    if found != announced:
        raise ValueError(
            f"it ends before its {announced} {what} do" if found < announced else f"it has too many {what}"
        )
