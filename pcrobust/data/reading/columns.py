"""Which columns of a table hold the coordinates and the normals."""

import re
from collections.abc import Sequence

import numpy as np

from pcrobust.geometry.normals import are_unit_vectors

AXES = ("x", "y", "z", "nx", "ny", "nz")
_UNITS = re.compile(r"[(\[](?!\d[)\]]).*|[ _/](m|mm|cm|ft)$")
_PLACE = "(?:points?|position|pos|coord(?:inate)?s?|vertex)"
_COORDINATE = re.compile(f"{_PLACE}?([xyz]){_PLACE}?|{_PLACE}([012])")
_NORMAL = re.compile("(?:n|norm|normals?)([xyz012])|([xyz])normal")
_SURVEYORS = {"east": "x", "easting": "x", "north": "y", "northing": "y"}
_SURVEYORS |= dict.fromkeys(("elevation", "elev", "height", "altitude"), "z")


def axes_named(names: Sequence[str]) -> list[str | None]:
    """The one of `AXES` that each name stands for. A surveyor's word is the second choice."""
    words = [re.sub(r"[\W_]", "", _UNITS.sub("", name.strip().lower())) for name in names]
    axes = [_axis(word) for word in words]
    spare = {word: axis for word, axis in _SURVEYORS.items() if axis not in axes}
    return [axis or spare.get(word) for axis, word in zip(axes, words, strict=True)]


def _axis(word: str) -> str | None:
    for prefix, pattern in ("", _COORDINATE), ("n", _NORMAL):
        if found := pattern.fullmatch(word):
            return prefix + (found[1] or found[2]).translate(str.maketrans("012", "xyz"))
    return None


def named_columns(names: Sequence[str], normals: bool) -> list[int]:
    """The places of x, y and z and, if `normals` are wanted and named, theirs."""
    axes = axes_named(names)
    wanted = AXES if normals and set(AXES[3:]) & set(axes) else AXES[:3]
    for axis in wanted:
        if axes.count(axis) != 1:
            raise ValueError(f"{axes.count(axis)} of its columns ({', '.join(names):.80}) stand for {axis}")
    return [axes.index(axis) for axis in wanted]


def named_points(fields: Sequence[tuple[str, np.ndarray]], normals: bool) -> np.ndarray:
    return np.stack([fields[place][1] for place in named_columns([name for name, _ in fields], normals)], 1)


def unnamed_points(table: np.ndarray, normals: bool) -> np.ndarray:
    """The first three columns and, if `normals` are wanted, the next three if they are unit vectors."""
    return table[..., : 6 if normals and are_unit_vectors(table[..., 3:6]) else 3]
