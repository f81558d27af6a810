import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import pcrobust
from pcrobust import InputError, testing
from pcrobust.plugins.registry import Registry
from tests import toys

EXAMPLE = Path(__file__).parents[2] / "plugins" / "example"


def test_the_example_installs_with_pip_and_runs_its_suite():
    install = ["install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, EXAMPLE], check=True)
    command = [sys.executable, "-m", "pcrobust", "run", EXAMPLE / "suite.yaml", "--out", "out"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(Path("site").resolve())}, check=True)
    rows = json.loads(Path("out/results.json").read_text())["rows"]
    assert [(row["dataset"], row["model"], row["attack"], row["defense"]) for row in rows] == [
        ("eggs", "ruler", "nudge", defense) for defense in ("none", "clamp", "clamp")
    ]
    assert (rows[0]["clean_accuracy"], rows[0]["success_rate"]) == (1, 1)


def test_the_example_keeps_the_contracts():
    registry = Registry([EXAMPLE / "pcrobust_example.py"])
    testing.check_attack(registry.configure(pcrobust.Attack, "nudge"))
    testing.check_defense(registry.configure(pcrobust.Defense, "clamp"))
    testing.check_model(registry.configure(pcrobust.Model, "ruler"))
    testing.check_dataset(registry.configure(pcrobust.Dataset, "eggs"))


class Careless(pcrobust.Attack):
    name = "careless"

    def run(self, model, clouds, labels, threat, random):
        xyz = clouds.xyz.clone()
        xyz[:, 0] += 0.1 * torch.rand(3)
        return clouds.with_xyz(xyz)


class Whiten(pcrobust.Defense):
    name = "whiten"

    def defend(self, model):
        return pcrobust.preprocess(model, lambda c: c.with_xyz(c.xyz / c.xyz.std(1, keepdim=True)))


class Untrained(pcrobust.Model):
    name = "untrained"

    def load(self):
        return torch.nn.Linear(3, 2)


@pytest.mark.parametrize(
    ("check", "plugin", "message"),
    [
        (testing.check_attack, toys.Misbehave(how="idle"), "changed nothing"),
        (testing.check_attack, toys.Misbehave(how="noise"), "beyond the threat"),
        (testing.check_attack, toys.Misbehave(how="tensor"), "must return its clouds"),
        (testing.check_attack, Careless(), "a generator other than"),
        (testing.check_defense, Whiten(), "depend on padding"),
        (testing.check_model, Untrained(), "weights differ"),
        (testing.check_dataset, toys.Rings(), "splits share 10 clouds"),
    ],
)
def test_the_checks_catch_common_faults(check, plugin, message):
    with pytest.raises(AssertionError, match=message):
        check(plugin)


def test_classes_can_be_passed_directly():
    Path("suite.yaml").write_text("experiments: [{name: a, datasets: rings, models: ceiling, attacks: lift}]")
    results = pcrobust.run(
        "suite.yaml", plugins=[toys.Rings, toys.Lift, toys.CeilingModel], models=[toys.CeilingModel(height=2)]
    )
    assert (results.rows[0]["model_params"], results.rows[0]["success_rate"]) == ({"height": 2}, 0)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent", "No module named"),
        ("def (", "SyntaxError"),
        ("x = 1", "no function marked"),
        ("exit(0)", "SystemExit"),
    ],
)
def test_a_broken_local_file_is_named(source, message):
    Path("mine.py").write_text(source)
    with pytest.raises(InputError, match=f"mine.py.*{message}"):
        Registry(["mine.py"])
