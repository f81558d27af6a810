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


class Broken(pcrobust.Defense):
    name = "broken"

    def defend(self, model):
        return pcrobust.preprocess(model, lambda c: c.with_xyz(c.xyz @ torch.eye(4)))


def test_an_attack_that_moves_every_point_keeps_the_contract():
    testing.check_attack(toys.Misbehave(how="noise"))


def test_the_examples_metric_needs_no_new_attack_and_is_in_every_table(run_toys, cli):
    shows = "attacks", "defenses", "success_curve", "robust_curve"
    experiments = [{"name": show, "show": show} for show in shows]
    run_toys(*experiments)
    toys.calls.clear()
    more = [EXAMPLE / "pcrobust_example.py"]
    results = run_toys(*(each | {"metrics": ["drift"]} for each in experiments), plugins=more)
    assert not toys.calls
    assert [row["metrics"]["drift"] for row in results.rows] == pytest.approx([0.3 / 32] * 4)
    assert results.records(results.rows[0]["id"])["drift"] == pytest.approx([0.3 / 32] * 10)
    for form in "text", "markdown", "latex", "html", "summary":
        header = "(1e-3)</button>" if form == "html" else "(1e-3)"
        assert cli("report", "out", "--format", form).output.count(header) == len(shows)
    assert "mean_drift_low" in Path("out/tables.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("mode", ["move", "add", "drop"])
@pytest.mark.parametrize(
    "limits", [{"points": 3}, {"radius": 0.3}, {"points": 3, "radius": 0.3, "bound": "displacement"}]
)
def test_the_examples_attack_keeps_to_any_threat(mode, limits):
    attack = Registry([EXAMPLE / "pcrobust_example.py"]).configure(pcrobust.Attack, "nudge")
    model, clouds = testing.TinyPool(), testing.ragged_clouds((200, 150))
    labels = model(pcrobust.Clouds.from_arrays(clouds)).argmax(1)
    records = pcrobust.evaluate(model, clouds, labels, attack, threat={"mode": mode, **limits}).records
    assert records["within_threat"].all() and records["points"].all()


class Untrained(pcrobust.Model):
    name = "untrained"

    def load(self):
        return torch.nn.Linear(3, 2)


@pytest.mark.parametrize(
    ("check", "plugin", "message"),
    [
        (testing.check_attack, toys.Misbehave(how="idle"), "changed nothing"),
        (testing.check_attack, toys.Misbehave(how="add"), "move mode forbids"),
        (testing.check_attack, toys.Misbehave(how="crash"), "it fails: ZeroDivisionError"),
        (testing.check_defense, Broken(), "it fails: RuntimeError"),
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
