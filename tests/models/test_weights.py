import argparse
import collections
import datetime
import fractions
import gzip
import os
import pickle
import types
from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pcrobust
from pcrobust import Clouds, InputError
from pcrobust.models.weights import Weights, read_weights, write_weights
from pcrobust_builtin.defenses.dupnet import DUPNet
from pcrobust_builtin.models.pointnet import PointNet
from tests.toys import rings

save_old = partial(torch.save, _use_new_zipfile_serialization=False)
both_formats = pytest.mark.parametrize("save", [torch.save, save_old], ids=["zip", "old"])


class Trap:
    def __reduce__(self):
        return os.makedirs, ("sprung",)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        save_old,
        lambda value, path, pickle_protocol: Path(path).write_bytes(pickle.dumps(value, pickle_protocol)),
    ],
)
def test_pickled_code_never_runs(save, protocol):
    save({"extra": Trap(), "model_state_dict": {"a": torch.ones(1)}}, "trap.pth", pickle_protocol=protocol)
    cause = "pickle_protocol" if (save, protocol) == (torch.save, 4) else r"Python objects \(os.makedirs\)"
    with pytest.raises(InputError, match=f"trap.pth .*{cause}"):
        read_weights(Path("trap.pth"))
    assert not Path("sprung").exists()


@both_formats
def test_what_training_scripts_save_beside_the_weights_is_passed_over(save):
    network = torch.nn.BatchNorm1d(2)
    beside = {
        "accuracy": np.float64(0.9),
        "history": np.arange(3),
        "losses": collections.defaultdict(list, train=[0.5] * 300_000),
        "scaler": {"overflow": torch.tensor(torch.inf)},
        "made": (torch.__version__, datetime.datetime(2020, 1, 1), types.SimpleNamespace(seed=1)),
        "args": argparse.Namespace(out=Path("runs"), device=torch.device("cpu"), dtype=torch.float16),
        "optimiser": torch.optim.Adam(network.parameters()).state_dict(),
    }
    save({"model_state_dict": network.state_dict(), **beside}, "run.pth")
    torch.testing.assert_close(read_weights(Path("run.pth")).tensors, dict(network.state_dict()))


@given(st.sampled_from([torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.bool]), st.data())
def test_the_old_format_gives_back_any_view_of_a_storage(dtype, data):
    whole = (torch.arange(60) % 7).to(dtype).view(3, 4, 5)
    cuts = tuple(data.draw(st.slices(size).filter(lambda cut: (cut.step or 1) > 0)) for size in whole.shape)
    stored = OrderedDict(
        whole=whole,
        view=whole[cuts].permute(data.draw(st.permutations(range(3)))),
        scalar=whole[1, 2, 3],
        parameter=torch.nn.Parameter(whole.float()),
    )
    save_old(stored, "views.pth", pickle_protocol=data.draw(st.integers(2, 5)))
    torch.testing.assert_close(read_weights(Path("views.pth")).tensors, dict(stored), rtol=0, atol=0)


def test_an_old_file_from_a_gpu_and_from_numpy_1_loads():
    save_old({"model_state_dict": {"a": torch.ones(1)}, "instance_acc": np.float64(0.9)}, "new.pth")
    content = Path("new.pth").read_bytes()
    for new, old in (b"numpy._core.", b"numpy.core."), (b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"):
        assert new in content
        content = content.replace(new, old)
    Path("old.pth").write_bytes(content)
    assert read_weights(Path("old.pth")).tensors == {"a": torch.ones(1)}


def test_an_old_file_cut_anywhere_is_called_damaged():
    save_old({"a": torch.ones(3), "b": torch.zeros(2)}, "whole.pth")
    whole = Path("whole.pth").read_bytes()
    for kept in range(len(whole)):
        Path("cut.pth").write_bytes(whole[:kept])
        with pytest.raises(InputError, match="cut.pth is damaged"):
            read_weights(Path("cut.pth"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "web page"),
        (gzip.compress(b"weights", mtime=0), "gzip"),
        (pickle.dumps({"a": [1.0]}), "plain pickle"),
    ],
)
def test_what_came_in_a_checkpoints_place_is_named(content, cause):
    Path("model.pth").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_weights(Path("model.pth"))


@both_formats
def test_a_few_bytes_cannot_stand_for_a_huge_tensor(save):
    save({"a": torch.ones(1).expand(2**20, 2**20)}, "huge.pth")
    with pytest.raises(InputError, match="more values than are stored"):
        read_weights(Path("huge.pth"))


def test_published_checkpoints_of_the_old_format_load(real_data):
    for name in "64p_natural.pth", "pu-in_1024-up_4.pth":
        path = real_data / "checkpoints" / name
        assert not path.read_bytes().startswith(b"PK")
        ours = read_weights(path).tensors
        assert len(ours) > 20 and all(tensor.numel() for tensor in ours.values())
    cloud = rings(1, 1024)
    dense = DUPNet(weights=path).cleaner()(Clouds.from_arrays(cloud)).xyz[0]
    assert len(dense) == 4096 and (dense.norm(dim=1) - 1).abs().median() < 0.02  # still on the sphere


@both_formats
def test_a_whole_pickled_module_gets_the_fix(save):
    save(torch.nn.Linear(2, 2), "whole.pth")
    with pytest.raises(InputError, match=r"state_dict\(\)"):
        read_weights(Path("whole.pth"))


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
@pytest.mark.parametrize("kept", [0, 10, 4000])
def test_a_cut_file_is_called_damaged(suffix, kept):
    torch.save({"a": torch.ones(5000)}, "whole.pth")
    whole = Path("whole.pth") if suffix == ".pth" else PointNet.shipped_weights
    Path(f"cut{suffix}").write_bytes(whole.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"cut{suffix} is damaged"):
        read_weights(Path(f"cut{suffix}"))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (Weights({"a": torch.ones(1)}, {"format": 2}), "format 2; upgrade"),
        (Weights({"a": torch.ones(1)}, {"model": "dgcnn"}), "weights for dgcnn, not for pointnet"),
        (Weights({}, {}), "holds no state dict"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    write_weights(Path("w.safetensors"), weights)
    with pytest.raises(InputError, match=message):
        pcrobust.load_model("pointnet", weights="w.safetensors")


def test_weights_that_are_not_finite_are_refused():
    stored = read_weights(PointNet.shipped_weights)
    stored.tensors["head.2.bias"][0] = torch.nan
    write_weights(Path("w.safetensors"), stored)
    with pytest.raises(InputError, match=r"NaN or infinite values in head\.2\.bias"):
        pcrobust.load_model("pointnet", weights="w.safetensors")


def test_what_another_library_has_allowed_is_still_refused():
    torch.save({"weight": torch.ones(1), "part": fractions.Fraction(1, 2)}, "run.pth")
    with torch.serialization.safe_globals([fractions.Fraction]):
        with pytest.raises(InputError, match="fractions.Fraction"):
            read_weights(Path("run.pth"))
        assert fractions.Fraction in torch.serialization.get_safe_globals()
