"""suites/sim2real.yaml, on generated files in the real layouts."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

import pcrobust
from pcrobust import InputError
from pcrobust.models.weights import read_weights
from pcrobust.suites.suite import find_suite
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.shapenet import ShapeNet
from tests.builtin.test_dataset_layouts import load, names_of, write
from tests.toys import rings

SYNSETS = "02773838 02818832 02933112 03001627 03211117 03938244 02871439 04256520 04379243".split()  # noqa: SIM905


def write_hdf5(name, classes, seed):
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(f"data/{name}", "w") as file:
        file.update(data=rings(classes, 2048, seed=seed), label=np.arange(classes, dtype=np.uint8)[:, None])


def write_scans(seed):
    for folder in "main_split", "main_split_nobg":
        write_hdf5(f"scanobjectnn/h5_files/{folder}/test_objectdataset.h5", 15, seed)


@pytest.fixture(autouse=True)
def sources(isolated):
    for seed, split in enumerate(["train", "test"]):
        write_hdf5(f"modelnet40/ply_data_{split}0.h5", 40, seed)
    write("shapenet/02691156/id0/models/model_normalized.obj", "an airplane, which must not be parsed")
    for height, synset in enumerate(SYNSETS, 1):
        for number in range(8):
            mesh = f"v 0 0 0\nv {number + 1} 0 0\nv 0 {height} 0\nv 0 0 1\nf 1 2 3\nf 1 3 4\n"
            write(f"shapenet/{synset}/id{number}/models/model_normalized.obj", mesh)


def test_classes_are_merged_as_in_the_paper():
    assert names_of(load(ModelNet40(classes="modelnet11"))) == [
        *("bed", "chair", "shelf", "chair", "desk", "door", "cabinet", "display"),
        *("sink", "sofa", "chair", "table", "toilet", "cabinet"),
    ]
    shapenet = load(ShapeNet(classes="shapenet9", split="train"))
    named = dict(zip((name[:8] for name in shapenet.ids), names_of(shapenet), strict=True))
    assert " ".join(map(named.get, SYNSETS)) == "bag bed cabinet chair display pillow shelf sofa table"
    with pytest.raises(InputError, match="lacks these classes of shapenet9: bag, "):
        load(ModelNet40(classes="shapenet9"))


def test_the_suite_runs_and_its_models_do_not_depend_on_the_scans():
    suite = yaml.safe_load(find_suite("sim2real").read_text()) | {"training": {"epochs": 1, "points": 16}}
    Path("suite.yaml").write_text(yaml.safe_dump(suite))
    write_scans(seed=2)
    rows = pcrobust.run("suite.yaml", limit=3).rows
    assert [(row["status"], len(row["class_names"])) for row in rows] == [("ok", 11)] * 6 + [("ok", 9)] * 6
    weights = sorted(Path("cache/weights").glob("*.safetensors"))
    assert [read_weights(path).card["dataset"] for path in weights] == ["modelnet40"] * 3 + ["shapenet"] * 3
    write_scans(seed=3)
    pcrobust.run("suite.yaml", limit=1)
    assert sorted(Path("cache/weights").glob("*.safetensors")) == weights
