"""Where an assumption about a model fails, the figure is still right, or there is none."""

import math
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import InputError, Recipe
from pcrobust.geometry.rotations import rotated
from pcrobust.support import devices
from pcrobust.testing import TinyPool, ragged_clouds
from tests import toys
from tests.toys import Ceiling, Shell, rings

PGD = {"name": "pgd", "steps": 8, "points": 2, "radius": 0.3}
BATCH_DEPENDENT = {
    "scaled by the batch's radius": lambda inner, x: inner(x / x.norm(dim=2).max()),
    "centred on the batch": lambda inner, x: inner(x - x.mean((0, 1))),
    "centred on the first cloud": lambda inner, x: inner(x - x[:1].mean(1, keepdim=True)),
    "divided by the batch's size": lambda inner, x: inner(x / len(x)),
}


@pytest.mark.parametrize("call", BATCH_DEPENDENT.values(), ids=BATCH_DEPENDENT)
def test_a_model_that_depends_on_its_batch_gets_one_cloud_at_a_time(call):
    model, clouds = Shell(Ceiling(), call), rings(4) * np.float32([1, 1, 1, 3])[:, None, None]
    clouds[3] -= np.float32([0, 3, 0])
    together = pcrobust.evaluate(model, clouds, [0] * 4, PGD)
    alone = [pcrobust.evaluate(model, [cloud], [0], PGD) for cloud in clouds]
    np.testing.assert_allclose(together.adversarial, [each.adversarial[0] for each in alone], atol=1e-6)
    assert together.success.tolist() == [each.success[0] for each in alone] and together.success.any()
    assert "one cloud at a time" in together.summary["notes"][0]


def test_a_classifier_that_reads_its_padding_gets_one_cloud_at_a_time():
    class Careless(pcrobust.Classifier):
        def logits(self, clouds):
            return 5 * clouds.xyz.abs().mean(1)

    result = pcrobust.evaluate(Careless(), ragged_clouds(), [0] * 3, PGD)
    assert "one cloud at a time" in result.summary["notes"][0]


@pytest.mark.parametrize("defense", ["none", "sor", "srs", "partition_vote"])
def test_an_independent_model_keeps_its_batches(defense):
    notes = pcrobust.evaluate(TinyPool(), ragged_clouds(), [0] * 3, PGD, defense).summary["notes"]
    assert not [note for note in notes if "at a time" in note]


class Declared(TinyPool):
    def logits(self, clouds):
        return torch.tensor([9.0, 0, 0, 0]) + nn.functional.dropout(super().logits(clouds) / 9, 0.5)


@pytest.mark.parametrize(
    "model",
    [
        Shell(Ceiling(), lambda inner, x: inner(nn.functional.dropout(x, 0.05))),
        Shell(Ceiling(), lambda inner, x: inner(x if x.shape[1] > 20 else x + 0.01 * torch.rand(3))),
        Declared(),
    ],
    ids=["dropout", "random on small groups alone", "declared deterministic"],
)
def test_a_random_model_gets_no_certificate_even_if_its_votes_are_steady(model):
    def certified(model):
        attack, defense = {"name": "random_search", "queries": 1}, {"name": "partition_vote", "groups": 8}
        result = pcrobust.evaluate(
            model, rings(2), [0, 0], attack, defense, threat={"mode": "add", "points": 1}
        )
        return result.summary["certified_accuracy"], "certified_points" in result.records

    assert (certified(Ceiling()), certified(model)) == ((1, True), (None, False))


class Upright(nn.Module):
    """Class 0 while its normals are within 50 degrees of y."""

    def __init__(self, column=4):
        super().__init__()
        self.column = column

    def forward(self, points):
        lean = math.cos(math.radians(50)) - points[..., self.column].mean(1)
        return torch.stack([torch.zeros_like(lean), 10 * lean], 1)


def with_channels(*values):
    return np.concatenate([rings(3), np.broadcast_to(np.float32(values), (3, 32, len(values)))], 2)


@pytest.mark.parametrize("colour", [(), (0.2, 0.3, 0.4)])
def test_normals_turn_with_the_cloud(colour):
    clouds, first = with_channels(*colour, 0, 1, 0), 3 + len(colour)
    result = pcrobust.evaluate(Upright(first + 1), clouds, [0] * 3, "rotation", threat={"angle": 90})
    assert result.summary["robust_accuracy"] == 0
    for before, after in zip(clouds, result.adversarial, strict=True):
        heights = (after[:, :3] * after[:, first:]).sum(1)
        np.testing.assert_allclose(heights, before[:, 1], atol=1e-4)
        np.testing.assert_array_equal(after[:, 3:first], before[:, 3:first])


def test_directions_that_are_not_unit_normals_rule_out_rotation():
    with pytest.raises(InputError, match="not normals of length 1"):
        pcrobust.evaluate(Upright(), with_channels(-0.5, 2, 0), [0] * 3, "rotation")
    assert pcrobust.evaluate(Ceiling(), with_channels(-0.5, 2, 0), [0] * 3, "rotation").success.all()


