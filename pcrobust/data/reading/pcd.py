"""PCD, the Point Cloud Library's format, from version 0.5 to 0.7."""

import re
import struct
from pathlib import Path

import lzf
import numpy as np

from pcrobust.data.reading.columns import named_points
from pcrobust.data.reading.stored import Stored, check_count, limited, numbers_in

_MOST_HEADER_BYTES = 2**16
_MOST_UNPACKED_BYTES = 2**29
_MOST_PACKING = 100  # LZF spends at least 3 bytes on every 264
_TYPES = {"F4", "F8", *(kind + size for kind in "IU" for size in "1248")}


def read_pcd(path: Path, normals: bool) -> Stored:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    end = re.search(
        rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(\r\n|\r|\n)", content[:_MOST_HEADER_BYTES], re.IGNORECASE
    )
    if not end:
        raise ValueError("it has no header that ends in a DATA line")
    lines = (line.decode("latin-1").partition("#")[0].split() for line in content[: end.start()].splitlines())
    header = {words[0].upper(): words[1:] for words in lines if words}
    names = header.get("FIELDS") or header.get("COLUMNS", [])
    kinds, count = _field_types(header, len(names)), limited(_point_count(header))
    match end[1].lower():
        case b"ascii":
            columns = _ascii_columns(content[end.end() :], kinds, count)
        case b"binary":
            columns = _binary_columns(content[end.end() :], kinds, count)
        case b"binary_compressed":
            columns = _compressed_columns(content[end.end() :], kinds, count)
        case other:
            raise ValueError(f"its DATA is {other.decode():.30}, not ascii, binary or binary_compressed")
    fields = [
        (name, column[:, 0]) for name, column in zip(names, columns, strict=True) if column.shape[1] == 1
    ]
    points = named_points(fields, normals)
    return Stored(points[~np.isnan(points[:, :3]).any(1)])  # the format's mark for a pixel with no return


def _field_types(header: dict[str, list[str]], fields: int) -> list[np.dtype]:
    types, sizes, counts = (
        header.get(key, [usual] * fields) for key, usual in (("TYPE", "F"), ("SIZE", "4"), ("COUNT", "1"))
    )
    if not 0 < fields == len(types) == len(sizes) == len(counts):
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    if unknown := {kind.upper() + size for kind, size in zip(types, sizes, strict=True)} - _TYPES:
        raise ValueError(f"it has a field of the unknown type and size {min(unknown):.20}")
    return [
        np.dtype((f"<{kind.lower()}{size}", (limited(int(count)),)))
        for kind, size, count in zip(types, sizes, counts, strict=True)
    ]


def _point_count(header: dict[str, list[str]]) -> int:
    if not (header.get("POINTS") or header.get("WIDTH")):
        raise ValueError("its header has neither POINTS nor WIDTH")
    if header.get("POINTS"):
        return int(header["POINTS"][0])
    return int(header["WIDTH"][0]) * int((header.get("HEIGHT") or ["1"])[0])


def _ascii_columns(body: bytes, kinds: list[np.dtype], count: int) -> list[np.ndarray]:
    values, ends = numbers_in(re.sub(rb"#[^\r\n]*", b"", body)), np.cumsum([kind.shape[0] for kind in kinds])
    check_count(len(values), count * int(ends[-1]), "values")
    columns = np.split(values.reshape(count, ends[-1]), ends[:-1], 1)
    return [c.astype("f4") if kind.base == "<f4" else c for c, kind in zip(columns, kinds, strict=True)]


def _binary_columns(body: bytes, kinds: list[np.dtype], count: int) -> list[np.ndarray]:
    size = count * sum(kind.itemsize for kind in kinds)
    check_count(max(len(body[:size]), len(body.rstrip(b" \r\n\0"))), size, "bytes")  # PCL pads with zeros
    table = np.frombuffer(body, [(str(n), kind) for n, kind in enumerate(kinds)], count)
    return [table[str(n)] for n in range(len(kinds))]


def _compressed_columns(body: bytes, kinds: list[np.dtype], count: int) -> list[np.ndarray]:
    """Each field's values lie together."""
    packed, size = struct.unpack_from("<II", body)
    check_count(len(body[8 : 8 + packed]), packed, "compressed bytes")
    ends = np.cumsum([count * kind.itemsize for kind in kinds])
    if size > _MOST_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {_MOST_UNPACKED_BYTES // 2**20} MiB")
    fits = size == ends[-1] and 0 < size <= _MOST_PACKING * packed
    data = (lzf.decompress(body[8 : 8 + packed], size) if fits else None) or b""
    if len(data) != ends[-1]:
        raise ValueError("its compressed data do not match its header")
    return [
        np.frombuffer(data, kind, count, end - count * kind.itemsize)
        for kind, end in zip(kinds, ends, strict=True)
    ]
