import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from pcrobust import InputError
from pcrobust.geometry.frame import y_up
from pcrobust.testing import check_dataset
from pcrobust_builtin.datasets.files import Files

RANDOM = np.random.default_rng(0)


def write(*folders, count=5, size=20):
    for folder in folders:
        Path("set", folder).mkdir(parents=True)
        for index in range(count):
            np.savetxt(
                Path("set", folder, f"{index}.xyz"), RANDOM.random((size + index, 3)) * (1, 1, 9) + 5e6
            )


def load(path="set", **options):
    return Files(path=Path(path), **options).load(None)


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_train_and_test_folders_number_the_classes_alike(layout):
    write(
        *(layout.format(split=s, kind=k) for s, k in [("train", "car"), ("train", "tree"), ("Test", "tree")])
    )
    Path("set/.DS_Store").write_text("")
    test, train = load(), load(split="train")
    assert (test.labels.tolist(), len(train), test.class_names) == ([1] * 5, 10, ["car", "tree"])
    with pytest.raises(InputError, match="remove holdout"):
        load(holdout=0.2)


def test_without_a_split_all_is_test_and_a_holdout_is_stratified():
    write("car", "tree", count=10)
    assert len(load()) == 20
    with pytest.raises(InputError, match="set holdout"):
        load(split="train")
    test, train = load(holdout=0.2), load(holdout=0.2, split="train")
    assert (test.labels.tolist(), len({*test.ids, *train.ids})) == ([0, 0, 1, 1], 20)
    check_dataset(Files(path=Path("set"), holdout=0.2))


def test_size_axis_and_normalisation():
    write("pole")
    assert [len(cloud) for cloud in load(points=22).points] == [20, 21, 22, 22, 22]
    assert {len(cloud) for cloud in load(points=22, repeat=True).points} == {22}
    stored, cloud = np.loadtxt("set/pole/0.xyz"), load(up="z").points[0]
    np.testing.assert_array_equal(load(normalise=False, points="all").points[0], stored)
    centred = stored - stored.mean(0)
    np.testing.assert_allclose(cloud[:, 1], centred[:, 2] / np.linalg.norm(centred, axis=1).max(), atol=1e-6)


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_the_up_axis_is_turned_to_y_without_a_mirror(up):
    turned = y_up(np.hstack([np.eye(3), np.eye(3)]), up)
    assert turned["xyz".index(up[-1]), 1] == (-1 if up[0] == "-" else 1)
    assert np.linalg.det(turned[:, :3]) == 1 and (turned[:, :3] == turned[:, 3:]).all()


def test_folders_named_by_numbers_are_class_numbers():
    write("10", "2", count=1)
    assert (load().labels.tolist(), load().class_names) == ([10, 2], None)


def test_names_match_a_models_whatever_their_spelling():
    write("Night Stand", "bed", count=1)
    assert load().labelled_for(3, ["bed", "chair", "night_stand"]).labels.tolist() == [2, 0]


def test_a_file_in_an_unknown_format_is_not_left_out_silently():
    write("car")
    Path("set/car/scan.e57").write_text("")
    with pytest.raises(InputError, match="scan.e57 is not in a known format"):
        load()


def test_npz_and_hdf5():
    points = RANDOM.random((3, 8, 6)).astype(np.float32)
    points[..., 3:] /= np.linalg.norm(points[..., 3:], axis=2, keepdims=True)
    np.savez("one.npz", points=points, labels=["tree", "car", "tree"], ids=["a", "b", "c"])
    packed = load("one.npz", normalise=False, normals=True)
    assert (packed.labels.tolist(), packed.ids, packed.class_names) == ([1, 0, 1], [*"abc"], ["car", "tree"])
    np.testing.assert_array_equal(packed.points, points)
    Path("set").mkdir()
    for name, rows in ("train0", [0, 1]), ("test0", [2]):
        with h5py.File(f"set/{name}.h5", "w") as file:
            file["data"], file["normal"], file["label"] = (
                points[rows, :, :3],
                points[rows, :, 3:],
                np.c_[rows],
            )
    np.testing.assert_array_equal(load(normalise=False, normals=True).points, points[2:])
    assert load(split="train").ids == ["train0:0", "train0:1"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"clouds": np.ones((2, 8, 3))}, "one of the arrays labels"),
        ({"points": np.ones((2, 3, 64)), "labels": [0, 1]}, r"not \(clouds, points, 3\)"),
        ({"points": np.array([{}, {}]), "labels": [0, 1]}, "more than plain arrays"),
    ],
)
def test_a_bad_archive_is_named(arrays, message):
    np.savez("bad.npz", **arrays)
    with pytest.raises(InputError, match=f"bad.npz.*{message}"):
        load("bad.npz")


