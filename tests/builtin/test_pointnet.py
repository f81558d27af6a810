import copy
import re

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust import Clouds, InputError
from pcrobust.nn.weights import read_weights
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.shapes import Shapes
from pcrobust_builtin.models.pointnet import PointNet, PointNetClassifier
from tests.reference.pointnet import PlainPointNet, plain_copy


def with_random_statistics(network):
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.weight.data.normal_()  # about half are negative
            module.bias.data.normal_(0, 0.3)
            module.running_mean.normal_(0, 0.3)
            module.running_var.uniform_(0.5, 2)
        elif isinstance(module, torch.nn.Linear):
            module.reset_parameters()
    return network.eval()


def logits_and_gradient(network, points):
    points = points.clone().requires_grad_()
    logits = network(points)
    weights = torch.linspace(-1, 1, logits.numel(), dtype=logits.dtype).view_as(logits)
    return logits, torch.autograd.grad(logits, points, weights)[0]


def accuracy(network, samples):
    points = Clouds.from_arrays(samples.points).xyz
    return np.mean(
        torch.cat([network(batch).argmax(1) for batch in points.split(8)]).numpy() == samples.labels
    )


@pytest.mark.parametrize(("feature_transform", "count"), [(True, 3_471_473), (False, 1_614_129)])
def test_parameter_count(feature_transform, count):
    assert sum(p.numel() for p in PointNetClassifier(40, feature_transform).parameters()) == count


@pytest.mark.parametrize("weights", ["trained", "random", "random, no feature transform, normals"])
def test_logits_and_gradients_match_the_plain_network(pointnet, weights):
    fast = copy.deepcopy(pointnet)
    if weights != "trained":
        fast = with_random_statistics(PointNetClassifier(*((7, False, 6) if "normals" in weights else (40,))))
    points = torch.rand(3, 1024, fast.channels, dtype=torch.float64) - 0.5
    ours, theirs = logits_and_gradient(fast.double(), points), logits_and_gradient(plain_copy(fast), points)
    assert theirs[1].abs().max() > 1e-3
    torch.testing.assert_close(ours, theirs, atol=1e-8, rtol=0)


def test_the_float32_path_matches_the_plain_network(pointnet):
    points = Clouds.from_arrays(Shapes(per_class=1).load(None).points[:3]).xyz
    ours, theirs = logits_and_gradient(pointnet, points), logits_and_gradient(plain_copy(pointnet), points)
    torch.testing.assert_close(ours[0], theirs[0], atol=1e-3, rtol=0)
    assert torch.cosine_similarity(ours[1].flatten(), theirs[1].flatten(), 0) > 0.999


def test_added_copies_of_points_receive_gradient(pointnet):
    fast = copy.deepcopy(pointnet).double()
    points = torch.rand(2, 200, 3, dtype=torch.float64) - 0.5
    _, alone = logits_and_gradient(fast, points)
    _, gradient = logits_and_gradient(fast, torch.cat([points, points[:, :100]], 1))
    assert gradient[:, 200:].abs().max() > 1e-3
    torch.testing.assert_close(gradient[:, 200:], alone[:, :100] / 2, atol=1e-8, rtol=0)
    torch.testing.assert_close(gradient[:, :100], alone[:, :100] / 2, atol=1e-8, rtol=0)


def test_clouds_of_different_sizes_batch(pointnet):
    arrays = [np.random.default_rng(size).uniform(0.1, 0.6, (size, 3)) for size in (724, 1024, 1056)]
    together = pointnet(Clouds.from_arrays(arrays))
    alone = torch.cat([pointnet(Clouds.from_arrays([array])) for array in arrays])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)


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
        (lambda state: state.pop("feat.bn2.running_var"), "lack tensors"),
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


def test_the_shipped_weights_recognise_the_shapes(pointnet):
    assert accuracy(pointnet, Shapes().load(None)) >= 0.8


def test_the_shipped_weights_score_what_their_card_says(pointnet, real_data):
    samples = ModelNet40().load(real_data / "modelnet40")
    card, measured = read_weights(PointNet.shipped_weights).card, accuracy(pointnet, samples)
    assert len(samples) == card["test_clouds"] == 2468
    assert measured >= 0.86
    # The card describes one copy of the data; another may score a little differently.
    same_copy = samples.sample(card["seed"], None).digest == card["test_sha256"]
    assert measured == pytest.approx(card["test_accuracy"], abs=0.001 if same_copy else 0.03)
