"""Points in text, one a line. docs/datasets.md states the grammar; NumPy parses the numbers."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcrobust.data.reading.columns import AXES, axes_named, named_columns, unnamed_points

Columns = Sequence[int | str]

DELIMITERS = (";", "\t", ",", " ")  # a space stands for any white space
_ERROR_CELL = r"#(?:N/A|VALUE!|REF!|DIV/0!|NUM!|NAME\?|NULL!)"  # from a spreadsheet: a lost value, no comment
_NUMBER = re.compile(rf"[-+]?((\d+([.,]\d{{3}})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)|{_ERROR_CELL}", re.I)
_BLANK = re.compile(r'[\s,;"]*')
_COMMENT = re.compile(rf'[\s"]*+(?!{_ERROR_CELL})(#+|//|%)')
_COUNT = re.compile(r"\s*+([0-9]{1,12})[\s,;]*+")
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 20, 20_000
_MOST_HEADING_LINES = 1000
_SETTLE = "say which are x, y and z with `columns`"


class Line(NamedTuple):
    number: int
    text: str


def read_table(
    text: str,
    normals: bool = False,
    columns: Columns | None = None,
    delimiter: str | None = None,
    most: int | None = None,
) -> np.ndarray:
    """The first `most` points, (n, 3), or (n, 6) if `normals` are wanted and found. Raises ValueError."""
    numbered = enumerate(text.replace("\u2212", "-").split("\n"), 1)
    lines = [Line(number, line) for number, line in numbered if not _BLANK.fullmatch(line)]
    if not lines:
        raise ValueError("it is empty")
    table = _Table(lines, delimiter)
    rows = table.rows[:most]
    table.check_widths(rows)
    if columns:
        return table.numbers(rows, table.places_of(columns[: 6 if normals else 3]))
    if named := table.named_places(normals):
        return table.numbers(rows, named)
    return table.unnamed_points(rows, normals)


class _Table:
    """The lines above the first row are the heading: titles, comments, a header and a count."""

    def __init__(self, lines: list[Line], delimiter: str | None) -> None:
        content = [line for line in lines if not _COMMENT.match(line.text)]
        sample = [
            line.text[:_SAMPLED_CHARACTERS] for line in content[:_SAMPLED_LINES] + content[-_SAMPLED_LINES:]
        ]
        self.delimiter = delimiter or max(
            DELIMITERS, key=lambda mark: sum(_numbers_in(_split(text, mark)) for text in sample)
        )
        numeric = [fields for fields in map(self.split, sample) if _numbers_in(fields) >= 2]
        if not numeric:
            raise ValueError("no line holds three numbers; if it has an unusual separator, set `delimiter`")
        self.width = Counter(map(len, numeric)).most_common(1)[0][0]
        self.filled = sorted({n for row in numeric if len(row) == self.width for n, x in enumerate(row) if x})
        first = next((line for line in content[:_MOST_HEADING_LINES] if self._is_row(line.text)), None)
        if first is None:
            raise ValueError(f"none of its first {_MOST_HEADING_LINES} lines is a point")
        below = [line for line in content if line.number >= first.number]
        named = any(
            {*AXES[:3]} <= {*axes_named(self._names(line))}
            for line in lines[: lines.index(first)][-_SAMPLED_LINES:]
        )
        if not named and self._numbers_the_columns(below):
            below = below[1:]
        self.heading = [line for line in lines if line.number < below[0].number][-_MOST_HEADING_LINES:]
        counts = [line for line in self.heading if _COUNT.fullmatch(line.text)]
        # Files that were joined repeat their heading.
        repeated = {line.text for line in self.heading if line.number < first.number and line not in counts}
        self.rows = _counted_rows(counts[-1:] + [line for line in below if line.text not in repeated])

    def split(self, text: str) -> list[str]:
        return _split(text, self.delimiter)

    def _is_row(self, text: str) -> bool:
        fields = self.split(text[:_SAMPLED_CHARACTERS])
        numbers = _numbers_in(fields)
        mostly_numbers = 2 * numbers > sum(map(bool, fields)) and not _COUNT.fullmatch(text)
        return mostly_numbers or (numbers >= 2 and len(fields) == self.width)

    def _numbers_the_columns(self, rows: list[Line]) -> bool:
        """As pandas does, when they have no names."""
        fields = list(filter(None, self.split(rows[0].text)))
        counts_up = fields == list(map(str, range(len(fields))))
        return counts_up and any("." in line.text for line in rows[1:_SAMPLED_LINES])

    def check_widths(self, rows: Sequence[Line]) -> None:
        """A value that is missing, or split in two, would shift those after it."""
        for number, text in rows:
            if (width := len(self.split(text))) != self.width:
                raise ValueError(f"line {number} has {width} values, where others have {self.width}")
        if len(self.filled) < 3:
            raise ValueError(f"line {rows[0].number} has {len(self.filled)} values, not 3")

    def _names(self, line: Line) -> list[str]:
        text = line.text[:_SAMPLED_CHARACTERS]
        if comment := _COMMENT.match(text):
            text = re.sub(r"^\s*+\w++:\s", "", text[comment.end() :])  # as in "# columns: x y z"
        if self.delimiter != " " and self.delimiter in text:
            return self.split(text)
        return re.findall(r'"[^"]*"|[^\s,;]+', re.sub(r"\s[(\[][^()\[\]]*[)\]]", "", text))

    def _fits(self, names: Sequence[str]) -> bool:
        return max((n for n, name in enumerate(names) if name), default=-1) in range(
            self.filled[-1], self.width
        )

    def places_of(self, columns: Columns) -> list[int]:
        wanted = {column for column in columns if isinstance(column, str)}
        headers = ([name.strip('"') for name in self._names(line)] for line in reversed(self.heading))
        header = next((names for names in headers if wanted <= set(names) and self._fits(names)), [])
        for name in wanted:
            if header.count(name) != 1:
                raise ValueError(f"it has no header of {self.width} names with one of each of `columns`")
        places = [header.index(column) if isinstance(column, str) else column for column in columns]
        if max(places) >= self.width:
            raise ValueError(f"`columns` counts from 0 to {self.width - 1} here, so it has no {max(places)}")
        return places

    def named_places(self, normals: bool) -> list[int] | None:
        """Those that the header gives, if there is one. It is matched or refused."""
        for line in reversed(self.heading):
            names = self._names(line)
            axes = [axis for axis in axes_named(names) if axis in AXES[:3]]
            if len(set(axes)) >= 2 and self._fits(names):
                try:
                    return named_columns(names, normals)
                except ValueError as error:
                    raise ValueError(f"{error}; {_SETTLE}") from None
            xyz_first = _COMMENT.match(line.text) and axes_named(names[:3]) == axes
            if len(set(axes)) == 3 and not (tuple(axes) == AXES[:3] and (len(self.filled) == 3 or xyz_first)):
                raise ValueError(
                    f"line {line.number} names {len(names)} columns, but the rows have {len(self.filled)}; "
                    + _SETTLE
                )
        for number, text in self.heading:
            if not _COMMENT.match(text) and self._fits(self.split(text)):
                raise ValueError(
                    f"line {number} ({text.strip():.60}) is no point, and as a header it does not name "
                    f"x, y and z; {_SETTLE}"
                )
        return None

    def unnamed_points(self, rows: Sequence[Line], normals: bool) -> np.ndarray:
        if len(self.filled) > max(12, len(self.rows)):
            raise ValueError(
                f"it has {len(self.rows)} rows of {len(self.filled)} values, so each row may be an axis; "
                f"transpose it, or {_SETTLE}"
            )
        first_row = self.split(rows[0].text)
        spare = itertools.takewhile(lambda place: _NUMBER.fullmatch(first_row[place]), self.filled[3:6])
        table = self.numbers(rows, self.filled[:3])
        whole = ~(table % 1).any(0)
        counts = len(table) > 2 and (np.diff(table[:, 0]) == 1).all()
        if (extra := list(spare)) and whole[0] and len(table) > 1:
            fractions_follow = (
                not whole[1:].any() and (self.numbers(rows[:_SAMPLED_LINES], extra[:1]) % 1).any()
            )
            if counts or fractions_follow:
                raise ValueError(f"the first column may number the rows, or be a label; {_SETTLE}")
        return (
            unnamed_points(np.hstack([table, self.numbers(rows, extra)]), True)
            if normals and extra
            else table
        )

    def numbers(self, rows: Sequence[Line], places: Sequence[int]) -> np.ndarray:
        lines = [line.text for line in rows]
        delimiter: str | None = None if self.delimiter == " " else self.delimiter
        used = places
        if any("," in text and (delimiter != "," or '"' in text) for text in lines):
            cells = [[fields[place] for place in places] for fields in map(self.split, lines)]
            _check_commas([cell for row in cells for cell in row])
            lines, delimiter, used = (
                [";".join(row).replace(",", ".") for row in cells],
                ";",
                range(len(places)),
            )
        try:
            return np.loadtxt(lines, delimiter=delimiter, quotechar='"', comments=None, usecols=used, ndmin=2)
        except ValueError as error:
            # NumPy counts only the lines and columns that it was given.
            message = re.sub(r"at row (\d+).*", lambda row: f"in line {rows[int(row[1])].number}", str(error))
            raise ValueError(message) from None


def _split(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.split() if delimiter == " " else list(map(str.strip, text.split(delimiter)))
    text = " ".join(text.split()) if delimiter == " " else text
    return list(map(str.strip, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))))


def _numbers_in(fields: Sequence[str]) -> int:
    return sum(len(field) < 400 and bool(_NUMBER.fullmatch(field)) for field in fields)


def _counted_rows(lines: Sequence[Line]) -> list[Line]:
    """If the first line is a lone count, as in a PTS file, each such line announces the rows below it."""
    if not _COUNT.fullmatch(lines[0].text):
        return list(lines)
    counts = {n: int(found[1]) for n, line in enumerate(lines) if (found := _COUNT.fullmatch(line.text))}
    for start, end in itertools.pairwise([*counts, len(lines)]):
        if counts[start] != end - start - 1:
            raise ValueError(
                f"line {lines[start].number} announces {counts[start]} points, but has {end - start - 1}"
            )
    return [line for n, line in enumerate(lines) if n not in counts]


def _check_commas(cells: Sequence[str]) -> None:
    commas = [cell for cell in cells if "," in cell]
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise ValueError(f"the comma in {commas[0]} may mark decimals or thousands; use a decimal point")
    if commas and (dotted := next((cell for cell in cells if "." in cell), None)):
        raise ValueError(f"it has both {commas[0]:.30} and {dotted:.30}; use one decimal mark and no other")
