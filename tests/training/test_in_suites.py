"""A suite that needs weights that do not exist yet."""

from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import pcrobust
from pcrobust import InputError
from pcrobust.models.weights import read_weights
from pcrobust.support.user_code import run_file
from pcrobust_builtin.datasets.modelnet40 import CLASS_NAMES
from pcrobust_builtin.models.pointasnl import PointASNL
from pcrobust_builtin.models.pointnet import PointNet
from pcrobust_builtin.models.pointnet2 import PointNet2

SMALL = {"name": "pointnet", "feature_transform": False}


def write_suite(**training):
    experiment = {
        "name": "fresh",
        "datasets": [{"name": "shapes", "per_class": 1, "points": 32, "limit": 2}],
        "models": [SMALL, "pointnet"],
        "attacks": [{"name": "pgd", "steps": 1}],
    }
    Path("suite.yaml").write_text(yaml.safe_dump({"training": training, "experiments": [experiment]}))
    return "suite.yaml"


def test_shipped_weights_serve_only_their_own_structure_and_classes():
    assert PointNet().has_weights_for(CLASS_NAMES[:3]) and PointNet().has_weights_for(None)
    assert not PointNet().has_weights_for(["chair", "bag"])
    assert not PointNet2(multi_scale=True).has_weights_for(CLASS_NAMES)
    assert not PointASNL(adaptive_sampling=True).has_weights_for(CLASS_NAMES)


def test_the_plan_announces_the_training_which_ignores_the_limit_and_happens_once(cli):
    first, second = (cli("run", write_suite(epochs=2), "--out", out) for out in "ab")
    assert (first.exit_code, second.exit_code) == (0, 0)
    assert first.stdout.index("To train first: pointnet on 10 clouds") < first.stdout.index("epoch 1: ")
    assert "epoch" not in second.stdout
    assert len(list(Path("cache/weights").glob("*.safetensors"))) == 1


def test_training_that_diverges_skips_its_cells_alone():
    results = pcrobust.run(write_suite(epochs=3, learning_rate=1e30), "out")
    assert [row["status"] for row in results.rows] == ["skipped", "ok"]
    assert "diverged" in results.rows[0]["reason"]


def test_a_dataset_without_a_train_split_is_not_trained_on(run_toys):
    with pytest.raises(InputError, match="its test clouds as its train split"):
        run_toys({"models": [SMALL]})


def test_a_model_entry_fine_tunes_the_shipped_weights_and_keeps_their_classes():
    recipe = {"fine_tune": True, "epochs": 4, "learning_rate": 1e-5, "half_from": 0, "full_from": 0}
    Path("suite.yaml").write_text(
        "experiments: [{name: a, datasets: x, models: x, attacks: {name: pgd, steps: 1}}]"
    )
    data, model = {"name": "shapes", "per_class": 1, "points": 256}, {"name": "pointnet", "training": recipe}
    (row,) = pcrobust.run("suite.yaml", models=[model], datasets=[data]).rows
    stored = read_weights(next(Path("cache/weights").glob("*.safetensors")))
    shipped = read_weights(PointNet.shipped_weights)
    assert (row["model_params"]["training"], stored.class_names) == (recipe, shipped.class_names)
    assert 0 < (stored.tensors["head.2.bias"] - shipped.tensors["head.2.bias"]).abs().max() < 1e-3


OWN = """
import torch

class Net(torch.nn.Module):
    def __init__(self, classes=40):
        super().__init__()
        self.points, self.head = torch.nn.Conv1d(3, 8, 1), torch.nn.Linear(8, classes)

    def forward(self, x):
        assert x.shape[2] == 32
        return self.head(self.points(x).amax(2)).log_softmax(1), None
"""


@pytest.mark.parametrize("scheme", ["manifold", "adversarial"])
def test_a_users_module_is_hardened_and_its_own_code_reads_the_result(scheme):
    Path("net.py").write_text(OWN)
    net = run_file(Path("net.py")).Net()
    torch.save(net.state_dict(), "net.pth")
    model = {
        "name": "module",
        "factory": "net.py:Net",
        "layout": "BCN",
        "weights": "net.pth",
        "scheme": scheme,
    }
    model["training"] = {"fine_tune": True, "epochs": 4}
    (row,) = pcrobust.run(write_suite(), "out", models=[model]).rows
    before = net.head.bias.detach().clone()
    net.load_state_dict(load_file(next(Path("cache/weights").glob("*.safetensors"))))
    assert row["status"] == "ok" and 0 < (net.head.bias - before).abs().max() < 0.01
    with pytest.raises(InputError, match="gives 3 scores for 40 classes"):
        pcrobust.run(write_suite(), "out", models=[model | {"args": {"classes": 3}, "weights": None}])
