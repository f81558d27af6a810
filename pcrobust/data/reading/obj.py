"""The vertices, normals and polygons of Wavefront OBJ."""

import re
from pathlib import Path

import numpy as np

from pcrobust.data.reading.meshes import check_faces
from pcrobust.data.reading.stored import Lists, Stored, decoded


def read_obj(path: Path, normals: bool) -> Stored:
    vertices: list[str] = []
    directions: list[str] = []
    faces: list[list[str]] = []
    defined: list[tuple[int, int]] = []  # by each face: a negative index counts back from there
    for line in re.sub(r"\\[ \t]*+\n", " ", re.sub("#.*", "", decoded(path))).split("\n"):
        match line.split(maxsplit=1):
            case ["v", values]:
                vertices.append(values)
            case ["vn", values]:
                directions.append(values)
            case ["f", corners]:
                faces.append(corners.split())
                defined.append((len(vertices), len(directions)))
            case ["v"]:
                raise ValueError(f"vertex {len(vertices) + 1} has no coordinates")
    if not vertices:
        raise ValueError("it has no points")
    points, lengths = _triples(vertices), np.array(list(map(len, faces)), int)
    known = np.repeat(np.array(defined, int).reshape(-1, 2), lengths, 0)
    rows = _rows([corner.partition("/")[0] for face in faces for corner in face], known[:, 0])
    polygons = Lists(lengths, rows) if faces else None
    if normals and directions:
        named = [f"{corner}//".split("/")[2] for face in faces for corner in face]
        found = _triples(directions)
        if named and all(named):
            check_faces(Lists(lengths, rows), len(points))
            chosen = _rows(named, known[:, 1])
            check_faces(Lists(lengths, chosen), len(found))
            found, by_corner = np.zeros_like(points), found[chosen]
            found[rows] = by_corner
        points = np.hstack([points, found]) if len(found) == len(points) else points
    return Stored(points, polygons)


def _triples(lines: list[str]) -> np.ndarray:
    """A weight or a colour may follow each."""
    return np.loadtxt(lines, usecols=range(3), ndmin=2, comments=None)


def _rows(indices: list[str], defined: np.ndarray) -> np.ndarray:
    numbers = np.fromiter(map(int, indices), int, len(indices))
    return np.where(numbers < 0, defined + numbers, numbers - 1)
