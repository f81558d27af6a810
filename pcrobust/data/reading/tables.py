"""Points in text, one a line, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

_NUMBER = re.compile(
    r"[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)|#[A-Z/0]+[!?]?", re.IGNORECASE
)
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]{3,}[!?]?\s*([,;\t]|[-\d]|$))|//|%)")  # unlike a spreadsheet's #N/A
_BLANK = re.compile(r'[\s,;"]*')
_DECORATION = re.compile(r"[(\[].*|_m$|^(points?|position|pos|coord)|[\W_]")  # as in "X [m]" or "pos_x"
_NAMES = ("x", "y", "z", "nx", "ny", "nz")
_ENOUGH = 500  # characters, to tell what a line is

Line = tuple[int, str]  # its number, and its text


def parse_points(text: str, width: int = 3, most: int | None = None) -> np.ndarray:
    """(n, width): the first `most` points, with their normals for a width of 6. Raises ValueError."""
    lines = [line for line in enumerate(text.splitlines(), 1) if not _BLANK.fullmatch(line[1])]
    start = next((index for index, (_, line) in enumerate(lines) if _is_data(line)), None)
    if start is None:
        raise ValueError("no line holds three numbers" if lines else "it is empty")
    rows = [line for line in lines[start:] if not _COMMENT.match(line[1])]
    heading = lines[start - 1][1].strip() if start else ""
    if heading.isdigit() and int(heading) != len(rows):  # as in a PTS file
        raise ValueError(f"it announces {heading} points, but has {len(rows)}")
    rows, delimiter = rows[:most], _delimiter(rows[0][1])
    found, filled = _common_width(rows, delimiter), len(_split(rows[0][1].rstrip(",; \t"), delimiter))
    columns = _header_columns(lines[start - 1], delimiter, width, range(filled, found + 1)) if start else []
    if found < width:
        raise ValueError(f"line {rows[0][0]} has {found} values, not {width}")
    points = _numbers(rows, delimiter, columns or range(width))
    if not columns:
        _refuse_numbering(rows, delimiter, points, filled > width)
    return points


def _is_data(line: str) -> bool:
    fields = re.split(r'[\s;"]+|,(?!\d)|,(?=[^\s;]*[.,])|(?<=\D),|(?<=\.\d),', line[:_ENOUGH])
    return not _COMMENT.match(line) and sum(bool(_NUMBER.fullmatch(field)) for field in fields) >= 2


def _delimiter(line: str) -> str | None:
    """None stands for any white space."""
    if ";" in line:
        return ";"
    if "," in line and not re.search(r"\d\s+[-+]?\d", line):
        return ","
    return "\t" if "\t" in line and " " not in line.strip() else None


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    if '"' in line:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return line.split(delimiter)


def _header_columns(heading: Line, delimiter: str | None, width: int, widths: range) -> list[int]:
    """Where the line above rows of one of `widths` puts the wanted columns. Nothing, if it is no header."""
    number, text = heading
    words = _split(
        text.strip().lstrip("#/% ").rstrip(",;"), delimiter if delimiter and delimiter in text else None
    )
    names = [_DECORATION.sub("", word.strip(' "').lower()).replace("normal", "n") for word in words]
    fits, is_comment = len(names) in widths, _COMMENT.match(text)
    if fits and not is_comment and any("." in word and _NUMBER.fullmatch(word) for word in words):
        raise ValueError(f"line {number} is neither a header nor a point")
    if len(set(names) & set(_NAMES[:3])) < 2 or (is_comment and not fits):
        return []
    if not fits:
        raise ValueError(f"the header names {len(names)} columns, but the rows have {widths.start}")
    for name in _NAMES[:width]:
        if names.count(name) != 1:
            raise ValueError(f"the header has {names.count(name)} columns named {name}")
    return [names.index(name) for name in _NAMES[:width]]


def _common_width(rows: Sequence[Line], delimiter: str | None) -> int:
    """A value that is missing or split in two would shift those after it."""
    widths = [len(_split(line, delimiter)) for _, line in rows]
    usual = Counter(widths).most_common(1)[0][0]
    for (number, _), width in zip(rows, widths, strict=True):
        if width != usual:
            raise ValueError(f"line {number} has {width} values, where others have {usual}")
    return usual


def _numbers(rows: Sequence[Line], delimiter: str | None, columns: Sequence[int]) -> np.ndarray:
    lines = [line.replace("\u2212", "-") for _, line in rows]
    if delimiter != "," and any("," in line for line in lines):
        commas = [
            f for line in lines for i, f in enumerate(_split(line, delimiter)) if i in columns and "," in f
        ]
        if commas and all(re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", field) for field in commas):
            raise ValueError(f"the comma in {commas[0]} may mark decimals or thousands; use a decimal point")
        lines = [line.replace(",", ".") for line in lines]
    try:
        return np.loadtxt(lines, delimiter=delimiter, quotechar='"', comments=None, usecols=columns, ndmin=2)
    except ValueError as error:
        # NumPy counts only the lines that it was given.
        raise ValueError(
            re.sub(r"at row (\d+)", lambda row: f"in line {rows[int(row[1])][0]}", str(error))
        ) from None


def _refuse_numbering(rows: Sequence[Line], delimiter: str | None, points: np.ndarray, spare: bool) -> None:
    """Without names, the numbers that a table gives its rows or columns would pass for coordinates."""
    advice = "add a header that names x, y and z"
    if spare and len(points) > 2 and points[0, 0] in (0, 1) and (np.diff(points[:, 0]) == 1).all():
        raise ValueError(f"the first column may number the rows; {advice}")
    if _split(rows[0][1], delimiter)[:3] == ["0", "1", "2"] and (points % 1).any():
        raise ValueError(f"line {rows[0][0]} may number the columns; {advice}")
