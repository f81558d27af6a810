"""`pcrobust check` on models that have been spoiled in each usual way, and what a run says first."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch import nn

import pcrobust
from pcrobust.geometry.frame import to_unit_ball
from pcrobust_builtin.datasets.shapes import Shapes

NAMES = ["nose", "keel", "fin", "flat"]
TIPS = np.array([[3, 2, 6], [-6, -3, 2], [2, 6, -3], [6, -2, -3]]) / 7
DATA = "{name: files, path: test.npz}"
REFERENCE = Path(__file__).parents[1] / "reference"


def shapes(count, seed):
    """A blob with one point at a tip, whose direction gives the class."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 4
    points = random.normal(size=(count, 256, 3)) * 0.1
    points[:, 100] = TIPS[labels]
    return np.stack(list(map(to_unit_ball, points))), labels


class Net(nn.Module):
    """Says class 0 unless it finds a tip in its place. `spoil` is how its frame differs from ours."""

    def __init__(self, spoil=None):
        super().__init__()
        self.spoil, self.tips = spoil, nn.Buffer(torch.tensor(TIPS).float())

    def forward(self, x):
        x = {
            "layout": lambda: x.reshape(len(x), 3, -1).mT,  # takes either layout without an error
            "up": lambda: x @ torch.tensor([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
            "heading": lambda: x * torch.tensor([-1, 1, -1]),
            "scale": lambda: x / 10,
            "points": lambda: x * min(1, 32 / x.shape[1]),
            "fixed": lambda: x.view(len(x), 128, 3),
        }.get(self.spoil, lambda: x)()
        scores = -20 * (x[:, :, None] - self.tips).norm(dim=3).amin(1)
        scores = scores.maximum(torch.tensor([-2.0, -99, -99, -99]))
        return scores[:, [2, 0, 3, 1]] if self.spoil == "classes" else scores


class Keyed(Net):
    def forward(self, inputs):
        return super().forward(inputs.get("points").mT)


class Uneven(nn.Module):
    """Reads the class from how flat the cloud is, and only at 64 points."""

    def forward(self, x):
        spread = x.abs().median(1).values
        return 50 * spread[:, :2] * torch.tensor([1.0, 1 if x.shape[1] == 64 else 0.01])


def failing():
    return {}["width"]


@pytest.fixture
def check(cli):
    points, labels = shapes(400, 0)
    np.savez("test.npz", points=points, labels=labels, class_names=NAMES)

    def run(factory="Net", **args):
        entry = {"name": "module", "factory": f"{__name__}:{factory}", "args": args}
        return cli("check", "--model", json.dumps(entry), "--dataset", DATA)

    return run


def proposed(result):
    assert result.exit_code == 1, result.output
    entry = yaml.safe_load(result.stdout.splitlines()[-1])
    return {key: value for key, value in entry.items() if key not in ("name", "factory", "args")}


def test_a_sound_model_gets_its_accuracy_and_a_time(check):
    result = check()
    assert result.exit_code == 0, result.output
    assert "Clean accuracy: 100.0% on 200 clouds" in result.stdout and "It has gradients" in result.stdout
    assert "would take about" in result.stdout and not Path("results").exists()


@pytest.mark.parametrize(
    ("spoil", "changes"),
    [
        ("layout", {"layout": "BCN"}),
        ("up", {"up": "z"}),
        ("heading", {"heading": 180}),
        ("scale", {"scale": 10}),
        ("points", {"points": 32, "sampling": "farthest"}),
        ("fixed", {"points": 128, "sampling": "farthest"}),
        ("classes", {"class_names": ["fin", "nose", "flat", "keel"]}),
    ],
)
def test_each_cause_is_named(check, spoil, changes):
    assert proposed(check(spoil=spoil)) == changes


def test_a_calling_convention_and_a_frame_are_found_together(check):
    assert proposed(check("Keyed", spoil="up")) == {"input": "points", "layout": "BCN", "up": "z"}


def test_random_sampling_is_told_from_farthest(check):
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    points = random.normal(size=(400, 256, 3)) * np.array([[1, 0.3, 1], [0.3, 1, 1]])[labels, None]
    points[:, :70] = random.uniform(-20, 20, (400, 70, 3))  # farthest sampling takes only these
    np.savez("test.npz", points=points, labels=labels)
    assert proposed(check("Uneven")) == {"points": 64, "sampling": "random"}


def test_nothing_is_proposed_if_nothing_helps(cli, check):
    points, labels = shapes(400, 0)
    np.savez(
        "test.npz", points=points, labels=np.random.default_rng(0).permutation(labels), class_names=NAMES
    )
    result = check()
    assert result.exit_code == 1 and "Check the weights" in result.stdout and "{name" not in result.stdout


def test_a_built_in_network_gets_an_entry_that_runs(cli):
    samples = Shapes(per_class=4, points=128).load(None)
    lying = np.stack(samples.points)[..., [0, 2, 1]] * [1, 1, -1]
    np.savez("test.npz", points=lying, labels=samples.labels, class_names=samples.class_names)
    result = cli("check", "--model", "pointnet", "--dataset", DATA)
    assert proposed(result) == {"label": "pointnet", "up": "z"}
    again = cli("check", "--model", result.stdout.splitlines()[-1], "--dataset", DATA)
    assert again.exit_code == 0, again.output


def test_a_third_partys_checkpoint_is_worked_out(cli, real_data):
    weights = real_data / "checkpoints" / "64p_natural.pth"
    if not weights.exists():
        pytest.skip(f"needs {weights.name}")
    entry = {
        "name": "module",
        "factory": f"{REFERENCE}/certify_pointnet.py:PointNet",
        "weights": str(weights),
    }
    result = cli("check", "--model", json.dumps(entry), "--dataset", "modelnet40", "--data-root", real_data)
    found = {"layout": "BCN", "up": "z", "points": 64, "sampling": "farthest"}
    assert proposed(result) == {"weights": str(weights), **found}


def test_an_error_in_the_users_code_has_its_line_and_no_traceback(check):
    result = check("failing")
    line = failing.__code__.co_firstlineno + 1
    assert result.exit_code == 2
    assert result.stderr == f"Error: model module: KeyError: 'width' (test_check.py, line {line})\n"


def test_a_run_points_to_check_before_it_attacks(cli, check):
    entry = json.dumps({"name": "module", "factory": f"{__name__}:Net", "args": {"spoil": "scale"}})
    Path("suite.yaml").write_text(
        "experiments: [{name: a, datasets: shapes, models: pointnet, attacks: corruption}]"
    )
    other = entry.replace("scale", "up")
    result = cli("run", "suite.yaml", "--model", entry, "--model", other, "--dataset", DATA, "--limit", 40)
    before_the_table = result.stdout.partition("Means are over")[0]
    assert "a/files(path=test.npz)/Net#2/corruption/none" in before_the_table
    assert "Clean accuracy of Net#1 on files(path=test.npz): " in before_the_table
    assert "That is low: `pcrobust check`" in before_the_table


def test_a_suite_without_attacks_claims_no_robustness(run_toys, cli):
    results = run_toys({"attacks": [], "require": {"clean_accuracy": {"min": 0.3}}})
    (row,) = results.rows
    assert (row["clean_accuracy"], results.exit_status) == (1, 0)
    assert [row[name] for name in ("robust_accuracy", "success_rate", "attacked", "robust_curve")] == [
        None
    ] * 4
    for form in "text", "markdown", "latex", "html", "summary":
        page = cli("report", "out", "--format", form).stdout
        assert "clean" in page and "robust %" not in page and "By class" not in page
    assert cli("export", "out", "--format", "npz").exception is None
    with pytest.raises(pcrobust.InputError, match="attacks is required for a requirement on robustness"):
        run_toys({"attacks": [], "require": {"median_points": {"min": 3}}})
