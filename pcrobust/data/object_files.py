"""Layouts with one text or mesh file per object. They are slow to parse, so the clouds are cached."""

import hashlib
import logging
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcrobust.data.locations import cache_folder
from pcrobust.data.reading.cloud import read_cloud, reading
from pcrobust.data.reading.stored import decoded
from pcrobust.data.reading.tables import read_table
from pcrobust.data.samples import FINGERPRINT_LENGTH, Samples
from pcrobust.errors import InputError
from pcrobust.support.files import replacing
from pcrobust.support.hashing import derive_seed, digest

logger = logging.getLogger("pcrobust")

# Raise it when the same files would give other points.
_PARSER_VERSION = 4


class ObjectFile(NamedTuple):
    """One cloud or mesh of a dataset."""

    id: str
    class_name: str
    path: Path


def read_objects(
    files: Sequence[ObjectFile],
    class_names: Sequence[str],
    read: Callable[[ObjectFile], np.ndarray],
    settings: Any,
) -> Samples:
    """What `read` makes of each file, cached until one changes. `settings`: what else `read` depends on."""
    if not files:
        raise InputError("the split has no objects")
    for file in files:
        if file.class_name not in class_names:
            raise InputError(f"{file.path} is of the unknown class {file.class_name!r}")
        if not file.path.is_file():
            raise InputError(f"{file.path} is listed, but missing")
    ids, labels = [file.id for file in files], [class_names.index(file.class_name) for file in files]
    # The time of the last change of status moves even where a copy keeps the time of modification.
    stats = [(str(file.path.resolve()), file.path.stat()) for file in files]
    stamps = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
    cached = cache_folder() / "parsed" / f"{digest(_PARSER_VERSION, ids, stamps, settings)}.npz"
    try:
        with np.load(cached) as stored:
            points, lengths, origins = stored["points"], stored["lengths"], stored["origins"].tolist()
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        logger.info("Reading %d files; later runs will use a cache", len(files))
        clouds = list(map(read, files))
        lengths, points = np.array(list(map(len, clouds))), np.concatenate(clouds)
        origins = [hashlib.sha256(file.path.read_bytes()).hexdigest()[:FINGERPRINT_LENGTH] for file in files]
        with replacing(cached) as scratch, scratch.open("wb") as output:
            np.savez(output, points=points, lengths=lengths, origins=origins)
    samples = Samples.of(np.split(points, lengths.cumsum()[:-1]), labels, ids, class_names)
    return replace(samples, origins=dict(zip(samples.ids, origins, strict=True)))


def first_points(file: ObjectFile, points: int, normals: bool = False) -> np.ndarray:
    """At most that many first rows of a text file, or that many points on a mesh."""
    if file.path.suffix.lower() != ".txt":
        return read_cloud(file.path, points, normals, seed=derive_seed(file.id)).astype(np.float32)
    with reading(file.path):
        cloud = read_table(decoded(file.path), normals, most=points)
        if normals and cloud.shape[1] != 6:
            raise ValueError("it has no normals")
    return cloud.astype(np.float32)
