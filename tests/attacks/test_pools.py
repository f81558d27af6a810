"""Pricing points through a model's max-pools."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import pcrobust
from pcrobust import Clouds
from pcrobust.attacks.pools import Pools, has_only_pools
from pcrobust.testing import ragged_clouds
from tests.reference.copies import plain_copy


class OnePool(nn.Module):
    """Linear after its pool, so that first-order prices are exact."""

    def __init__(self, pool, before=lambda x: x):
        super().__init__()
        self.points, self.head, self.pool, self.before = nn.Conv1d(3, 20, 1), nn.Linear(20, 2), pool, before

    def forward(self, x):
        return self.head(self.pool(self.points(self.before(x)).sin()).flatten(1))


POOLS = {
    "max": lambda x: torch.max(x, 2, keepdim=True)[0],
    "max by keyword": lambda x: x.mT.max(dim=1).values,
    "amax": lambda x: x.amax(-1),
    "max_pool1d": lambda x: nn.MaxPool1d(x.shape[2])(x),
    "adaptive": lambda x: functional.adaptive_max_pool1d(x, 1),
}


def frozen(module):
    return pcrobust.wrap(module, "BCN").requires_grad_(False).eval()


@pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
def test_prices_equal_the_change_from_really_adding_or_dropping_a_point(pool):
    model, clean = frozen(OnePool(pool)), Clouds.from_arrays(ragged_clouds())
    loose, candidates = torch.randn(3, 2, 3, requires_grad=True), torch.randn(3, 4, 3)
    used, rows = (
        torch.tensor([[True, True], [True, False], [True, True]]),
        torch.zeros(3, 4, dtype=torch.long),
    )

    def loss(clouds):
        return model(clouds)[:, 0].detach()

    assert has_only_pools(model, clean)
    pools, whole = Pools(model, clean), clean.append(loose, used)
    pools.uphill(pools.logits(clean.mask, loose, rows[:, :2], used)[:, 0], loose)
    added = [loss(whole) - loss(whole.append(candidates[:, [i]])) for i in range(4)]
    lost = [loss(clean.append(loose, used & (torch.arange(2) != i))) - loss(whole) for i in range(2)]
    dropped = [loss(whole) - loss(whole.keep(torch.arange(whole.xyz.shape[1])[None] != i)) for i in range(24)]
    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(
        pools.gains(candidates, rows, pools.maxima(used)), torch.stack(added, 1), **close
    )
    torch.testing.assert_close(pools.usefulness(), torch.stack(lost, 1), **close)
    # The soft maximum credits a lead of at most about 11 of its own widths.
    soft, exact = pools.removal_gains(0.03, used[:, 0])[:, :24].flatten(), torch.stack(dropped, 1).flatten()
    assert torch.corrcoef(torch.stack([soft, exact]))[0, 1] > 0.95


@pytest.mark.parametrize(
    "module",
    [
        lambda: OnePool(lambda x: x.mean(2)),
        lambda: OnePool(lambda x: x.amax(2) + x.mean(2)),
        lambda: OnePool(POOLS["amax"], lambda x: x - x.mean(2, keepdim=True)),
        lambda: OnePool(lambda x: x.gather(2, x.max(2, keepdim=True).indices)),
        lambda: OnePool(lambda x: functional.max_pool1d(x, 40)),
        lambda: OnePool(lambda x: torch.cat([one.amax(2) for one in x.split(1)])),
    ],
    ids=[
        "mean",
        "max and mean",
        "centres the cloud",
        "uses the indices",
        "fixed size",
        "one cloud at a time",
    ],
)
def test_other_ways_for_points_to_meet_are_noticed(module):
    assert not has_only_pools(frozen(module()), Clouds.from_arrays(ragged_clouds()))


def test_pointnet_qualifies_as_built_in_and_as_plain_code_and_dgcnn_does_not(pointnet):
    clean = Clouds.from_arrays(ragged_clouds())
    models = pointnet, pcrobust.wrap(plain_copy(pointnet)), pcrobust.load_model("dgcnn")
    assert [has_only_pools(model, clean) for model in models] == [True, True, False]


@pytest.mark.parametrize("threat", [{"mode": "add"}, {"mode": "move"}, {"bound": "displacement"}], ids=str)
def test_it_finds_needles_that_have_no_gradient_on_the_clean_cloud(threat):
    class Needles(nn.Module):
        """Class 1 needs a point near each of three places, which lie 0.2 off the cloud."""

        def forward(self, x):
            nearness = 1 - torch.cdist(x, places[None]) / 0.15
            excess = nearness.relu().amax(1).sum(1) - 2.2 + 1e-3 * x.amax(1).sum(1)
            return torch.stack([0 * excess, excess], 1)

    sphere = functional.normalize(torch.randn(100, 3), dim=1)
    cloud, places = torch.cat([sphere, -sphere]), 1.2 * sphere[:3]
    row = pcrobust.evaluate(Needles(), [cloud], [0], threat=threat | {"radius": 0.2}).summary
    assert (row["median_points"], row["notes"]) == (3, [])
