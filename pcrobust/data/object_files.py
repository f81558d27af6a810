"""Layouts with one text or mesh file per object. They are slow to parse, so the clouds are cached."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcrobust.data.locations import cache_folder
from pcrobust.data.reading.cloud import read_cloud
from pcrobust.data.reading.tables import parse_points
from pcrobust.data.samples import Samples
from pcrobust.errors import InputError
from pcrobust.results.store import Entry, Store
from pcrobust.support.files import read_text
from pcrobust.support.hashing import derive_seed, digest

logger = logging.getLogger("pcrobust")

# Raise it when the same files would give other points.
_PARSER_VERSION = 3


class ObjectFile(NamedTuple):
    id: str
    class_name: str
    path: Path


def read_objects(
    files: Sequence[ObjectFile],
    class_names: Sequence[str],
    read: Callable[[ObjectFile], np.ndarray],
    settings: Any,
) -> Samples:
    """`settings`: whatever else `read` depends on."""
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
        return Entry.of_clouds({file.id: read(file) for file in files}, {})

    stamps = [
        (str(file.path.resolve()), file.path.stat().st_size, file.path.stat().st_mtime_ns) for file in files
    ]
    entry = Store(cache_folder() / "parsed").fetch(
        f"{digest(_PARSER_VERSION, ids, stamps, settings)}.h5", parse
    )
    return Samples.of(entry.clouds().values(), labels, ids, class_names)


def first_points(file: ObjectFile, points: int) -> np.ndarray:
    """The first rows of a text file, repeated if there are too few, or that many points on a mesh."""
    if file.path.suffix.lower() != ".txt":
        cloud = read_cloud(file.path, points, seed=derive_seed(file.id))
    else:
        text = read_text(file.path)
        try:
            cloud = parse_points(text, most=points)
        except ValueError as error:
            raise InputError(f"{file.path} cannot be read: {error}") from None
    return np.resize(cloud, (points, 3)).astype(np.float32)
