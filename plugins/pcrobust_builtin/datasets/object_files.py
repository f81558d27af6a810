"""Layouts with one text or mesh file per object. They are slow to parse, so the clouds are cached."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcrobust import InputError, Samples
from pcrobust.datasets import cache_folder
from pcrobust.files import read_text
from pcrobust.hashing import derive_seed, digest
from pcrobust.running.store import Entry, Store
from pcrobust_builtin.datasets.surfaces import sample_surface

logger = logging.getLogger("pcrobust")

# Raise it when the same files would give other points.
_PARSER_VERSION = 2


class ObjectFile(NamedTuple):
    id: str
    class_name: str
    path: Path


def read_objects(files: Sequence[ObjectFile], class_names: Sequence[str], points: int) -> Samples:
    """The first `points` rows of each text file, or that many points on each mesh."""
    if not files:
        raise InputError("the split has no objects")
    for file in files:
        if file.class_name not in class_names:
            raise InputError(f"{file.path} is of the unknown class {file.class_name!r}")
        if not file.path.is_file():
            raise InputError(f"{file.path} is listed, but missing")
    ids, labels = [file.id for file in files], [class_names.index(file.class_name) for file in files]

    def parse() -> Entry:
        logger.info("Reading %d files; later runs will use a cache", len(files))
        return Entry({"points": np.array([_read(file, points) for file in files])})

    stamps = [
        (str(file.path.resolve()), file.path.stat().st_size, file.path.stat().st_mtime_ns) for file in files
    ]
    entry = Store(cache_folder() / "parsed").fetch(
        f"{digest(_PARSER_VERSION, ids, stamps, points)}.h5", parse
    )
    return Samples.of(entry.arrays["points"], labels, ids, class_names)


def _read(file: ObjectFile, points: int) -> np.ndarray:
    try:
        if file.path.suffix.lower() == ".txt":
            return _first_rows(file.path, points).astype(np.float32)
        random = np.random.default_rng(derive_seed(file.id))
        return sample_surface(_triangles(file.path), points, random).astype(np.float32)
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"{file.path} cannot be read: {error}") from None


def _first_rows(path: Path, points: int) -> np.ndarray:
    lines = read_text(path).strip().splitlines()
    if not lines:
        raise ValueError("it is empty")
    delimiter = next((mark for mark in ";," if mark in lines[0]), None)
    rows = [line for line in lines if line.strip()][:points]
    # A row that starts with a spreadsheet's #N/A must not pass for a comment.
    xyz = np.loadtxt(rows, delimiter=delimiter, quotechar='"', comments=None, usecols=(0, 1, 2), ndmin=2)
    return np.resize(xyz, (points, 3))


def _triangles(path: Path) -> np.ndarray:
    import trimesh  # slow to import, and most runs read no mesh

    triangles = trimesh.load_mesh(path, process=False, skip_materials=True).triangles
    # trimesh accepts an OFF file that ends early.
    counts = re.match(r"\s*OFF\s*\d+\s+(\d+)", read_text(path)) if path.suffix.lower() == ".off" else None
    if counts and len(triangles) < int(counts[1]):
        raise ValueError(f"it ends before its {counts[1]} faces do")
    if not trimesh.triangles.area(triangles).sum() > 0:
        raise ValueError("it has no surface, or has NaN coordinates")
    return triangles
