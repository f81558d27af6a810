import copy
import re

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust import Clouds, InputError
from tests.builtin.test_networks import logits_and_gradient, with_random_statistics
from tests.reference.copies import plain_copy
from tests.reference.pointnet import PlainPointNet


def test_added_copies_of_points_receive_gradient(pointnet):
    fast = copy.deepcopy(pointnet).double()
    points = torch.rand(2, 200, 3, dtype=torch.float64) - 0.5
    _, alone = logits_and_gradient(fast, points)
    _, gradient = logits_and_gradient(fast, torch.cat([points, points[:, :100]], 1))
    assert gradient[:, 200:].abs().max() > 1e-3
    torch.testing.assert_close(gradient[:, 200:], alone[:, :100] / 2, atol=1e-8, rtol=0)
    torch.testing.assert_close(gradient[:, :100], alone[:, :100] / 2, atol=1e-8, rtol=0)


def test_critical_points_are_the_winners_of_the_final_pool(pointnet):
    fast, points = copy.deepcopy(pointnet).double(), torch.rand(1, 300, 3, dtype=torch.float64) - 0.5
    winners = plain_copy(fast).feat.per_point(points.mT).argmax(2)[0]
    assert torch.equal(fast.critical_points(Clouds.from_tensor(points))[0], winners.bincount(minlength=300))


def as_if_defense(state):
    """Layer and batch norm paired as .0 and .1, except in the head's second layer and the fstn."""
    rules = [
        (r"^(feat\.(?:stn\.)?conv\d|feat\.stn\.fc[12]|fc1)\.", r"\1.0."),
        (r"^(feat\.(?:stn\.)?)bn([123])\.", r"\1conv\2.1."),
        (r"^feat\.stn\.bn4\.", "feat.stn.fc1.1."),
        (r"^feat\.stn\.bn5\.", "feat.stn.fc2.1."),
        (r"^bn1\.", "fc1.1."),
    ]
    for pattern, replacement in rules:
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return {f"module.{key}": value for key, value in state.items()}


LAYOUTS = {
    "yanx27": lambda state: {
        "epoch": 3,
        "instance_acc": np.float64(0.9),
        "model_state_dict": state,
        "optimizer_state_dict": {"state": {}, "param_groups": [{"lr": 1e-3, "betas": (0.9, 0.999)}]},
    },
    "fxia22": lambda state: {key: value for key, value in state.items() if "num_batches" not in key},
    "IF-Defense": as_if_defense,
}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("feature_transform", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_checkpoints_load_as_they_are(layout, feature_transform, zipped):
    plain = with_random_statistics(PlainPointNet(15, feature_transform)).double()
    torch.save(LAYOUTS[layout](plain.state_dict()), "theirs.pth", _use_new_zipfile_serialization=zipped)
    points = torch.randn(2, 50, 3, dtype=torch.float64)
    torch.testing.assert_close(pcrobust.load_model("pointnet", "theirs.pth").double()(points), plain(points))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("feat.conv1.weight"), "another network"),
        (lambda state: state.pop("feat.bn2.running_var"), "lack second.norm.running_var"),
        (lambda state: state.update({"feat.conv4.weight": torch.ones(1)}), "unknown tensors.*feat.conv4"),
        (lambda state: state.update({"fc1.weight": torch.ones(9, 9)}), r"shape \(9, 9\)"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, message):
    state = PlainPointNet(feature_transform=False).state_dict()
    change(state)
    torch.save(state, "other.pth")
    with pytest.raises(InputError, match=f"other.pth do not fit pointnet.*{message}"):
        pcrobust.load_model("pointnet", "other.pth")