def stretched(cloud):
    attack = {"name": "corruption", "kind": "scale", "severity": 5}
    always_right = Shell(None, lambda _, x: torch.tensor([1.0, 0]).expand(len(x), 2))
    return torch.from_numpy(pcrobust.evaluate(always_right, cloud, [0], attack).adversarial[0])[None]


@pytest.mark.parametrize(
    "transform", [stretched, Recipe(scale=2).augment, lambda cloud: rotated(cloud, torch.ones(1, 3))]
)
def test_normals_stay_normal_to_a_plane_that_is_stretched_or_turned(transform):
    normal = nn.functional.normalize(torch.tensor([1.0, 2, 3]), dim=0).expand(1, 20, 3)
    cloud = torch.cat([torch.linalg.cross(torch.randn(1, 20, 3), normal), normal], 2)
    xyz, normals = transform(cloud)[0].split(3, 1)
    assert ((xyz - xyz[0]) * normals).sum(1).abs().max() < 1e-5 < (normals - normal).abs().max()
    assert normals.norm(dim=1).tolist() == pytest.approx([1] * 20)


def failing_backward(message, most_clouds=0):
    def fail(gradient):
        if len(gradient) > most_clouds:
            raise RuntimeError(message)

    def call(inner, points):
        if points.requires_grad:
            points.register_hook(fail)
        return inner(points)

    return Shell(Ceiling(), call)


@pytest.mark.parametrize(
    "message",
    ["CUDA error: CUBLAS_STATUS_EXECUTION_FAILED", "derivative for aten::heaviside is not implemented"],
)
def test_a_failed_backward_pass_fails_the_cell(run_toys, monkeypatch, message):
    monkeypatch.setattr(toys.CeilingModel, "load", lambda _: failing_backward(message))
    (row,) = run_toys().rows
    assert row["status"] == "failed" and message in row["reason"]


def test_a_device_fault_in_the_forward_pass_is_no_missing_gradient_and_no_wrong_layout():
    def call(inner, points):
        if points.requires_grad:
            raise RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR")
        return inner(points)

    with pytest.raises(RuntimeError, match="^cuDNN error"):
        pcrobust.evaluate(Shell(Ceiling(), call), rings(2), [0, 0], PGD)


@pytest.mark.parametrize(
    "message", ["CUBLAS_STATUS_ALLOC_FAILED", "DefaultCPUAllocator: can't allocate memory"]
)
def test_a_lack_of_memory_in_the_backward_pass_halves_the_batch(message):
    row = pcrobust.evaluate(failing_backward(message, 2), rings(8), [0] * 8, PGD).summary
    assert (row["success_rate"], row["notes"], row["runtimes"][0]["batch_points"]) == (1, [], 2 * 32)


@pytest.mark.parametrize("mode", ["move", "drop"])
@pytest.mark.parametrize("read", [200, 256])
def test_a_pointnet_that_reads_only_its_first_points_gives_a_result(mode, read):
    model = Shell(Ceiling(), lambda inner, x: inner(x[:, :read]))
    attack = {"name": "frontier", "steps": 8, "searches": 1, "mode": mode, "points": 2, "radius": 0.3}
    assert pcrobust.evaluate(model, rings(2, 256), [0, 0], attack).success.all() == (mode == "move")


def test_a_module_built_under_inference_mode_is_attacked_and_left_as_it_came():
    with torch.inference_mode():
        module = nn.Sequential(nn.Conv1d(3, 2, 1), nn.BatchNorm1d(2), nn.AdaptiveMaxPool1d(1), nn.Flatten())
        module[0].weight[:] = torch.tensor([[0.0, 0, 0], [0, 20, 0]])[..., None]
        module[0].bias[:] = torch.tensor([0.0, -14])
    weight = module[0].weight
    row = pcrobust.evaluate(pcrobust.wrap(module, "BCN"), rings(2), [0, 0], PGD).summary
    assert (row["success_rate"], row["notes"]) == (1, []) and module[0].weight is weight


@pytest.mark.parametrize("setting", ["", "b.fp32_precision = 'tf32'", "b.cudnn.fp32_precision = 'tf32'"])
def test_the_callers_precision_switches_and_malloc_are_as_before(setting):
    script = f"""
import ctypes, torch, pcrobust
from tests.toys import Ceiling, rings
b = torch.backends
{setting}
class Library(ctypes.CDLL):
    mallopt = None
before, ctypes.CDLL = b._get_fp32_precision_state(), Library
pcrobust.evaluate(Ceiling(), rings(1), [0], {PGD})
assert b._get_fp32_precision_state() == before
b.fp32_precision = b.cudnn.fp32_precision = 'ieee'
assert b.cudnn.conv.fp32_precision == 'ieee'
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(toys.__file__).parents[1])


def test_a_named_gpu_becomes_the_current_one(monkeypatch):
    entered = []
    monkeypatch.setattr(torch.cuda, "device", lambda device: entered.append(device) or nullcontext())
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    with devices.exact_float32(torch.device("cuda:1")), devices.exact_float32(torch.device("cpu")):
        assert entered == [torch.device("cuda:1")]
