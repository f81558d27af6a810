"""OFF, Geomview's format, in text."""

import re
from pathlib import Path

import numpy as np

from pcrobust.data.reading.stored import Lists, Stored, check_count, decoded, limited, numbers_in

# ModelNet joins the keyword to the counts.
_HEADER = re.compile(r"\s*+(?:(?P<extras>(?:ST)?C?N?)(?P<homogeneous>4?)(?P<dimension>n?)OFF)?")


def read_off(path: Path, normals: bool) -> Stored:
    with path.open("rb") as file:
        if re.search(rb"OFF\s+BINARY", file.readline(100)):
            raise ValueError("it is binary OFF, which is not read; save it as text")
    text = re.sub("#.*", "", decoded(path))
    header = _HEADER.match(text)
    assert header
    extras = header["extras"] or ""
    counts = re.compile(
        r"\s*+3\s" * bool(header["dimension"]) + r"\s*+(\d{1,12})\s++(\d{1,12})(?:[ \t]++\d++)?"
    ).match(text, header.end())
    if not counts:
        raise ValueError("it does not start with OFF and the counts of a mesh in three dimensions")
    axes = 4 if header["homogeneous"] else 3
    used = axes + 3 * ("N" in extras)
    vertices, faces, body = limited(int(counts[1])), limited(int(counts[2])), text[counts.end() :]
    lines = [line for line in body.split("\n") if line.strip()]
    # Colours have no fixed length, so only line ends show where they stop.
    if len(lines) == vertices + faces:
        table, polygons = _by_lines(lines[:vertices], lines[vertices:], used)
    else:
        width = used + 4 * ("C" in extras) + 2 * ("ST" in extras)
        table, polygons = _by_counts(numbers_in(body), vertices, faces, width)
    xyz = table[:, :3] / table[:, 3:4] if axes == 4 else table[:, :3]
    return Stored(np.hstack([xyz, table[:, axes:used]]) if normals else xyz, polygons if faces else None)


def _by_lines(vertices: list[str], faces: list[str], width: int) -> tuple[np.ndarray, Lists]:
    if not vertices:
        raise ValueError("it has no points")
    table, rows = (
        np.loadtxt(vertices, usecols=range(width), ndmin=2, comments=None),
        list(map(str.split, faces)),
    )
    lengths = [int(row[0]) for row in rows]
    if any(not 0 <= length < len(row) for length, row in zip(lengths, rows, strict=True)):
        raise ValueError("a face has fewer corners than it announces")
    corners = " ".join(" ".join(row[1 : 1 + length]) for length, row in zip(lengths, rows, strict=True))
    return table, Lists(np.array(lengths, int), numbers_in(corners))


def _by_counts(values: np.ndarray, vertices: int, faces: int, width: int) -> tuple[np.ndarray, Lists]:
    place, starts = vertices * width, list[int]()
    while len(starts) < faces and place < len(values) and 0 <= values[place] < len(values):
        starts.append(place)
        place += 1 + int(values[place])
    check_count(len(starts), faces, "faces")
    check_count(len(values), place, "values")
    corners = np.delete(values, starts)[vertices * width :]
    return values[: vertices * width].reshape(-1, width), Lists(values[starts].astype(int), corners)
