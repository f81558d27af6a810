"""No requirement that cannot fail, and no training clouds among the test clouds."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust import InputError, Threat
from pcrobust.judging.room import lack_of_room
from pcrobust.ops.neighbours import farthest_points
from pcrobust_builtin.datasets.files import Files
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.shapes import Shapes
from tests.results.test_released import MODEL, RELEASED
from tests.toys import Ceiling, rings

SEARCH = {"name": "random_search", "queries": 2}


@pytest.mark.parametrize(
    ("threat", "require", "message"),
    [
        ({"points": 10}, {"median_points": {"min": 1000}}, "try at most 10 points"),
        ({"radius": 0.1}, {"median_points": {"min": 52}}, "try at most 50 points"),
        ({"points": 10}, {"median_points": {"min": 1}}, "could never fail"),
        ({"points": 10}, {"robust_accuracy": {"min": 0}}, "could never fail"),
        ({"points": 10}, {"clean_accuracy": {"max": 1}}, "could never fail"),
        ({"points": 10}, {"baseline": {"path": "x", "max_drop": 1}}, "less than 1"),
    ],
)
def test_a_bound_beyond_what_can_be_measured_is_refused(run_toys, threat, require, message):
    with pytest.raises(InputError, match=message):
        run_toys({"attacks": [SEARCH], "threat": threat, "require": require})


def test_one_point_beyond_the_threat_can_be_shown():
    pcrobust.assert_robust(Ceiling(), rings(8), [0] * 8, median_points=11, attack=SEARCH)


def spread_clouds(size):
    dense = torch.from_numpy(np.stack(Shapes(per_class=2, points=2048).load(None).points))
    return [cloud[rows] for cloud, rows in zip(dense, farthest_points(dense, size), strict=True)]


@pytest.mark.parametrize(
    ("size", "attack", "threat", "has_room"),
    [
        (64, SEARCH, {"mode": "drop", "points": 50, "radius": 0.1}, False),
        (1024, SEARCH, {"mode": "drop", "points": 50, "radius": 0.1}, True),
        (64, SEARCH, {"mode": "drop", "points": 10}, True),
        (64, SEARCH, {"points": 10, "radius": 1e-5}, False),
        (64, {"name": "rotation", "queries": 2}, {"angle": 0.01}, False),
    ],
)
def test_a_threat_that_allows_almost_no_change_says_so_and_passes_no_gate(size, attack, threat, has_room):
    require = {"robust_accuracy": {"min": 0.5}}
    result = pcrobust.evaluate(
        Ceiling(9.0), spread_clouds(size), [0] * 20, attack, threat=threat, require=require
    )
    assert result.summary["robust_accuracy"] == 1
    for said in result.summary["notes"], result.unmet:
        assert ["allows almost no change" in line for line in said] == [True] * (not has_room)


def test_the_quick_estimate_of_room_does_not_pass_random_subsets_of_64_real_points(real_data):
    clouds = ModelNet40(points=64).load(real_data / "modelnet40").sample(0, 32).points
    assert "can lose only" in lack_of_room(Threat(mode="drop", points=50, radius=0.1), clouds)


@pytest.fixture
def trained(cli):
    """Weights from three quarters of boxes.npz."""
    shutil.copytree(RELEASED / "training", ".", dirs_exist_ok=True)
    data = "{name: files, path: boxes.npz, holdout: 0.25}"
    assert cli("train", MODEL, "--dataset", data, "--epochs", 1, "--out", "new.safetensors").exit_code == 0


def scored(run_toys, weights="new.safetensors", require=None, **dataset):
    model = {"name": "module", "factory": "net.py:Net", "weights": weights}
    data = {"name": "files", "path": "boxes.npz"} | dataset
    return run_toys(
        {"models": [model], "datasets": [data], "attacks": [SEARCH], "require": require or {}}
    ).rows[0]


@pytest.mark.parametrize(
    "changes",
    [{}, {"holdout": 0.5}, {"points": 9, "up": "z", "limit": 3}, {"weights": "standard.safetensors"}],
)
def test_the_card_knows_its_training_clouds(run_toys, trained, changes):
    with pytest.raises(InputError, match=r"was trained on \d+ of the"):
        scored(run_toys, **changes)
    assert scored(run_toys, **changes | {"holdout": 0.25})["status"] == "ok"


def test_a_few_shared_clouds_are_left_out(run_toys, trained):
    with np.load("boxes.npz") as stored:
        points, labels = stored["points"], stored["labels"]
    own = Files(path=Path("boxes.npz"), holdout=0.25, split="train").load(None).ids[0]
    fresh = np.random.default_rng(0).random((150, *points.shape[1:]), np.float32)
    row = int(own.partition(":")[2])
    np.savez("more.npz", points=[*fresh, points[row]], labels=[*[0] * 150, labels[row]])
    row = scored(run_toys, path="more.npz")
    assert row["clouds"] == 150 and "trained on 1 of" in row["notes"][0]


def test_training_clouds_can_be_attacked_but_meet_no_requirement(run_toys, trained):
    assert "training clouds" in scored(run_toys, holdout=0.25, split="train")["notes"][0]
    with pytest.raises(InputError, match="training clouds cannot show"):
        scored(run_toys, holdout=0.25, split="train", require={"clean_accuracy": {"min": 0.1}})
    model = pcrobust.load_model("module", "new.safetensors", factory="net.py:Net")
    seen = Files(path=Path("boxes.npz")).load(None)
    with pytest.raises(InputError, match="training clouds cannot show"):
        pcrobust.assert_robust(model, seen.points, seen.labels, clean_accuracy=0.1)
