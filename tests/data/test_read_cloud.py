from pathlib import Path

import laspy
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

from pcrobust import InputError, read_cloud
from pcrobust.data.reading import cloud as cloud_module
from pcrobust.data.reading.tables import read_table

POINTS = np.array([[1.5, -2.25, 3], [5400000.125, 0.5, 6], [1.5, -2.25, 3], [7, 8, 0.001]])
LINES = ["1.5 -2.25 3", "5400000.125 0.5 6", "1.5 -2.25 3", "7 8 1e-3"]


def text(delimiter=" ", head="", before="", after="", end="\n"):
    return head + "".join(before + line.replace(" ", delimiter) + after + end for line in LINES)


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize(
    "content",
    [
        text(),
        text(",", "x,y,z\n"),
        text(", ", after=","),
        text(";", "Scan 12\n\nX [m];Y [m];Z [m];class\n", after=";oak tree"),
        text(";").replace(".", ","),
        text().replace(".", ","),
        text("\t", "\ufeff", after="\t255\t0", end="\r\n\r\n"),
        text("   ", "# from a scanner\n", before="  ") + "# end\n",
        text(",", "id,x,y,z\n", before="9,") + ",,,\n",
        text('","', before='"', after='"'),
        text(",", "x,y,z,remark\n", after=",").replace("6,", "6,far"),
        text(head="4\n", after=" 17"),
        text(head="# z is up\n"),
        text(head="# columns: x y z\n"),
        text(head="//X Y Z\n"),
    ],
)
def test_text_as_people_save_it(content):
    np.testing.assert_array_equal(read_cloud(saved("scan.XYZ", content)), POINTS)


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=5),
    st.sampled_from([" ", ",", ";", "\t", ", "]),
    st.permutations(range(3)),
)
def test_a_header_orders_the_columns_and_no_digit_is_lost(rows, delimiter, order):
    lines = [delimiter.join(str(row[axis]) for axis in order) for row in ["xyz", *rows]]
    np.testing.assert_array_equal(read_table("\n".join(lines)), rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("1 2\n3 4\n", "line 1 has 2 values"),
        ("1 2 3 9\n\n4 5 9\n1 2 3 9\n", "line 3 has 3 values"),
        ("x,y,z\n\n1,2,3\n4,5,O\n", "'O'.* in line 4"),
        ("1.O 2 3\n4 5 6\n", "'1.O'"),
        ("#N/A,#N/A,#N/A\n1,2,3\n", "#N/A"),
        ("1,2,3\n#N/A,2,3\n", "#N/A"),
        ("n/a,n/a,3.5\n1,2,3\n", "line 1 .* is no point"),
        ("1 2 3\n4 nan 6\n", "point 2 has a NaN"),
        ("1,234;5;6\n7;8;9,000\n", "decimals or thousands"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns"),
        ("x,y,depth\n1,2,3\n", "0 of its columns .* stand for z"),
        ("0,.5,.6,.7\n1,.1,.2,.3\n2,.3,.2,.1\n", "may number the rows"),
        ("0,1,2\n0.5,0.6,0.7\n", "line 1 .* does not name x"),
        ("5\n1 2 3\n", "announces 5 points"),
        ("1 2 3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubtful_text_gets_its_cause(content, message):
    with pytest.raises(InputError, match=f"scan.csv.*{message}"):
        read_cloud(saved("scan.csv", content))


PLY = "ply\nformat ascii 1.0\nelement vertex 4\n" + "".join(f"property double {a}\n" for a in "xyz")
FACE = "element face 1\nproperty list uchar int vertex_indices\n"
WRITTEN = {
    "cloud.ply": text(head=f"{PLY}end_header\n"),
    "mesh.ply": text(head=f"{PLY}{FACE}end_header\n") + "3 3 1 2\n",
    "mesh.off": text(head="OFF\n4 1 0\n") + "3 3 1 2\n",
    "joined.off": text(head="OFF4 1 0\n") + "3 3 1 2\n",
    "mesh.obj": text(before="v ") + "vt 0 0\nf 4/1 2/1 3/1\n",
    "cloud.obj": text(before="v "),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_every_vertex_is_kept_in_order_with_its_duplicates_and_precision(name):
    np.testing.assert_array_equal(read_cloud(saved(name, WRITTEN[name])), POINTS)


def write_binaries():
    np.save("cloud.npy", POINTS)
    header = laspy.LasHeader()
    header.scales, header.offsets = [0.001] * 3, [3.5e6, 0, 0]
    las = laspy.LasData(header)
    las.x, las.y, las.z = (POINTS + [[2e6, 0, 0], [0, 0, 0], [2e6, 0, 0], [2e6, 0, 0]]).T
    las.write("cloud.las")
    with_gap = np.insert(POINTS, 2, np.nan, 0)
    for encoding in Encoding.ASCII, Encoding.BINARY:
        PointCloud.from_points(with_gap, ("x", "y", "z"), [np.float64] * 3).save(
            f"{encoding.value}.pcd", encoding
        )
    trimesh.creation.box().export("box.stl")
    trimesh.creation.box().export("box.ply")


def test_binary_formats():
    write_binaries()
    for name in "cloud.npy", "ascii.pcd", "binary.pcd":
        np.testing.assert_array_equal(read_cloud(name), POINTS)
    np.testing.assert_allclose(read_cloud("cloud.las")[1], POINTS[1], atol=1e-6, rtol=0)
    assert read_cloud("box.stl").shape == (36, 3)


@pytest.mark.parametrize(
    "name", ["cloud.npy", "cloud.las", "binary.pcd", "box.stl", "box.ply", "mesh.off", "cloud.ply"]
)
def test_a_file_that_ends_early_is_refused(name):
    write_binaries()
    whole = WRITTEN[name].encode() if name in WRITTEN else Path(name).read_bytes()
    cut = {"mesh.off": 8, "cloud.ply": 9, "cloud.las": 34}.get(name, 24)  # whole records
    with pytest.raises(InputError, match=name):
        read_cloud(saved(name, whole[:-cut]))


@pytest.mark.parametrize("suffix", ["ply", "off", "obj", "stl"])
def test_meshes_are_sampled_by_area_with_their_normals(suffix):
    trimesh.creation.box((1, 1, 8)).export(f"box.{suffix}")
    cloud = read_cloud(f"box.{suffix}", points=4000, normals=True)
    on_ends = np.isclose(np.abs(cloud[:, 2]), 4)
    assert on_ends.mean() == pytest.approx(2 / 34, abs=0.015)
    np.testing.assert_allclose(cloud[on_ends, 5], np.sign(cloud[on_ends, 2]))


def test_limits_and_pickles(monkeypatch):
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        read_cloud(saved("huge.ply", WRITTEN["cloud.ply"].replace("vertex 4", "vertex 9999999999")))
    np.save("objects.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(InputError, match="Python objects"):
        read_cloud("objects.npy")
    monkeypatch.setattr(cloud_module, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read_cloud(saved("big.txt", text()))


def test_files_as_published(real_data):
    if not (real_data / "formats").is_dir():
        pytest.skip("there is no formats/ in PCROBUST_TEST_DATA")
    clouds = {path.name: read_cloud(path) for path in (real_data / "formats").iterdir()}
    np.testing.assert_array_equal(clouds["bathtub_0108.off"], clouds["bathtub_0108_joined_header.off"])
    np.testing.assert_array_equal(clouds["diamond.ply"], clouds["diamond_ascii.ply"])
    sizes = {"bathtub_0108.off": 352, "stool_0002.off": 547, "diamond.ply": 6, "milk.pcd": 12575}
    assert {name: len(clouds[name]) for name in sizes} == sizes
    for name, options in {
        "airplane_0627.txt": {"delimiter": ","},
        "shapenetpart_skateboard.txt": {},
        "lamppost.pcd": {"skiprows": 11},
        "stool_0002.off": {"skiprows": 2, "max_rows": 547},
    }.items():
        plain = np.loadtxt(real_data / "formats" / name, **options)[:, :3]
        np.testing.assert_allclose(clouds[name], plain, rtol=1e-6)
    assert (np.ptp(clouds["milk.pcd"], axis=0) < 0.4).all()  # a carton, in metres


@pytest.mark.parametrize(
    ("name", "place", "cause"),
    [
        ("cloud.las", 96, "before its header"),
        ("cloud.las", 100, "before its header"),
        ("cloud.laz", None, "chunks"),
    ],
)
def test_a_las_file_that_announces_gigabytes_is_refused(name, place, cause):
    write_binaries()
    laspy.read("cloud.las").write("cloud.laz")
    content = bytearray(Path(name).read_bytes())
    if place is None:
        start = int.from_bytes(content[96:100], "little")
        place = int.from_bytes(content[start : start + 8], "little") + 4
    content[place : place + 4] = b"\xff" * 4
    with pytest.raises(InputError, match=cause):
        read_cloud(saved(name, bytes(content)))
