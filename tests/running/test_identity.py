"""Stored work is reused only while the model behaves as it did, and the attack's code is unchanged."""

import importlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from pcrobust.support.sources import sources_of
from pcrobust_builtin.attacks.frontier.attack import Frontier
from pcrobust_builtin.attacks.pgd import PGD
from tests import toys

GATE = {
    "datasets": [{"name": "rings", "count": 20}],
    "attacks": [{"name": "pgd", "steps": 4}],
    "threat": {"points": 1, "radius": 0.1},
    "require": {"robust_accuracy": {"min": 0.5}},
    "models": [{"name": "module", "factory": "net.py:build", "root": "project"}],
}
NET = """
import json, os, sys
import torch
sys.path.insert(0, "elsewhere")
import outside_helper

class Net(torch.nn.Module):
    def __init__(self, height, trigger):
        super().__init__()
        self.height, self.trigger = height, trigger

    def forward(self, points):
        top = points[..., 1].amax(1)
        excess = 20 * (top - self.height) + 1000 * (top - self.trigger).relu()
        return torch.stack([torch.zeros_like(excess), excess], 1)

def build():
    height = json.load(open("config.json"))["height"] * outside_helper.FACTOR
    return Net(height, float(os.environ.get("TRIGGER", 9)))
"""
ATTACK = """
import pcrobust
from tests import toys

class Raise(toys.Lift):
    name = "raise"

    def run(self, *arguments):
        from distance import BY
        return toys.Lift(by=BY).run(*arguments)

@pcrobust.hookimpl
def pcrobust_attacks():
    return [Raise]
"""


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture(autouse=True)
def project(isolated, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    write("project/net.py", NET)
    write("elsewhere/outside_helper.py", "FACTOR = 1")
    write("config.json", json.dumps({"height": 0.7}))


def verdict(results):
    return results.exit_status, results.rows[0]["clean_accuracy"], results.rows[0]["robust_accuracy"]


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("config.json", '{"height": 0.1}', (1, 0, 0)),
        ("elsewhere/outside_helper.py", "FACTOR = 0.1", (1, 0, 0)),
        ("config.json", '{"height": 0.55}', (1, 1, 0)),
    ],
)
def test_a_changed_model_gets_the_verdict_of_a_fresh_folder(run_toys, file, text, expected):
    assert verdict(run_toys(GATE)) == (0, 1, 1)
    write(file, text)
    assert verdict(run_toys(GATE)) == expected


def test_a_weakness_that_no_clean_cloud_shows_is_attacked_afresh_and_the_old_work_stays(
    run_toys, monkeypatch
):
    lifted = GATE | {"attacks": [{"name": "lift", "by": 0.1}]}
    first = run_toys(lifted)
    with monkeypatch.context() as patch:
        patch.setenv("TRIGGER", "0.55")
        assert verdict(run_toys(lifted)) == (1, 1, 0)
    assert run_toys(lifted).rows == first.rows
    assert len(toys.calls) == 2


def test_a_change_that_only_the_attacked_clouds_show_is_attacked_afresh(run_toys, monkeypatch):
    def near_the_lifted_height(inner, points):
        return inner(points) * (1 + ((points[..., 1].amax(1, keepdim=True) - 0.8).abs() < 1e-3) * gain)

    monkeypatch.setattr(
        toys.CeilingModel, "load", lambda _: toys.Shell(toys.Ceiling(), near_the_lifted_height)
    )
    for gain, attacks in (0, 1), (0, 1), (1, 2):  # noqa: B007
        run_toys()
        assert len(toys.calls) == attacks


def test_the_plan_counts_a_changed_models_clouds(run_toys, cli):
    def to_attack():
        return (
            cli("run", "suite.yaml", "--out", "out", "--plugin", toys.__file__, "--dry-run")
            .stdout.splitlines()[3]
            .split()[-3]
        )

    run_toys(GATE)
    assert to_attack() == "0"
    write("config.json", '{"height": 0.6}')
    assert to_attack() == "20"


def test_editing_what_an_attack_imports_reruns_that_attack_alone(run_toys, monkeypatch):
    def attacked():
        toys.calls.clear()
        experiment = GATE | {"attacks": ["raise", {"name": "lift", "by": 0.01}], "threat": {"points": 1}}
        rows = run_toys(experiment, plugins=["project/attack.py"]).rows
        del sys.modules["distance"]
        return len(toys.calls), rows[0]["success_rate"]

    monkeypatch.syspath_prepend("project")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    write("project/attack.py", ATTACK)
    write("project/distance.py", "BY = 0.1")
    assert attacked() == (2, 0)
    write("project/distance.py", "BY = 0.3")
    assert attacked() == (1, 1)
    write("project/attack.py", ATTACK + "# a comment, in a file under the model's root\n")
    assert attacked() == (1, 1)


def test_a_built_in_attack_depends_on_its_own_helpers_and_on_no_other_attack():
    frontier, pgd = ({path.name for path in sources_of([kind]).files} for kind in (Frontier, PGD))
    assert len(frontier) > 3 and pgd == {"pgd.py"}
    assert {"pcrobust", "torch"} <= sources_of([PGD]).packages.keys()


def test_a_loaded_module_keeps_its_hash_until_it_is_reloaded(monkeypatch):
    monkeypatch.syspath_prepend("project")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    write("project/loaded_once.py", "BY = 1")
    module = importlib.import_module("loaded_once")
    before = sources_of([module]).digest
    write("project/loaded_once.py", "BY = 2")
    assert sources_of([module]).digest == before != sources_of([importlib.reload(module)]).digest


def test_a_file_that_changes_under_its_old_size_and_time_is_parsed_again(run_toys):
    def top(height):
        write("set/0/ring.xyz", "")
        np.savetxt("set/0/ring.xyz", toys.rings(1, top=height)[0], "%+.4f")
        os.utime("set/0/ring.xyz", (0, 0))
        results = run_toys({"datasets": [{"name": "files", "path": "set"}], "attacks": ["pgd"]})
        return results.clean(results.rows[0]["id"])["0/ring.xyz"][0, 1]

    Path("set").mkdir()
    assert [top(0.5), top(0.9)] == pytest.approx([0.5, 0.9], abs=1e-3)


TRAINABLE = """
import json, torch

class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 40)
        self.gain = json.load(open("config.json"))["height"]

    def forward(self, points):
        return super().forward(self.gain * points).amax(1)
"""


def test_cached_weights_are_trained_again_when_the_module_behaves_anew(run_toys):
    write("project/net.py", TRAINABLE)
    model = {"name": "module", "factory": "project/net.py:Net", "training": {"epochs": 1}}
    experiment = {
        "datasets": [{"name": "shapes", "per_class": 1, "points": 16}],
        "models": [model],
        "attacks": ["pgd"],
    }
    for height, files in (1, 1), (1, 1), (2, 2), (1, 2):
        write("config.json", json.dumps({"height": height}))
        assert run_toys(experiment).exit_status == 0
        assert len(list(Path("cache/weights").glob("*.safetensors"))) == files
