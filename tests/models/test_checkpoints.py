"""Finding weights by their names and shapes, whatever a training script put around them."""

import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import InputError
from pcrobust.models import read_weights
from pcrobust_builtin.models.pointnet import PointNet


class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.points, self.norm, self.head = nn.Linear(3, width), nn.BatchNorm1d(width), nn.Linear(width, 4)

    def forward(self, points):
        return self.head(self.norm(self.points(points).amax(1)))


def parallel():
    return nn.DataParallel(Net())


def prefixed(prefix, network):
    return {prefix + name: tensor for name, tensor in network.state_dict().items()}


def loaded(stored, factory="Net", **entry):
    torch.save(stored, "net.pth")
    return pcrobust.load_model("module", "net.pth", factory=f"{__name__}:{factory}", **entry)


def assert_same(model, network):
    points = torch.randn(2, 5, 3)
    torch.testing.assert_close(model(points), network.eval()(points))


def partly_compiled(net):
    twin = Net()
    twin.points, twin.norm, twin.head = torch.compile(net.points), net.norm, net.head
    return twin.state_dict()


CONTAINERS = {
    "compiled and parallel": lambda net: {"net": nn.DataParallel(torch.compile(net)).state_dict()},
    "partly compiled": partly_compiled,
    "nested": lambda net: {"run": {"base_model": prefixed("backbone.", net), "epoch": torch.tensor(3)}},
    "beside a loss": lambda net: {"state_dict": prefixed("model.", net) | {"loss.weight": torch.ones(4)}},
    "in a list": lambda net: [7, net.state_dict()],
    "beside a larger teacher": lambda net: {"teacher": Net(16).state_dict(), "student": net.state_dict()},
    "twice the same": lambda net: {"model": net.state_dict(), "best": prefixed("module.", net)},
}


@pytest.mark.parametrize("factory", ["Net", "parallel"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_weights_are_found(container, factory):
    network = Net()
    assert_same(loaded(CONTAINERS[container](network), factory), network)


@pytest.mark.parametrize(
    ("store", "keys"),
    [
        (lambda a, b: {"model": a.state_dict(), "model_ema": b.state_dict()}, ("model", "model_ema")),
        (
            lambda a, b: {"state_dict": prefixed("net.", a) | prefixed("ema.module.", b)},
            ("state_dict.net", "state_dict.ema"),
        ),
        (lambda a, b: a.state_dict() | prefixed("ema.", b), ("", "ema")),
    ],
)
def test_two_sets_that_fit_need_a_choice(store, keys):
    networks = Net(), Net()
    with pytest.raises(InputError, match=f"weights_key to one of .*'{keys[0]}'"):
        loaded(store(*networks))
    for key, network in zip(keys, networks, strict=True):
        assert_same(loaded(store(*networks), weights_key=key), network)
    with pytest.raises(InputError, match="none are under weights_key 'swa'"):
        loaded(store(*networks), weights_key="swa")


def test_a_mismatch_names_the_keys_of_the_nearest_set():
    tensors = prefixed("model.", Net()) | {"model.head.bias": torch.ones(5), "model.extra": torch.ones(1)}
    del tensors["model.points.bias"]
    message = (
        r"lack points\.bias; they have unknown tensors, extra; "
        r"head\.bias has shape \(5,\), not \(4,\) \(under 'net\.model'\)"
    )
    with pytest.raises(InputError, match=message):
        loaded({"net": tensors, "optimiser": {str(n): torch.ones(1) for n in range(50)}})


def test_a_built_in_network_finds_its_weights_too(pointnet):
    tensors = read_weights(PointNet.shipped_weights).tensors
    torch.save({"base_model": {f"module._orig_mod.net.{k}": v for k, v in tensors.items()}}, "net.pth")
    assert_same(pcrobust.load_model("pointnet", "net.pth"), pointnet)


def test_a_container_that_holds_itself_many_times_is_refused_quickly():
    stored = {}
    stored.update(dict.fromkeys(range(100), stored))
    with pytest.raises(InputError, match="limit of 200,000 entries"):
        loaded(stored)
