"""What a reader gives, and the checks that readers share."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAX_FILE_POINTS = 10_000_000


class Lists(NamedTuple):
    """Lists of any lengths, one after another."""

    lengths: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Stored:
    points: np.ndarray  # (n, 3), or (n, 6) if normals were asked for and found
    faces: Lists | None = None  # of a mesh: each polygon's rows in `points`


def limited(count: int) -> int:
    """A count from a header, before anything is allocated for it."""
    if not 0 <= count <= MAX_FILE_POINTS:
        raise ValueError(f"it announces {count:,} elements; the limit is {MAX_FILE_POINTS:,}")
    return count


def check_count(found: int, announced: int, what: str) -> None:
    if found != announced:
        raise ValueError(
            f"it ends before its {announced} {what} do" if found < announced else f"it has too many {what}"
        )


def numbers_in(text: str | bytes) -> np.ndarray:
    """All of them, between any white space."""
    try:
        return np.fromstring(text, sep=" ") if text.strip() else np.zeros(0)
    except ValueError:
        raise ValueError("it has something else where a number belongs") from None


def decoded(path: Path) -> str:
    """Only titles, comments and names can be other than ASCII, so a wrong byte costs no number."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    return text
