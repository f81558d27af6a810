import json
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest

from pcrobust import DatasetNotInstalled, InputError
from pcrobust.data import object_files
from pcrobust.geometry.frame import to_unit_ball
from pcrobust.plugins.loading import load_dataset
from pcrobust_builtin.datasets.files import Files
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.scanobjectnn import ScanObjectNN
from pcrobust_builtin.datasets.shapenet import ShapeNet
from pcrobust_builtin.datasets.shapes import Shapes
from tests.builtin.test_datasets import assert_in_unit_ball
from tests.toys import rings

CLOUD = rings(1, 40)[0].astype(np.float64)
# A narrow pyramid whose tip points along +z, with the counts joined to the header as in ModelNet40.
PYRAMID = "OFF5 4 0\n-1 -1 0\n1 -1 0\n1 1 0\n-1 1 0\n0 0 9\n3 0 1 4\n3 1 2 4\n3 2 3 4\n3 3 0 4\n"


def write(name, text):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="")


def rows(separator, columns, end="\n"):
    return "".join(separator.join(map(str, [*point, *[0.5] * (columns - 3)])) + end for point in CLOUD)


def load(dataset):
    return load_dataset(dataset, Path("data"), install=False)


def names_of(samples):
    return [samples.class_names[label] for label in samples.labels]


def write_resampled(text):
    write("modelnet40/modelnet40_normal_resampled/modelnet40_test.txt", "night_stand_0001\n")
    write("modelnet40/modelnet40_normal_resampled/night_stand/night_stand_0001.txt", text)


@pytest.mark.parametrize(
    "text", [rows(",", 6), rows(", ", 3, "\r\n \r\n"), rows("\t", 6), rows(";", 3)], ids=range(4)
)
def test_resampled_text_gives_its_first_rows(text):
    write_resampled(text)
    samples = load(ModelNet40(points=30))
    assert (samples.ids, names_of(samples)) == (["night_stand_0001"], ["night_stand"])
    np.testing.assert_allclose(samples.points[0], to_unit_ball(CLOUD[:30]), atol=1e-6)


@pytest.mark.parametrize(
    "text",
    ["", "1,2\n", "#N/A,1,2\n" + rows(",", 3)],
    ids=range(3),
)
def test_unreadable_text_is_named(text):
    write_resampled(text)
    with pytest.raises(InputError, match="night_stand_0001.txt cannot be read"):
        load(ModelNet40())


def test_raw_meshes_arrive_y_up():
    write("modelnet40/ModelNet40/cone/test/cone_0001.off", PYRAMID)
    write("modelnet40/ModelNet40/cone/train/cone_0002.off", PYRAMID)
    samples = load(ModelNet40())
    assert (samples.ids, names_of(samples)) == (["cone_0001"], ["cone"])
    assert samples.points[0][:, 1].max() > 0.99
    assert_in_unit_ball(samples)


@pytest.mark.parametrize("text", ["", PYRAMID[:20], PYRAMID[:-8], PYRAMID.replace("9", "nan")], ids=range(4))
def test_a_damaged_mesh_is_named(text):
    write("modelnet40/cone/test/cone_0001.off", text)
    with pytest.raises(InputError, match="cone_0001.off cannot be read"):
        load(ModelNet40())


def test_files_are_parsed_once_until_they_change(monkeypatch):
    parsed, read = [], object_files.read_cloud
    monkeypatch.setattr(
        object_files, "read_cloud", lambda *args, seed: parsed.append(1) or read(*args, seed=seed)
    )
    write("modelnet40/cone/test/cone_0001.off", PYRAMID)
    first = load(ModelNet40())
    assert (load(ModelNet40()).digest, len(parsed)) == (first.digest, 1)
    write("modelnet40/cone/test/cone_0001.off", PYRAMID.replace("9", "12"))
    assert load(ModelNet40()).digest != first.digest


def test_each_scanobjectnn_variant_reads_its_own_file():
    files = {
        "OBJ_BG": "main_split/{}_objectdataset",
        "OBJ_ONLY": "main_split_nobg/{}_objectdataset",
        "PB_T25": "main_split/{}_objectdataset_augmented25_norot",
        "PB_T25_R": "main_split/{}_objectdataset_augmented25rot",
        "PB_T50_R": "main_split/{}_objectdataset_augmentedrot",
        "PB_T50_RS": "main_split/{}_objectdataset_augmentedrot_scale75",
    }
    for label, name in enumerate(files.values()):
        for split, other in ("training", 10), ("test", 14):
            path = Path(f"data/scanobjectnn/h5_files/{name.format(split)}.h5")
            path.parent.mkdir(parents=True, exist_ok=True)
            with h5py.File(path, "w") as file:
                file.update(data=rings(2, 2048) + 4, label=[label, other], mask=-np.ones((2, 2048)))
    assert [load(ScanObjectNN(variant=variant)).labels[0] for variant in files] == list(range(6))
    assert names_of(load(ScanObjectNN())) == ["bag", "toilet"]
    assert names_of(load(ScanObjectNN(split="train"))) == ["bag", "bed"]
    assert_in_unit_ball(load(ScanObjectNN()))


