"""The kit that datasets are written from. docs/kit.md lists it."""

from pcrobust.data.array_files import ARRAY_SUFFIXES, read_arrays
from pcrobust.data.downloads import Archive
from pcrobust.data.object_files import ObjectFile, first_points, read_objects
from pcrobust.data.reading.cloud import farthest_thinned, thinned
from pcrobust.data.reading.meshes import sample_surface
from pcrobust.data.samples import MAX_POINTS, class_key
from pcrobust.geometry.frame import UpAxis, to_unit_ball, y_up
from pcrobust.support.files import read_text
from pcrobust.support.hashing import derive_seed

__all__ = [
    "MAX_POINTS",
    "class_key",
    "to_unit_ball",
    "y_up",
    "UpAxis",
    "thinned",
    "farthest_thinned",
    "sample_surface",
    "ARRAY_SUFFIXES",
    "read_arrays",
    "ObjectFile",
    "read_objects",
    "first_points",
    "Archive",
    "read_text",
    "derive_seed",
]