def test_a_small_file_that_declares_terabytes_is_refused():
    with h5py.File("bomb.h5", "w") as file:
        file.create_dataset("data", (10**8, 1024, 3), "f4", chunks=True)
    with pytest.raises(InputError, match="limit of 4 GiB"):
        load("bomb.h5")


def test_colours_in_an_archive_are_not_normals():
    np.savez("one.npz", points=RANDOM.random((3, 8, 6)), labels=[0, 1, 0])
    with pytest.raises(InputError, match="it has no normals"):
        load("one.npz", normals=True)


def write_files(*names):
    for name in names:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".npz"):
            np.savez(Path("set", name), points=RANDOM.random((1, 8, 3)), labels=[0], ids=[name])
        else:
            np.savetxt(Path("set", name), RANDOM.random((8, 3)))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("latest_train.npz", "latest_test.npz"),
        ("TrainSet.npz", "constraints-TestSet.npz"),
        ("training/car/a.xyz", "testing/car/a.xyz"),
        ("car/train_data/a.xyz", "car/test_data/a.xyz"),
        ("car/car_train_01.xyz", "car/car_test_01.xyz"),
        ("train/train/a.xyz", "train/test/a.xyz"),
    ],
)
def test_whole_words_choose_the_split(train, test):
    write_files(train, test)
    assert (load(split="train").ids, load().ids) == ([train], [test])


@pytest.mark.parametrize(
    ("files", "path"),
    [
        (["latest_train.npz", "other.npz"], "set"),
        (["train.npz"], "set"),
        (["train.npz"], "set/train.npz"),
        (["mytrain.npz", "mytest.npz"], "set"),
        (["train/car/a.xyz"], "set/train"),
        (["training/car/a.xyz", "holdout/car/a.xyz"], "set"),
    ],
)
def test_what_is_named_for_training_is_not_scored(files, path):
    write_files(*files)
    with pytest.raises(InputError, match="may hold training clouds"):
        load(path)


def test_a_class_may_be_called_train_and_a_file_latest():
    write_files("train/train_1.xyz", "car/latest.xyz")
    assert (load().class_names, len(load())) == (["car", "train"], 2)


def test_columns_and_a_delimiter_reach_the_reader():
    Path("set/car").mkdir(parents=True)
    Path("set/car/a.csv").write_text("n|a|b|c\n7|1|2|3\n8|4|5|6\n")
    cloud = load(normalise=False, columns=["c", "b", "a"], delimiter="|").points[0]
    assert cloud.tolist() == [[3, 2, 1], [6, 5, 4]]


def test_names_that_are_not_utf8_give_a_result(run_toys, cli):
    write_files(os.fsdecode(b"caf\xe9/0/\xff.xyz"))
    data = {"name": "files", "path": os.fsdecode(b"set/caf\xe9")}
    results = run_toys(
        {
            "datasets": [data],
            "models": [{"name": "ceiling", "height": 1.01}],
            "attacks": [{"name": "pgd", "budget": 2}],
        }
    )
    assert (results.exit_status, list(results.adversarial(results.rows[0]["id"]))) == (0, [r"0/\udcff.xyz"])
    assert {cli("export", "out", "--format", form).exit_code for form in ("ply", "npz", "png")} == {0}
