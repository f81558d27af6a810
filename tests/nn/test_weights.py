import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust import InputError
from pcrobust.nn.weights import Weights, read_weights, write_weights
from pcrobust_builtin.models.pointnet import PointNet


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize(
    "save", [torch.save, lambda value, path: Path(path).write_bytes(pickle.dumps(value))]
)
def test_pickled_code_never_runs(save):
    save({"model_state_dict": {"a": torch.ones(1)}, "extra": Trap()}, "trap.pth")
    with pytest.raises(InputError, match="trap.pth"):
        read_weights(Path("trap.pth"))
    assert not Path("sprung").exists()


def test_numpy_scalars_pickled_by_numpy_1_are_accepted():
    stored = {"model_state_dict": {"a": torch.ones(1)}, "instance_acc": np.float64(0.9)}
    torch.save(stored, "new.pth", _use_new_zipfile_serialization=False)
    old = Path("new.pth").read_bytes().replace(b"numpy._core.", b"numpy.core.")
    assert b"numpy.core.multiarray" in old
    Path("old.pth").write_bytes(old)
    assert list(read_weights(Path("old.pth")).tensors) == ["a"]


def test_a_whole_pickled_module_gets_the_fix():
    torch.save(torch.nn.Linear(2, 2), "whole.pth")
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
        (Weights({"a": torch.tensor([torch.nan])}, {}), "NaN or infinite values in a"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    write_weights(Path("w.safetensors"), weights)
    with pytest.raises(InputError, match=message):
        pcrobust.load_model("pointnet", weights="w.safetensors")
