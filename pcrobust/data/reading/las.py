"""LAS and LAZ, through laspy. It allocates whatever a file announces, so the sizes are checked first."""

import struct
from pathlib import Path

import numpy as np

from pcrobust.data.reading.stored import Stored, check_count, limited

_BYTES_AT_ONCE = 2**24
_LEAST_RECORD_BYTES = 54  # of the variable-length records between the header and the points


def read_las(path: Path, normals: bool) -> Stored:
    import laspy

    _check_sizes(path.read_bytes())
    # The parallel decoder allocates for whole chunks.
    with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as file:
        count, step = limited(file.header.point_count), _BYTES_AT_ONCE // file.header.point_format.size
        chunks = [np.stack([chunk.x, chunk.y, chunk.z], 1) for chunk in file.chunk_iterator(step)]
    points = np.concatenate([np.zeros((0, 3)), *chunks])
    check_count(len(points), count, "points")
    return Stored(points)


def _check_sizes(content: bytes) -> None:
    if not content.startswith(b"LASF"):
        raise ValueError("it does not start with LASF")
    start, records, point_format = struct.unpack_from("<IIB", content, 96)
    if not records * _LEAST_RECORD_BYTES <= start <= len(content):
        raise ValueError("it ends before its header does")
    if point_format & 0x80:  # compressed
        (table,) = struct.unpack_from("<q", content, start)
        table = int.from_bytes(content[-8:], "little") if table == -1 else table
        if not start < table <= len(content) - 8 or struct.unpack_from("<I", content, table + 4)[0] > len(
            content
        ):
            raise ValueError("its table of compressed chunks is missing or damaged")
