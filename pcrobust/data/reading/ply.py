"""PLY, in its ASCII and both binary forms."""

import re
import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcrobust.data.reading.columns import named_points
from pcrobust.data.reading.stored import MAX_FILE_POINTS, Lists, Stored, limited, numbers_in

_TYPES = {
    name: code
    for code, names in zip(
        "bBhHiIqQfd",
        ("char int8", "uchar uint8", "short int16", "ushort uint16", "int int32", "uint uint32")
        + ("int64", "uint64", "float float32", "double float64"),
        strict=True,
    )
    for name in names.split()
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MOST_HEADER_BYTES = 2**20


class _Property(NamedTuple):
    name: str
    code: str  # as in the struct module
    length_code: str | None = None  # of a list


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)


def read_ply(path: Path, normals: bool) -> Stored:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    start = re.match(rb"ply[ \t]*(\r\n|\r|\n)", content, re.IGNORECASE)
    # Binary data may begin with a line feed, so the header's last line ends as its first does.
    end = start and re.search(
        rb"[\r\n][ \t]*end_header[ \t]*" + (rb"\r" if start[1] == b"\r" else rb"\r?\n"),
        content[:_MOST_HEADER_BYTES],
    )
    if not end:
        raise ValueError("it has no header from `ply` to `end_header`")
    form, elements = _header(content[: end.start()])
    body = _Body(content[end.end() :], form)
    values = {element.name: body.read(element) for element in elements}
    body.check_end()
    scalars = [
        (name, column) for name, column in values.get("vertex", {}).items() if not isinstance(column, Lists)
    ]
    return Stored(named_points(scalars, normals), _faces(values))


def _header(header: bytes) -> tuple[str, list[_Element]]:
    form, elements = None, list[_Element]()
    for line in header.splitlines()[1:]:
        match line.decode("latin-1").split():
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                form = name
            case ["element", name, count] if count.isdecimal() and all(
                name != e.name for e in elements[-99:]
            ):
                elements.append(_Element(name, limited(int(count))))
            case ["property", "list", length, kind, name] if elements and {length, kind} <= _TYPES.keys():
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[length]))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[kind]))
            case words:
                raise ValueError(f"its header has the invalid line {' '.join(words)!r:.80}")
    if form is None:
        raise ValueError("its header has no format line")
    return form, elements


class _Body:
    """ASCII is turned into an array of doubles first, and then read as binary is."""

    def __init__(self, content: bytes, form: str) -> None:
        self._text, self._order, self._place = form == "ascii", _BYTE_ORDERS[form], 0
        self._content = numbers_in(content).tobytes() if self._text else content

    def read(self, element: _Element) -> dict[str, np.ndarray | Lists]:
        properties, start = element.properties, self._place
        if len({prop.name for prop in properties}) < len(properties):
            raise ValueError(f"its {element.name} has two properties of one name")
        if not element.count or not properties:
            return {prop.name: np.zeros(0) for prop in properties if not prop.length_code}
        try:
            lengths = [len(values) for values in self._record(properties)]
            self._place = start
            columns = self._alike(element, lengths) or self._one_by_one(element)
        except struct.error:
            raise ValueError(f"it ends before its {element.count} {element.name} elements do") from None
        return {
            prop.name: column
            if prop.length_code
            else column.values.astype("f4" if prop.code == "f" else column.values.dtype)
            for prop, column in zip(properties, columns, strict=True)
        }

    def check_end(self) -> None:
        rest = self._content[self._place :]
        if rest if self._text else rest.strip(b" \t\r\n\0"):
            raise ValueError("it holds more than its header announces")

    def _alike(self, element: _Element, lengths: list[int]) -> list[Lists] | None:
        """All records at once, if their lists are as long as those of the first."""
        layout: list[Any] = []
        for n, (prop, length) in enumerate(zip(element.properties, lengths, strict=True)):
            layout += [(f"length{n}", self._format(prop.length_code))] if prop.length_code else []
            layout.append((f"values{n}", self._format(prop.code), (length,)))
        kind = np.dtype(layout)
        if (size := element.count * kind.itemsize) > len(self._content) - self._place:
            if len(layout) == len(lengths):
                raise struct.error
            return None
        table = np.frombuffer(self._content, kind, element.count, self._place)
        if any((table[name] != table[name][0]).any() for name, *_ in layout if name.startswith("length")):
            return None
        self._place += size
        return [
            Lists(np.broadcast_to(length, element.count), table[f"values{n}"].reshape(-1))
            for n, length in enumerate(lengths)
        ]

    def _one_by_one(self, element: _Element) -> list[Lists]:
        columns = [(array("q"), array("d")) for _ in element.properties]
        for _ in range(element.count):
            for (lengths, values), items in zip(columns, self._record(element.properties), strict=True):
                lengths.append(len(items))
                values.extend(items)
        return [Lists(np.array(lengths), np.array(values)) for lengths, values in columns]

    def _record(self, properties: list[_Property]) -> Iterator[tuple[float, ...]]:
        for prop in properties:
            length = self._take(prop.length_code, 1)[0] if prop.length_code else 1
            if not 0 <= length <= MAX_FILE_POINTS or length % 1:
                raise ValueError(f"a list of {prop.name} has the length {length:g}")
            yield self._take(prop.code, int(length))

    def _take(self, code: str, count: int) -> tuple[float, ...]:
        form = self._format(code, count)
        values = struct.unpack_from(form, self._content, self._place)
        self._place += struct.calcsize(form)
        return values

    def _format(self, code: str, count: int | str = "") -> str:
        return f"{self._order}{count}{'d' if self._text else code}"


def _faces(values: dict[str, dict[str, np.ndarray | Lists]]) -> Lists | None:
    for element in "face", "tristrips":
        for name in "vertex_indices", "vertex_index":
            if isinstance(lists := values.get(element, {}).get(name), Lists):
                return lists if element == "face" else _strips_as_triangles(lists)
    return None


def _strips_as_triangles(strips: Lists) -> Lists:
    """Each index makes a triangle with the two before it, in turns reversed. -1 starts a new strip."""
    corners = np.insert(strips.values.astype(float), strips.lengths.cumsum(), -1)
    places = np.arange(len(corners))
    odd = (places - np.maximum.accumulate(np.where(corners < 0, places, -1)))[:-2] % 2 == 0
    triples = np.stack([corners[:-2], corners[1:-1], corners[2:]], 1)
    triples = np.where(odd[:, None], triples[:, ::-1], triples)[(triples != -1).all(1)]
    return Lists(np.full(len(triples), 3), triples.reshape(-1))
