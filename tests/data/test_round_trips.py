"""Random clouds, written in every format and its legal variations, come back as they were."""

import struct
from pathlib import Path

import laspy
import lzf
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from pcrobust import read_cloud

line_ends = st.sampled_from(["\n", "\r\n", "\r"])
spaces = st.sampled_from([" ", "  ", "\t"])
SPELLINGS = [
    ("x", "y", "z", "nx", "ny", "nz"),
    ("X", "Y", "Z", "Nx", "Ny", "Nz"),
    ("pos_x", "pos_y", "pos_z", "normal_x", "normal_y", "normal_z"),
    ("Points:0", "Points:1", "Points:2", "Normals:0", "Normals:1", "Normals:2"),
    ("Easting", "Northing", "Elevation", "NormalX", "NormalY", "NormalZ"),
    ("x(m)", "y(m)", "z(m)", "n_x", "n_y", "n_z"),
]


@st.composite
def clouds(draw):
    """(n, 6), in values that float32 holds exactly."""
    random, size = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(4, 9))
    xyz, normals = random.normal(size=(2, size, 3))
    cloud = np.hstack(
        [xyz * draw(st.sampled_from([1e-6, 1, 1e6])), normals / np.linalg.norm(normals, axis=1)[:, None]]
    )
    return cloud.astype(np.float32).astype(float)


@st.composite
def tables(draw, spellings=SPELLINGS[:1]):
    """A cloud, and its columns by name: in any order, among others."""
    cloud = draw(clouds())
    others = {
        name: np.arange(len(cloud))
        for name in draw(st.sets(st.sampled_from(["id", "red", "slope_(deg)"])).map(sorted))
    }
    columns = dict(zip(draw(st.sampled_from(spellings)), cloud.T, strict=True)) | others
    return cloud, {name: columns[name] for name in draw(st.permutations(list(columns)))}


def polygons(size):
    return st.lists(st.lists(st.integers(0, size - 1), min_size=3, max_size=4, unique=True), max_size=3)


def as_text(rows, space=" "):
    return [space.join(map(str, row)) for row in rows]


def rows_of(columns):
    return list(zip(*(values.tolist() for values in columns.values()), strict=True))


def assert_reads(name, content, cloud):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    np.testing.assert_array_equal(read_cloud(name), cloud[:, :3])
    np.testing.assert_array_equal(read_cloud(name, normals=True), cloud)


@given(tables(SPELLINGS), st.sampled_from([",", ", ", ";", "\t", " ", "   "]), line_ends, st.data())
def test_text_with_a_header(table, delimiter, end, data):
    cloud, columns = table
    mark, quote = data.draw(st.sampled_from([("", ""), ("", '"'), ("# ", ""), ("//", "")]))
    rows = as_text(rows_of(columns), delimiter)
    if delimiter in (";", "\t", " ") and data.draw(st.booleans()):
        rows = [row.replace(".", ",") for row in rows]
    count = [str(len(rows))] * data.draw(st.booleans())
    rows.insert(data.draw(st.integers(0, len(rows))), data.draw(st.sampled_from(["", "# a note", "% 1 2 3"])))
    title = data.draw(st.sampled_from(["", "\ufeff", "Scan of the yard", "# made in 2026"]))
    header = mark + delimiter.join(quote + name + quote for name in columns)
    assert_reads(
        data.draw(st.sampled_from(["a.csv", "a.TXT"])), end.join([title, header, *count, *rows]), cloud
    )


@given(clouds(), spaces, line_ends, st.integers(1, 4))
def test_pts_in_several_scans(cloud, space, end, scans):
    parts = [[str(len(part)), *as_text(part.tolist(), space)] for part in np.array_split(cloud, scans)]
    assert_reads("a.pts", end.join(line for part in parts for line in part) + end, cloud)


@given(
    tables(), st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]), line_ends, st.data()
)
def test_ply(table, form, end, data):
    cloud, columns = table
    code, kind = data.draw(st.sampled_from([("f", "float"), ("f", "float32"), ("d", "double")]))
    faces, has_list = data.draw(polygons(len(cloud))), data.draw(st.booleans())
    # Each element: its properties, and its records with their layouts.
    elements = {
        "vertex": (
            ["property list uchar short marks"] * has_list + [f"property {kind} {name}" for name in columns],
            [
                (f"B{n % 3}h" * has_list + code * len(row), [n % 3, *range(n % 3)] * has_list + list(row))
                for n, row in enumerate(rows_of(columns))
            ],
        ),
        "face": (
            ["property list uint8 int32 vertex_indices", "property uchar flags"],
            [(f"B{len(face)}iB", [len(face), *face, 10]) for face in faces],
        ),
        "camera": (["property int8 lens"], [("b", [10])]),
    }
    header, records = ["ply", "comment café", f"format {form} 1.0", "obj_info end_header"], []
    for name in data.draw(st.permutations(list(elements))):
        header += [f"element {name} {len(elements[name][1])}", *elements[name][0]]
        records += elements[name][1]
    body = end.join(as_text([values for _, values in records], data.draw(spaces))).encode()
    if form != "ascii":
        body = b"".join(
            struct.pack(("<" if "little" in form else ">") + layout, *values) for layout, values in records
        )
    tail = data.draw(st.sampled_from([b"", b"\n"]))
    assert_reads("a.ply", end.join([*header, "end_header", ""]).encode("latin-1") + body + tail, cloud)


