import hashlib
import io
import json
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import h5py
import numpy as np
import pytest

from pcrobust import InputError
from pcrobust.data.downloads import Archive
from pcrobust.data.reading.meshes import sample_surface
from pcrobust.errors import DatasetNotInstalled
from pcrobust.plugins.loading import load_dataset
from pcrobust_builtin.datasets import modelnet40
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.datasets.surfaces import box
from tests.toys import rings


def write_part(folder, number=0, data=None, labels=(3, 39)):
    """One file in the layout of modelnet40_ply_hdf5_2048."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"ply_data_test{number}.h5"
    with h5py.File(path, "w") as file:
        file["data"] = rings(2, 2048, seed=number) * 3 + 1 if data is None else data
        file["label"] = np.array(labels, dtype=np.uint8)[:, None]
    return path


def assert_in_unit_ball(samples):
    points = np.stack(samples.points)
    np.testing.assert_allclose(points.mean(1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(points, axis=2).max(1), 1, atol=1e-5)


def test_modelnet40_reads_a_folder_as_released_or_as_windows_saves_it():
    folder = Path("data/modelnet40/modelnet40_ply_hdf5_2048")
    for number in 0, 1:
        write_part(folder, number)
    (folder / "test_files.txt").write_bytes(
        b"\xef\xbb\xbfdata/x/ply_data_test0.h5 \r\n\r\ndata\\ply_data_test1.h5"
    )
    (folder / "ply_data_test_0_id2file.json").write_text(
        json.dumps(["bench/bench_01.ply", "xbox/xbox_02.ply"])
    )
    samples = load_dataset(ModelNet40(), Path("data"))
    assert samples.ids == ["bench_01", "xbox_02", "ply_data_test1:0", "ply_data_test1:1"]
    assert [samples.class_names[label] for label in samples.labels[:2]] == ["bench", "xbox"]
    assert samples.points[0].shape == (1024, 3)
    assert_in_unit_ball(samples)


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda folder: None, "is not a folder"),
        (lambda folder: write_part(folder).with_name("test_files.txt").touch(), "test_files.txt is empty"),
        (lambda folder: write_part(folder).write_bytes(b"<html>"), "ply_data_test0.h5 is damaged"),
        (lambda folder: write_part(folder, labels=(0, 40)), "label 40, out of range"),
        (lambda folder: write_part(folder, data=rings(2, 2048) * np.nan), "test0.h5: cloud .* NaN"),
        (lambda folder: write_part(folder, data=rings(2, 512)), "1024 or more"),
        (lambda folder: write_part(folder).with_name("test_files.txt").write_text("b.h5"), "b.h5 is missing"),
    ],
)
def test_bad_modelnet40_files_are_named(prepare, message):
    prepare(Path("mine"))
    with pytest.raises(InputError, match=message):
        load_dataset(ModelNet40(path="mine"), Path("data"))


@pytest.fixture
def use_mirrors(tmp_path, monkeypatch):
    """Points ModelNet40 at files on a local server."""
    content = write_part(tmp_path / "source").read_bytes()

    def zipped(data):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("../../release/ply_data_test0.h5", data)
            archive.writestr("release/other.sh", "")
        return buffer.getvalue()

    files = {"good": zipped(content), "half": zipped(content)[:999], "page": b"<html>", "wrong": zipped(b"x")}
    for name, data in files.items():
        (tmp_path / "source" / name).write_bytes(data)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "source"))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def use(*names):
        urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in names]
        monkeypatch.setattr(
            modelnet40, "ARCHIVE", Archive(urls, {"ply_data_test0.h5": hashlib.md5(content).hexdigest()})
        )

    yield use
    server.shutdown()
    server.server_close()


def test_a_download_moves_on_to_the_next_mirror(use_mirrors):
    use_mirrors("absent", "page", "half", "wrong", "good")
    assert len(load_dataset(ModelNet40(), Path("data"))) == 2
    assert sorted(path.name for path in Path("data").rglob("*")) == ["modelnet40", "ply_data_test0.h5"]


def test_a_failed_download_keeps_nothing_and_says_where_to_put_a_copy(use_mirrors):
    use_mirrors("absent", "page", "half", "wrong")
    with pytest.raises(DatasetNotInstalled, match="(?s)unpack it into data.modelnet40.*404.*wrong checksum"):
        load_dataset(ModelNet40(), Path("data"))
    assert not list(Path("data").iterdir())


def test_nothing_is_fetched_when_downloads_are_off(use_mirrors):
    use_mirrors("good")
    with pytest.raises(DatasetNotInstalled):
        load_dataset(ModelNet40(download=False), Path("data"))


def test_shapes_are_stable_varied_and_split():
    few, more = Shapes(per_class=1).load(None), Shapes(per_class=3).load(None)
    train = Shapes(per_class=3, split="train").load(None)
    assert len(set(few.labels)) == 10
    assert more.select(range(0, 30, 3)).digest == few.digest
    assert len({cloud.tobytes() for cloud in [*more.points, *train.points]}) == 60
    assert_in_unit_ball(more)


def test_surfaces_are_sampled_by_area():
    points = sample_surface(box((0, 1), (0, 1), (0, 4)), 20_000, np.random.default_rng(0))
    on_an_end = np.isclose(points[:, 2], 0) | np.isclose(points[:, 2], 4)
    assert on_an_end.mean() == pytest.approx(2 / 18, abs=0.01)
    np.testing.assert_allclose(points.mean(0), [0.5, 0.5, 2], atol=0.03)