def test_shapenet_part_follows_its_split_lists():
    write("shapenet/synsetoffset2category.txt", "Airplane\t02691156\nBag\t02773838\n")
    write("shapenet/train_test_split/shuffled_test_file_list.json", '["shape_data/02773838/abc"]')
    write("shapenet/02773838/abc.txt", rows(" ", 7))
    samples = load(ShapeNet(points=80))  # a short file repeats its points
    assert (samples.ids, names_of(samples)) == (["02773838/abc"], ["bag"])
    np.testing.assert_allclose(samples.points[0], np.tile(CLOUD, (2, 1)), atol=1e-6)


def test_shapenet_core_is_split_by_id():
    mesh = "mtllib absent.mtl\nv 0 0 0\nv 1 0 0\nv 0 5 0\nv 0 0 1\nusemtl a\nf 1 2 3\nusemtl b\nf 1 3 4\n"
    write("shapenet/taxonomy.json", json.dumps([{"synsetId": "04256520", "name": "sofa,couch,lounge"}]))
    for number in range(20):
        for synset in "04256520", "02773838":
            write(f"shapenet/{synset}/id{number}/models/model_normalized.obj", mesh)
    train, test = load(ShapeNet(split="train")), load(ShapeNet())
    assert len(train) + len(test) == 40
    assert len(train) > len(test)
    assert not {name.split("/")[1] for name in train.ids} & {name.split("/")[1] for name in test.ids}
    assert set(names_of(test)) == {"sofa", "02773838"}
    assert np.ptp(test.points[0], axis=0).min() > 0.1  # both materials' faces are there


@pytest.mark.parametrize("dataset", [ModelNet40(), ScanObjectNN(), ShapeNet()])
def test_an_absent_dataset_says_where_to_get_it_and_where_to_put_it(dataset):
    with pytest.raises(DatasetNotInstalled, match=f"https://.* into data.{dataset.name}"):
        load(dataset)


def closest_pair(cloud):
    return np.sort(np.linalg.norm(cloud[:, None, :3] - cloud[:, :3], axis=2), 1)[:, 1].min()


def test_farthest_sampling_spreads_the_points_of_every_dataset():
    write("modelnet40/ModelNet40/cone/test/cone_0001.off", PYRAMID)
    write("own/cone/a.off", PYRAMID)
    cloud = np.random.default_rng(0).random((1, 500, 3))
    np.savez("own.npz", points=cloud, labels=[0])
    write("scanobjectnn/main_split/note", "")
    with h5py.File("data/scanobjectnn/main_split/test_objectdataset.h5", "w") as file:
        file["data"], file["label"] = cloud, [0]
    kinds = ModelNet40, ScanObjectNN, Shapes, partial(Files, path="data/own"), partial(Files, path="own.npz")
    for kind in kinds:
        plain, even = (load(kind(points=40, **how)).points[0] for how in ({}, {"sampling": "farthest"}))
        assert even.shape == (40, 3) and closest_pair(even) > 2 * closest_pair(plain)


def test_modelnet40_gives_normals_where_its_files_have_them():
    write("modelnet40/ModelNet40/cone/test/cone_0001.off", PYRAMID)
    (mesh,) = load(ModelNet40(normals=True)).points
    assert mesh[:, 4] == pytest.approx(82**-0.5, abs=1e-5)  # each side leans so, once y is up
    write_resampled("".join(f"{x},{y},{z},0,0.6,0.8\n" for x, y, z in CLOUD))
    with h5py.File("ply_data_test0.h5", "w") as file:
        file["data"], file["label"], file["normal"] = CLOUD[None], [0], np.tile([0, 0.6, 0.8], (1, 40, 1))
    for path in None, ".":
        assert load(ModelNet40(path=path, normals=True, points=40)).points[0][:, 4] == pytest.approx(0.6)
    write_resampled(rows(",", 3))
    with pytest.raises(InputError, match="no normals"):
        load(ModelNet40(normals=True))
