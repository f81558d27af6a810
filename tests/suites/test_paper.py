"""suites/paper.yaml from end to end, with every search and training cut short."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

import pcrobust
from pcrobust.suites.reader import parse_yaml
from pcrobust.suites.suite import find_suite
from pcrobust_builtin.datasets.scanobjectnn import FILES
from pcrobust_builtin.datasets.shapes import Shapes

POINTS = 48
SHORT = {
    "minimal": {"steps": 1},
    "xiang": {"rounds": 1, "steps": 1},
    "sinks": {"rounds": 1, "steps": 1},
    "sticks": {"steps": 1, "stick_points": 10},
    "wicker": {"per_round": 24, "steps": 1, "queries": 3},
    "saliency": {"per_round": 24, "steps": 1},
}


@pytest.fixture
def short_paper():
    suite = parse_yaml(find_suite("paper").read_text(encoding="utf-8"), "paper")
    for experiment in suite["experiments"]:
        experiment["attacks"] = [{"name": a} if isinstance(a, str) else a for a in experiment["attacks"]]
        for attack in experiment["attacks"]:
            attack |= SHORT[attack["name"]]
        for dataset in experiment["datasets"]:
            dataset["points"] = POINTS
    suite["training"] = {
        "epochs": 2,
        "batch_size": 2,
        "full_from": 0.99,
        "learning_rate": 0.05,
        "schedule": "cosine",
    }
    Path("paper.yaml").write_text(yaml.safe_dump(suite))
    return "paper.yaml"


def write_scans():
    """Every object has one class, which even two epochs can learn."""
    for split, name in ("train", "training"), ("test", "test"):
        clouds = Shapes(split=split, per_class=1, points=POINTS).load(None).points[:4]
        for file in FILES.values():
            path = Path("data/scanobjectnn", file.format(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            with h5py.File(path, "w") as stored:
                stored["data"], stored["label"] = np.stack(clouds), np.full(4, 4)


def test_the_scanobjectnn_cells_train_once_and_run(cli, short_paper):
    write_scans()
    plan = cli("run", short_paper, "--limit", 1, "--dry-run")
    assert plan.exit_code == 3
    assert plan.stdout.count("To train first: pointnet on 4 clouds of scanobjectnn") == 5
    assert "Estimated time" in plan.stdout
    assert not Path("cache").exists()

    results = pcrobust.run(short_paper, "out", limit=1)
    statuses = {(row["dataset"], row["status"]) for row in results.rows}
    assert statuses == {("scanobjectnn", "ok"), ("modelnet40", "skipped")}
    assert results.exit_status == 3
    scans = [row for row in results.rows if row["dataset"] == "scanobjectnn"]
    assert np.mean([row["attacked"] for row in scans]) > 0.9
    assert len(list(Path("cache/weights").glob("*.safetensors"))) == 5 + 4
    assert {path.name for path in Path("out/figures").glob("*.png")} == {"figure2b.png", "figure4.png"}
    text = Path("out/tables.md").read_text(encoding="utf-8")
    assert all(f"## Table {number}{mark}" in text for number, mark in enumerate("((::::::::::", 1))
    assert "not run" in text
    assert "To train" not in cli("run", short_paper, "--limit", 1, "--dry-run").stdout
