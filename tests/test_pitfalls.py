"""Faults that users of similar tools have met, where no other test has the case."""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import pcrobust
from pcrobust import Clouds
from pcrobust.suites import choices
from pcrobust_builtin.datasets.shapes import Shapes
from tests.toys import Ceiling, rings


def test_a_result_at_the_boundary_has_one_verdict_at_every_batch_size(pointnet):
    shapes = Shapes(per_class=1, points=256).load(None).select([4, 9])
    attack = {"name": "frontier", "points": 8, "steps": 24, "searches": 1}
    result = pcrobust.evaluate(pointnet, shapes.points, shapes.labels, attack)
    assert result.success.all()
    for cloud, prediction in zip(result.adversarial, result.records["prediction"], strict=True):
        for size in 1, 3, 32:
            logits = pointnet(Clouds.from_arrays([cloud] * size))
            assert (logits.argmax(1) == prediction).all()


def test_a_gate_does_not_pass_on_a_model_without_gradients(monkeypatch):
    class Detached(Ceiling):
        def forward(self, points):
            return super().forward(points.detach())

    monkeypatch.setattr(choices, "FALLBACK_QUERIES", (20, 20, 20))
    with pytest.raises(AssertionError, match="gave no gradients"):
        pcrobust.assert_robust(Detached(), rings(8), [0] * 8, robust_accuracy=0.1)


def test_a_wrong_up_axis_is_reported_and_fails_the_gate(cli):
    shapes = Shapes(per_class=2).load(None)
    arrays = {"labels": shapes.labels, "class_names": shapes.class_names}
    np.savez("z_up.npz", points=np.stack(shapes.points)[..., [0, 2, 1]], **arrays)
    gate = "attacks: [{name: pgd, steps: 1}], require: {clean_accuracy: {min: 0.6}}"
    for up, status in ("y", 1), ("z", 0):
        data = f"{{name: files, path: z_up.npz, up: {up}}}"
        Path("suite.yaml").write_text(
            f"experiments: [{{name: a, datasets: [{data}], models: pointnet, {gate}}}]"
        )
        result = cli("run", "suite.yaml")
        assert (result.exit_code, "such as the up axis" in result.output) == (status, bool(status))


def test_dependencies_have_lower_bounds_only():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert project["dependencies"]
    assert all(">=" in need and not set("<,~!") & set(need) for need in project["dependencies"])


def test_importing_and_listing_change_no_global_state():
    script = """
import logging, os, random, sys, warnings
import h5py, numpy, pooch, pydantic, scipy.spatial, scipy.special, torch

def state():
    return (
        dict(os.environ), list(sys.path), list(warnings.filters), list(logging.root.handlers),
        logging.root.level, random.getstate(), numpy.random.get_state()[1].tolist(), numpy.geterr(),
        torch.get_rng_state().tolist(), torch.get_num_threads(), torch.get_default_dtype(),
        torch.is_grad_enabled(), torch.get_float32_matmul_precision(), torch.backends.cudnn.benchmark,
        sys.stdout.errors, os.listdir(),
    )

before = state()
import pcrobust
from pcrobust.cli.main import main
for arguments in ["--help"], ["list"]:
    main(arguments, standalone_mode=False)
assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
