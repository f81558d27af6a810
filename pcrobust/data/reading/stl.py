"""STL, in text and binary. Each triangle has its own three corners."""

import re
from pathlib import Path

import numpy as np

from pcrobust.data.reading.stored import Lists, Stored, check_count, limited, numbers_in

_HEADER_BYTES = 84  # the last four are the count
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def read_stl(path: Path, normals: bool) -> Stored:
    content = path.read_bytes()
    count = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    size = _HEADER_BYTES + count * _TRIANGLE.itemsize
    # Some binary files start with "solid" too, so only the size can tell.
    if size <= len(content) and not content[size:].strip(b" \r\n\0"):
        corners = np.frombuffer(content, _TRIANGLE, limited(count), _HEADER_BYTES)["corners"].astype(float)
    else:
        corners = _corners_in_text(content.lower())
    points = corners.reshape(-1, 3)
    return Stored(points, Lists(np.full(len(points) // 3, 3), np.arange(len(points))))


def _corners_in_text(text: bytes) -> np.ndarray:
    if text.rfind(b"endsolid") <= text.rfind(b"endloop"):
        raise ValueError("it is cut short, or is not STL")
    facets = re.sub(rb"solid[^\r\n]*", b"", text)  # a solid's name may hold any word
    corners = numbers_in(b" ".join(re.findall(rb"vertex((?:\s++[-+.\dni]\S*+){3})", facets)))
    check_count(len(corners), 9 * facets.count(b"endloop"), "coordinates")
    return corners
