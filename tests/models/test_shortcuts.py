"""Shortcuts in users' modules give what the modules give, or are not taken."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import pcrobust
from pcrobust import Clouds
from pcrobust.attacks import Pools, has_only_pools
from pcrobust.generating.shortcutting import with_shortcuts
from pcrobust.models.shortcuts import calls
from pcrobust.models.shortcuts.deferred import Deferred, computed
from tests.benchmarks.baseline import step
from tests.reference.copies import frozen_network, plain_copy

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def small_modules_too(monkeypatch):
    monkeypatch.setattr("pcrobust.generating.shortcutting._FEWEST_WEIGHTS", 1)


class Net(nn.Module):
    """`body(self, x)` gets (B, 3, N), and gives (B, 8)."""

    def __init__(self, body):
        super().__init__()
        self.first, self.second, self.body = nn.Conv1d(3, 8, 1), nn.Conv1d(8, 8, 1, bias=False), body
        self.norm, self.wide = nn.BatchNorm1d(8), nn.Conv1d(8, 8, 3, padding=1)
        for values in self.norm.weight, self.norm.bias, self.norm.running_mean:
            nn.init.normal_(values)  # some scales are negative
        self.eval().requires_grad_(False)

    def forward(self, points):
        return self.body(self, points.mT)


def assert_same_step(module, points, taken):
    wrapped = pcrobust.wrap(module)
    with with_shortcuts(wrapped, points.shape[1:], CPU):
        found = step(wrapped, points)
        assert wrapped.takes_shortcuts == taken
    assert not wrapped.takes_shortcuts and type(found[0]) is torch.Tensor
    for ours, plain, share in zip(found, step(module, points), (1e-5, 2e-3), strict=True):
        assert (ours - plain).norm() <= share * plain.norm()


@pytest.mark.parametrize("name", ["pointnet", "pointnet2", "dgcnn"])
def test_everyday_networks_take_them(name):
    points = torch.rand(2, 160, 3) - 0.5
    assert_same_step(plain_copy(frozen_network(name, points)), points, taken=True)


def used_twice(net, x):
    y = net.norm(net.first(x))
    return y.relu().amax(2) + y.mean(2)


def changed_once_computed(net, x):
    y = net.first(x)
    y += 1
    return net.second(y.relu_()).max(2)[0]


def uses_the_places(net, x):
    y = net.first(x)
    return x[:, :1].expand_as(y).gather(2, torch.max(y, dim=2, keepdim=True).indices)[..., 0]


def partly_without_gradients(net, x):
    with torch.no_grad():
        y = net.first(x)
    return y.amax(2) * x.mean((1, 2))[:, None]


@pytest.mark.parametrize(
    "body",
    [
        used_twice,
        changed_once_computed,
        uses_the_places,
        partly_without_gradients,
        lambda net, x: net.norm(net.first(x).relu()).amax(2),
        lambda net, x: functional.leaky_relu(net.first(x), -0.5).amax(2),
        lambda net, x: net.wide(net.first(x)).view(len(x), -1)[:, :8],
        lambda net, x: functional.adaptive_max_pool1d(net.second(net.first(x).relu()), 1)[..., 0],
        lambda net, x: net.first(x).amax(1)[:, :8],
    ],
)
def test_other_ways_to_write_a_module_keep_their_meaning(body):
    assert_same_step(Net(body), torch.randn(3, 40, 3), taken=True)


class ReadsMemory(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        with torch._C.DisableTorchFunction():  # as a compiled extension would
            return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad


def overwrites_an_input(net, x):
    x = x.clone()
    y = net.first(x)
    x.data.mul_(2)
    return y.amax(2)


@pytest.mark.parametrize(
    "body", [overwrites_an_input, lambda net, x: ReadsMemory.apply(net.first(x)).amax(2)]
)
def test_they_are_not_taken_where_they_would_change_the_result(body):
    assert_same_step(Net(body), torch.randn(3, 40, 3), taken=False)


def test_they_are_given_up_on_a_branch_that_the_probes_missed():
    module = Net(lambda net, x: (ReadsMemory.apply if x.max() > 1 else abs)(net.first(x)).amax(2))
    assert_same_step(module, torch.rand(3, 40, 3), taken=True)
    assert_same_step(module, 2 * torch.rand(3, 40, 3), taken=False)


ROWS = torch.randint(256, (2, 256, 9), generator=torch.Generator().manual_seed(0))
CLOUDS = torch.arange(2)[:, None, None]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.topk(5),
        lambda x: torch.topk(x, k=5, dim=2, largest=False),
        lambda x: (100 * x).long().sort(dim=-1).values,
        lambda x: x.std((1, 2), keepdim=True),
        lambda x: torch.std(x, dim=-1),
        lambda x: x[CLOUDS, ROWS, :],
        lambda x: x[CLOUDS, ROWS - 5],
        lambda x: x.view(512, -1)[ROWS.flatten()],
        lambda x: x.view(2, 64, 4, 64).permute(0, 3, 1, 2).contiguous().max(dim=-1, keepdim=False),
    ],
)
def test_each_call_gives_what_torch_gives(call):
    x = torch.randn(2, 256, 64)
    with calls.Shortcuts(2):
        found = call(x)
    torch.testing.assert_close(computed(found), call(x))


def test_an_index_out_of_range_is_still_an_error():
    with calls.Shortcuts(2), pytest.raises(IndexError):
        torch.randn(2, 256, 64)[CLOUDS, ROWS + (CLOUDS == 0)]


def test_the_attack_takes_them_and_the_referee_does_not():
    seen = []

    def body(net, x):
        y = net.first(x)
        seen.append(isinstance(y, Deferred))
        return y.amax(2)

    class Watching(pcrobust.Attack):
        name = "watching"

        def run(self, model, clouds, *unused):
            assert has_only_pools(model, clouds) and seen[-1]
            seen.clear()
            return clouds.with_xyz(clouds.xyz + 0.01)

    module, points = Net(body), torch.randn(2, 40, 3)
    pcrobust.evaluate(module, points, module(points).argmax(1), Watching())
    assert seen and not any(seen)


def test_a_channel_that_no_point_switches_on_keeps_its_price():
    module, clean = Net(lambda net, x: net.first(x).relu().amax(2)), Clouds.from_tensor(torch.rand(1, 40, 3))
    module.first.bias -= 5
    wrapped, far, rows = pcrobust.wrap(module), 30 * torch.randn(1, 9, 3), torch.zeros(1, 9, dtype=torch.long)
    with with_shortcuts(wrapped, (40, 3), CPU):
        pools, loose = Pools(wrapped, clean), clean.xyz[:, :1].clone().requires_grad_()
        used = torch.ones(1, 1, dtype=torch.bool)
        pools.uphill(-pools.logits(clean.mask, loose, rows[:, :1], used).sum(1), loose)
        gains = pools.gains(far, rows, pools.maxima(used))
        assert wrapped.takes_shortcuts and not wrapped(clean).any() and gains.any()
    torch.testing.assert_close(gains, module.first(far.mT).relu().sum(1))
