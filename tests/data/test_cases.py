"""Files as other programs write them. "The points" are those of cases/points.xyz."""

from pathlib import Path

import numpy as np
import pytest

from pcrobust import InputError, read_cloud

CASES = Path(__file__).parent / "cases"
POINTS = np.loadtxt(CASES / "points.xyz")
WITH_NORMALS = np.hstack([POINTS, np.tile([0, 0.6, 0.8], (6, 1))])


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def table(head="", before="", after="", delimiter=" "):
    rows = (before.format(n=100 + n) + delimiter.join(map(str, row)) + after for n, row in enumerate(POINTS))
    return head + "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    "name",
    sorted(
        {path.name for path in CASES.iterdir()}
        - {"channels_first.txt", "concave_face.obj", "relative_indices.obj"}
    ),
)
def test_the_points(name):
    np.testing.assert_allclose(read_cloud(CASES / name), POINTS, rtol=1e-6)


@pytest.mark.parametrize("name", ["header_then_count.txt", "normals.off", "nan_normal.pcd"])
def test_the_normals(name):
    expected = np.delete(WITH_NORMALS, 3, 0) if name == "nan_normal.pcd" else WITH_NORMALS
    np.testing.assert_allclose(read_cloud(CASES / name, normals=True), expected, rtol=1e-6)


def test_colours_are_not_normals():
    np.save("colours.npy", np.hstack([POINTS, np.full((6, 3), 0.3)]))
    for path in CASES / "colours.pts", saved("colours.xyz", table(after=" 200 120 40")), "colours.npy":
        with pytest.raises(InputError, match="it has no normals"):
            read_cloud(path, normals=True)


def test_rows_that_may_be_axes_are_refused():
    with pytest.raises(InputError, match="3 rows of 120 values"):
        read_cloud(CASES / "channels_first.txt")


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (table("Nr;Rechts;Hoch;Höhe\n", "{n};", delimiter=";"), ["Rechts", "Hoch", "Höhe"]),
        (table("id,lon,lat,alt\n", "{n},", delimiter=","), [1, 2, 3]),
        (table(before="{n} "), [1, 2, 3]),
        (table(before="37 "), [1, 2, 3]),
        (table(",0,1,2\n", "{n},", delimiter=","), ["0", "1", "2"]),
        (table("Point ID X Y Z\n", "7 "), [1, 2, 3]),
        (table("# x,x,y,z\n", "0.5,", delimiter=","), [1, 2, 3]),
    ],
)
def test_what_is_ambiguous_is_refused_and_columns_settle_it(content, columns):
    with pytest.raises(InputError, match="with `columns`"):
        read_cloud(saved("scan.txt", content))
    np.testing.assert_array_equal(read_cloud("scan.txt", columns=columns), POINTS)


@pytest.mark.parametrize(
    "content",
    [
        table("Scan 12 of 30, by the gate\n05.01.2024\n"),
        table("x,y,z\nm,m,m\n", delimiter=","),
        table("X [m] Y [m] Z [m]\n"),
        table("name x y z\n", "P{n} "),
        table("Höhe über Grund, gemessen\n").encode("cp1252"),
        table(before=",", delimiter=","),
    ],
)
def test_titles_units_and_labels_are_passed_over(content):
    np.testing.assert_array_equal(read_cloud(saved("scan.txt", content)), POINTS)


def test_an_unusual_delimiter_has_to_be_named():
    with pytest.raises(InputError, match="set `delimiter`"):
        read_cloud(saved("scan.txt", table(delimiter="|")))
    np.testing.assert_array_equal(read_cloud("scan.txt", delimiter="|"), POINTS)


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "xyz"},
        {"columns": [0, 0, 1]},
        {"columns": [0, 1, 9]},
        {"columns": [*"abc"]},
        {"delimiter": "ab"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        read_cloud(CASES / "points.xyz", **options)


def test_a_relative_index_counts_from_its_own_line():
    heights = read_cloud(CASES / "relative_indices.obj", points=2000)[:, 2]
    assert np.isclose(heights, 0).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("suffix", ["obj", "off"])
def test_no_sample_lies_in_the_gap_of_a_concave_face(suffix):
    corners = "\n".join(" ".join(map(str, row)) for row in read_cloud(CASES / "concave_face.obj"))
    off = saved("concave.off", f"OFF\n8 1 0\n{corners}\n8 0 1 2 3 4 5 6 7\n")
    cloud = read_cloud(off if suffix == "off" else CASES / "concave_face.obj", points=4000, normals=True)
    x, y = cloud[:, :2].T
    assert not ((x > 1) & (x < 2) & (y > 1)).any() and (y > 1).mean() == pytest.approx(4 / 7, abs=0.03)
    assert (cloud[:, 3:] == [0, 0, 1]).all()


def test_strips_of_triangles_keep_their_side():
    head = "ply\nformat ascii 1.0\nelement vertex 4\n" + "".join(f"property float {a}\n" for a in "xyz")
    strips = "element tristrips 1\nproperty list int int vertex_indices\nend_header\n"
    cloud = read_cloud(saved("a.ply", f"{head}{strips}0 0 0\n1 0 0\n0 1 0\n1 1 0\n5 0 1 2 3 -1\n"), 500, True)
    assert (cloud[:, 3:] == [0, 0, 1]).all() and (cloud[:, :2].sum(1) > 1).mean() == pytest.approx(
        0.5, abs=0.1
    )


def test_a_first_point_that_counts_up_is_a_point_under_a_header():
    assert read_cloud(saved("scan.txt", "x y z\n0 1 2\n0.5 1 2\n")).tolist() == [[0, 1, 2], [0.5, 1, 2]]
