import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from pcrobust.cli import progress
from tests.builtin.test_datasets import write_part
from tests.reference.pointnet import PlainPointNet
from tests.toys import rings


def write_suite(**changes):
    experiment = {
        "name": "[bold]tiny",
        "datasets": [{"name": "shapes", "per_class": 1, "limit": 2}],
        "models": ["pointnet"],
        "attacks": [{"name": "minimal", "steps": 2}],
    }
    Path("tiny.yaml").write_text(yaml.safe_dump({"experiments": [experiment | changes]}))
    return "tiny.yaml"


def test_run_shows_its_plan_and_table_and_writes_the_documented_row(cli):
    result = cli("run", write_suite())
    assert result.exit_code == 0, result.output
    assert "Plan, on " in result.stdout
    assert "[bold]tiny: dataset shapes" in result.stdout
    stored = json.loads(Path("results/tiny/results.json").read_text())
    (row,) = stored["rows"]
    assert stored["format"] == 1
    assert [
        row[key] for key in ("dataset", "model", "source_model", "attack", "defense", "status", "clouds")
    ] == [*("shapes", "pointnet", "pointnet", "minimal", "none", "ok", 2)]
    assert (row["params"]["keep"], row["threat"]["label"]) == ("best", "move, unbounded")
    assert cli("report", "results/tiny").stdout in result.stdout


def test_a_dry_run_writes_nothing_and_counts_what_is_missing(cli):
    def counts():
        return cli("run", write_suite(), "--dry-run").stdout.splitlines()[3].split()[-4:-2]

    assert counts() == ["2", "2"]
    assert not Path("results").exists()
    cli("run", "tiny.yaml")
    assert counts() == ["2", "0"]


def test_exit_status_is_1_for_a_failed_requirement_and_3_for_absent_data(cli):
    assert cli("run", write_suite(require={"clean_accuracy": {"min": 0.99}})).exit_code == 1
    result = cli("run", write_suite(datasets=["modelnet40"]), "--out", "other")
    assert result.exit_code == 3
    assert "unpack it into" in result.stdout


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"models": ["pointnett"]}, [], "Did you mean 'pointnet'"),
        ({"attacks": [{"name": "minimal", "step": 2}]}, [], "Did you mean 'steps'"),
        ({"models": [{"name": "pointnet", "weights": "absent.pth"}]}, [], "absent.pth does not exist"),
        ({"models": [{"name": "pointnet", "weights": "tiny.yaml"}]}, [], "is damaged"),
        ({"models": [{"name": "pointnet", "weights": "dgcnn.t7"}]}, [], "another network"),
        (
            {"models": [{"name": "pointnet", "weights": "two.pth"}]},
            [],
            "out of range: the model has 2 classes",
        ),
        ({"datasets": [{"name": "modelnet40", "path": "absent"}]}, [], "absent is not a folder"),
        ({"datasets": [{"name": "modelnet40", "path": "nan"}]}, [], "NaN"),
        ({}, ["--only", "tiny"], "unknown experiment"),
        ({}, ["--device", "tpu"], "unknown device"),
        ({}, ["--device", "cuda:99"], "not available"),
        ({}, ["--data-root", "absent"], "data root absent"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_and_touches_nothing(cli, changes, options, message):
    torch.save({"module.conv1.0.weight": torch.ones(64, 6, 1, 1)}, "dgcnn.t7")
    torch.save(PlainPointNet(2, feature_transform=False).state_dict(), "two.pth")
    write_part(Path("nan"), data=rings(2, 1024) * np.nan)
    result = cli("run", write_suite(**changes), *options)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
    assert not Path("results").exists()


def test_a_missing_suite_names_the_built_in_ones(cli):
    result = cli("run", "nothing.yaml")
    assert result.exit_code == 2
    assert "paper, quick" in result.stderr


def test_list_describes_plugins_from_their_fields(cli):
    plugins = json.loads(cli("list", "--json").stdout)
    expected = {"attacks": "minimal", "defenses": "none", "models": "pointnet", "datasets": "shapes"}
    assert all(name in [plugin["name"] for plugin in plugins[kind]] for kind, name in expected.items())
    assert "best | last" in cli("list").stdout


def test_a_log_gets_progress_with_time_left(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with progress.showing("Attacking", 10**9) as advance:
        advance(10)
        assert capsys.readouterr().err == "Attacking: 0%, too early to tell the time left\n"
        advance(10**8)
    assert re.fullmatch(r"Attacking: 10%, 0:00:0\d left\n", capsys.readouterr().err)


def test_import_and_help_do_not_import_torch():
    code = "import sys, pcrobust.cli.main as m; m.main(['run', '-h'], standalone_mode=0); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "--dry-run" in words
    assert "torch" not in words
