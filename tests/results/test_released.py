"""What release 0.3.0 stored opens whole. The files in released/ were written by its code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust.models.weights import read_weights

RELEASED = Path(__file__).parents[1] / "released" / "0.3.0"
MODEL = '{name: module, factory: "net.py:Net"}'
DATASET = "{name: files, path: boxes.npz, holdout: 0.25}"


def test_results_open_with_every_figure_record_and_cloud():
    results = pcrobust.load_results(RELEASED / "quick")
    stored = json.loads((RELEASED / "quick" / "results.json").read_text())["rows"]
    assert len(stored) == 2
    for row, written in zip(results.rows, stored, strict=True):
        assert {name: row[name] for name in written} == written
        records, clean = results.records(row["id"]), results.clean(row["id"])
        assert records["points"][records["success"]].mean() == pytest.approx(row["mean_points"])
        adversarial = results.adversarial(row["id"])
        assert list(adversarial) == list(records["id"][records["attacked"]])
        for name, points in zip(records["id"], records["points"], strict=True):
            changed = {*map(bytes, adversarial.get(name, clean[name]))} - {*map(bytes, clean[name])}
            assert len(changed) == points


@pytest.mark.parametrize("form", ["text", "markdown", "csv", "latex", "html", "summary", "junit"])
def test_results_are_reported_in_every_format(cli, form):
    result = cli("report", RELEASED / "quick", "--format", form)
    assert result.exit_code == 0 and "minimal(mode=add)" in result.output


def test_results_are_exported(cli):
    assert cli("export", RELEASED / "quick", "--format", "npz", "--out", "clouds").exit_code == 0
    assert [len(np.load(path)["id"]) for path in Path("clouds").glob("*.npz")] == [5, 5]


def test_weights_open_with_their_card_and_give_its_accuracy(cli):
    shutil.copytree(RELEASED / "training", ".", dirs_exist_ok=True)
    model = MODEL.replace("}", ", weights: standard.safetensors}")
    assert cli("run", "quick", "--model", model, "--dataset", DATASET, "--out", "out").exit_code == 0
    card, row = read_weights(Path("standard.safetensors")).card, pcrobust.load_results("out").rows[0]
    assert (card["format"], card["updates"]) == (1, 12)
    assert (row["clouds"], row["clean_accuracy"]) == (card["test_clouds"], card["test_accuracy"])


@pytest.mark.parametrize("scheme", ["standard", "manifold"])
def test_a_checkpoint_resumes_to_the_weights_that_its_release_reached(cli, scheme):
    shutil.copytree(RELEASED / "training", ".", dirs_exist_ok=True)
    Path(f"{scheme}.epoch2").rename("resumed.checkpoint")
    recipe = "{epochs: 4, batch_size: 6, learning_rate: 0.1}"
    options = "--dataset", DATASET, "--recipe", recipe, "--scheme", scheme, "--out", "resumed.safetensors"
    result = cli("train", MODEL, *options)
    assert "2 of 4 epochs to go" in result.output, result.output
    resumed, released = (read_weights(Path(f"{name}.safetensors")) for name in ("resumed", scheme))
    torch.testing.assert_close(resumed.tensors, released.tensors, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("attack", "scheme"),
    [
        ("frontier", "{name: adversarial, attack: {name: frontier, steps: 4, searches: 1, points: 2}}"),
        ("pgd", "adversarial"),
    ],
)
def test_a_checkpoint_resumes_though_its_attack_has_changed(cli, attack, scheme):
    shutil.copytree(RELEASED / "training", ".", dirs_exist_ok=True)
    Path(f"{attack}.epoch3").rename("resumed.checkpoint")
    options = "--recipe", "{epochs: 4, batch_size: 6}", "--scheme", scheme, "--out", "resumed.safetensors"
    result = cli("train", MODEL, "--dataset", DATASET, *options)
    assert result.exit_code == 0 and "1 of 4 epochs to go" in result.output, result.output
