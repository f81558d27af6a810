"""Other people's modules and data, through `evaluate` and through a suite."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pcrobust
from pcrobust import InputError
from tests.toys import Ceiling, Shell, rings

QUICK = {"name": "frontier", "steps": 8, "searches": 1, "points": 2, "radius": 0.3}


def broken(model, points=None, labels=None, **changes):
    points, labels = (rings(3), [0] * 3) if points is None else (points, labels)
    return pcrobust.evaluate(model, points, labels, QUICK | changes).success.tolist()


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (lambda y: (y.sum(), y), {"output": 1}),
        (lambda y: {"features": y.sum(), "cls": y}, {"output": "cls"}),
        (lambda y: {"pred": y}, {}),
        (lambda y: y[:, 1], {"single_score": "logit"}),
        (lambda y: y[:, 1:].sigmoid(), {"single_score": "probability"}),
    ],
)
def test_outputs_that_need_a_word(form, options):
    module = Shell(Ceiling(), lambda inner, x: form(inner(x)))
    margins = pcrobust.margin(
        pcrobust.wrap(module, **options)(torch.from_numpy(rings(2))), torch.tensor([0, 0])
    )
    assert margins.tolist() == pytest.approx([4, 4], abs=1e-4)
    if options:
        with pytest.raises(InputError, match="set (output|single_score)"):
            broken(module)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions(dtype):
    module = nn.Sequential(nn.Conv1d(3, 2, 1), nn.AdaptiveMaxPool1d(1), nn.Flatten())
    module[0].weight.data = torch.tensor([[0.0, 0, 0], [0, 20, 0]])[..., None]
    module[0].bias.data = torch.tensor([0.0, -14])
    assert broken(pcrobust.wrap(module.to(dtype), "BCN")) == [True] * 3
    assert module[0].weight.dtype == dtype


@pytest.mark.parametrize("mode", ["move", "add"])
def test_extra_channels_are_carried_and_not_attacked(mode):
    clouds = np.concatenate([rings(2), np.random.default_rng(0).random((2, 32, 3), np.float32)], 2)
    result = pcrobust.evaluate(Ceiling(), clouds, [0, 0], QUICK | {"mode": mode})
    assert result.success.all()
    assert set(map(tuple, result.adversarial[0][:, 3:])) == set(map(tuple, clouds[0, :, 3:]))


@pytest.mark.parametrize(
    ("call", "mode", "message"),
    [
        (lambda inner, x: inner(x.view(len(x), 32, 3)), "add", "fails on more than 32"),
        (lambda inner, x: inner(x.view(len(x), 32, 3)), "drop", "fails on fewer than 32"),
        (lambda inner, x: inner(x[:, :32]), "add", "ignores points after the first 32"),
    ],
)
def test_a_fixed_size_model_is_moved_but_not_added_to_or_dropped_from(call, mode, message):
    assert broken(Shell(Ceiling(), call)) == [True] * 3
    with pytest.raises(InputError, match=f"cannot {mode} points: custom {message}"):
        broken(Shell(Ceiling(), call), mode=mode)


def test_a_buffer_that_changes_in_eval_mode_is_put_back():
    module = Shell(Ceiling(), lambda inner, x: (module.calls.add_(1), inner(x))[1])
    module.register_buffer("calls", torch.zeros(()))
    broken(module)
    assert module.calls == 0


def test_datasets_and_loaders():
    points, labels = torch.from_numpy(rings(5)), torch.tensor([0, 0, 1, 0, 0])
    dataset, expected = TensorDataset(points, labels[:, None]), [True, True, False, True, True]
    dicts = [{"pos": cloud, "y": int(label)} for cloud, label in zip(points, labels, strict=True)]
    state = torch.get_rng_state()
    for source in dataset, DataLoader(dataset, 2), DataLoader(dataset, None), dicts, DataLoader(dicts, 3):
        assert broken(Ceiling(), source) == expected
    assert torch.get_rng_state().equal(state)
    channels_first = pcrobust.wrap(Shell(Ceiling(), lambda inner, x: inner(x.mT)), "BCN")
    assert broken(channels_first, DataLoader(TensorDataset(points.mT, labels), 2)) == expected
    with pytest.raises(InputError, match="without labels"):
        broken(Ceiling(), points)


def test_class_names_are_matched():
    model = pcrobust.wrap(Ceiling(), class_names=["low", "high"])
    row = pcrobust.evaluate(model, rings(2), [1, 1], QUICK, class_names=["High", "Low"]).summary
    assert row["clean_accuracy"] == 1


def write_project(folder, slope):
    Path(folder, "nets").mkdir(parents=True, exist_ok=True)
    Path(folder, "nets/helper.py").write_text(f"SLOPE = {slope}\n")
    Path(folder, "nets/top.py").write_text(
        "from nets.helper import SLOPE\nfrom tests.toys import Ceiling, Shell\n"
        "def build(height): return Shell(Ceiling(height), lambda inner, x: inner(SLOPE * x))\n"
    )


@pytest.mark.parametrize("factory", ["nets.top:build", "nets/top.py:build"])
def test_a_suite_follows_new_weights_and_edited_code(run_toys, factory):
    def success(height, slope):
        write_project(".", slope)
        torch.save({"state_dict": {"inner.height": torch.tensor(height)}}, "net.pth")
        model = {"name": "module", "factory": factory, "args": {"height": 9.0}, "weights": "net.pth"}
        return run_toys({"models": [model]}).rows[0]["success_rate"]

    path = list(sys.path)
    assert [success(0.7, 1.0), success(0.9, 1.0), success(0.9, 1.2)] == [1, 0, 1]
    assert sys.path == path and "nets" not in sys.modules


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"factory": "absent:Net"}, "No module named 'absent'"),
        ({"factory": "absent.py:Net"}, "absent.py does not exist"),
        ({"factory": "tests.toys:Ceiling", "args": {"hight": 1}}, "unexpected keyword argument 'hight'"),
        ({"factory": "tests.toys:Ceiling", "weights": "net.pth"}, "do not fit Ceiling: they lack height"),
        ({"factory": "sys:exit"}, "SystemExit"),
    ],
)
def test_a_model_that_cannot_be_built_says_why(run_toys, model, message):
    torch.save({"other": torch.ones(1)}, "net.pth")
    with pytest.raises(InputError, match=message):
        run_toys({"models": [{"name": "module", **model}]})