@given(
    tables(SPELLINGS[2:3]), st.sampled_from(["ascii", "binary", "binary_compressed"]), line_ends, st.data()
)
def test_pcd(table, form, end, data):
    cloud, columns = table
    size, count = data.draw(st.sampled_from([4, 8])), len(cloud)
    fields = {"histogram": np.ones((count, 3), "<u2")} | {
        n: v.astype(f"<f{size}")[:, None] for n, v in columns.items()
    }
    header = [
        "# .PCD",
        *data.draw(st.sampled_from([[], ["VERSION .5"], ["VERSION 0.7", "VIEWPOINT 0 0 0 1 0 0 0"]])),
        f"FIELDS {' '.join(fields)}",
        "SIZE 2" + f" {size}" * len(columns),
        "TYPE U" + " F" * len(columns),
        "COUNT 3" + " 1" * len(columns),
        *data.draw(st.sampled_from([[f"POINTS {count}"], ["WIDTH 1", f"HEIGHT {count}"]])),
        f"DATA {form}",
    ]
    by_field = b"".join(values.tobytes() for values in fields.values())
    packed = lzf.compress(by_field, 2 * len(by_field))
    body = {
        "ascii": end.join(as_text(np.hstack(list(fields.values())).tolist(), data.draw(spaces))).encode(),
        "binary": b"".join(values[n].tobytes() for n in range(count) for values in fields.values())
        + bytes(5),
        "binary_compressed": struct.pack("<II", len(packed), len(by_field)) + packed,
    }[form]
    assert_reads("a.pcd", (end.join(header) + end).encode() + body, cloud)


@given(clouds(), spaces, line_ends, st.data())
def test_off(cloud, space, end, data):
    faces, colours, one_line = (
        data.draw(polygons(len(cloud))),
        data.draw(st.booleans()),
        data.draw(st.booleans()),
    )
    rows = [row + [1, 0, 0, 1] * colours for row in cloud.tolist()] + [[len(face), *face] for face in faces]
    keyword = "CNOFF" if colours else "NOFF"
    header = (
        keyword
        + data.draw(st.sampled_from(["", " ", end, f" # a note{end}"]))
        + f"{len(cloud)} {len(faces)} 0"
    )
    assert_reads(
        "a.off",
        f"# a note{end}{header}{end}" + (space if one_line else end).join(as_text(rows, space)),
        cloud,
    )


@given(clouds(), spaces, line_ends, st.data())
def test_obj(cloud, space, end, data):
    size, order = len(cloud), data.draw(st.permutations(range(len(cloud))))
    lines = ["# a note", "mtllib absent.mtl", "vt 0 0", "g body"]
    tail = data.draw(st.sampled_from(["", " 1.0", " 1 0 0", " # a note"]))
    lines += [
        f"v{space}{row}{tail}"
        for row in as_text(cloud[:, :3].tolist(), data.draw(st.sampled_from([space, f" \\{end}"])))
    ]
    lines += [f"vn {row}" for row in as_text(cloud[order, 3:].tolist(), space)]
    first, texture = data.draw(st.sampled_from([1, -size])), data.draw(st.sampled_from(["", "1"]))
    lines.append("f " + space.join(f"{n + first}/{texture}/{order.index(n) + first}" for n in range(size)))
    assert_reads("a.obj", end.join(lines), cloud)


@given(tables(), st.booleans())
def test_npy(table, named):
    cloud, columns = table
    np.save("a.npy", np.rec.fromarrays(columns.values(), names=list(columns)) if named else cloud)
    assert_reads("a.npy", Path("a.npy").read_bytes(), cloud)


@given(clouds(), st.sampled_from(["stl", "stl_ascii"]), line_ends)
def test_stl(cloud, form, end):
    content = trimesh.Trimesh(cloud[:, :3], [[0, 1, 2], [3, 2, 1]], process=False).export(file_type=form)
    Path("a.stl").write_bytes(content if form == "stl" else content.replace("\n", end).encode())
    np.testing.assert_allclose(read_cloud("a.stl"), cloud[[0, 1, 2, 3, 2, 1], :3], rtol=1e-6)


@given(clouds(), st.sampled_from(["las", "laz"]), st.sampled_from([0, 3, 6, 8]))
def test_las_and_laz(cloud, suffix, point_format):
    scale, offset = np.abs(cloud[:, :3]).max() / 1e8, np.array([5e6, 0, 0]) * (np.abs(cloud).max() > 9)
    data = laspy.LasData(laspy.LasHeader(point_format=point_format, version="1.4"))
    data.header.scales, data.header.offsets = [scale] * 3, offset
    data.x, data.y, data.z = (cloud[:, :3] + offset).T
    data.write(f"a.{suffix}")
    assert read_cloud(f"a.{suffix}") == pytest.approx(cloud[:, :3] + offset, abs=scale)
