"""The GPU's branches, on a fake device."""

import copy

import pytest
import torch

import pcrobust
from pcrobust import CloudRandom, Samples, Threat
from pcrobust.generating.unit_frame import InUnitFrame
from pcrobust.plugins.registry import Registry
from pcrobust.support.devices import batch_scale
from pcrobust.support.randomness import seeded
from pcrobust.testing import TinyPool, ragged_clouds
from tests import toys
from tests.fake_device import CPU, FAKE, fake_device
from tests.reference.copies import PLAIN

PGD = {"name": "pgd", "steps": 1}
QUIET = {"waits": 0, "uploads": 0}


def traffic(network, attack=PGD, mode="move", sizes=(40, 36), defense="none"):
    """What the attack made the host and the device exchange. Its clouds must equal those on the CPU."""
    registry, samples = Registry(), Samples.of(ragged_clouds(sizes), [0, 1])
    network = registry.configure(pcrobust.Defense, defense).defend(network.eval().requires_grad_(False))
    plugin = registry.configure(pcrobust.Attack, attack)
    threat = Threat(mode=mode) if mode in ("rotate", "corrupt") else Threat(mode=mode, points=4, radius=0.5)

    def attacked(stand_in, device, counts):
        model = InUnitFrame(stand_in.to(device), False, samples, device)
        labels, before = model(model.clean).argmax(1), dict(counts)
        output = plugin.run(model, model.clean, labels, threat, CloudRandom(0, samples.ids, device))
        assert output.xyz.device == output.lengths.device == device
        return {name: counts[name] - before[name] for name in before}, output.to_arrays()

    with seeded(0, CPU):
        expected = attacked(copy.deepcopy(network).stand_in(), CPU, {})[1]
    with seeded(0, CPU), fake_device() as counts:
        exchanged, clouds = attacked(network.stand_in(), FAKE, counts)
    torch.testing.assert_close(clouds, expected, atol=1e-3, rtol=0)
    return exchanged


def built(name):
    network = Registry().configure(pcrobust.Model, name).build(4).double()
    network.density = 1 / 32  # fewer centres to sample
    return network


@pytest.mark.parametrize("name", PLAIN)
def test_no_network_waits_for_the_host(name):
    assert traffic(built(name)) == QUIET


def test_a_users_module_waits_only_if_it_asks_for_a_value():
    impatient = toys.Shell(toys.Ceiling(), lambda model, points: model(points) * bool(points.any()))
    assert traffic(pcrobust.wrap(toys.Ceiling()), sizes=(40, 40)) == QUIET
    assert traffic(pcrobust.wrap(impatient), sizes=(40, 40))["waits"] == 3


@pytest.mark.parametrize("defense", ["sor", "salient", "srs"])
def test_point_removal_does_not_wait(defense):
    assert traffic(TinyPool(), defense=defense) == QUIET


@pytest.mark.parametrize("defense", ["dupnet", "partition_vote"])
def test_other_defenses_stay_on_the_device(defense):
    traffic(TinyPool(), defense=defense)


@pytest.mark.parametrize(
    ("attack", "mode"),
    [
        ({"name": "minimal"}, "move"),
        ({"name": "minimal"}, "add"),
        ({"name": "minimal", "keep": "last", "distance": "chamfer"}, "add"),
        ({"name": "xiang", "rounds": 1}, "move"),
        ({"name": "xiang", "rounds": 1}, "add"),
        ({"name": "sinks", "rounds": 1, "sinks": 3}, "move"),
    ],
    ids=str,
)
def test_more_steps_need_no_more_of_the_host(attack, mode):
    assert traffic(TinyPool(), attack | {"steps": 17}, mode) == traffic(
        TinyPool(), attack | {"steps": 23}, mode
    )


@pytest.mark.parametrize("mode", ["move", "add"])
def test_a_step_of_frontier_waits_at_most_once(mode):
    few, many = (
        traffic(TinyPool(), {"name": "frontier", "searches": 1, "steps": steps}, mode)["waits"]
        for steps in (8, 16)
    )
    assert 0 < many - few <= 2 * 8  # a search, and its refinement


@pytest.mark.parametrize("mode", ["move", "add", "drop"])
def test_a_query_of_random_search_waits_once(mode):
    few, many = (
        traffic(TinyPool(), {"name": "random_search", "patience": 99, "queries": queries}, mode)["waits"]
        for queries in (6, 12)
    )
    assert many - few == 6


@pytest.mark.parametrize(
    ("attack", "mode"),
    [
        *(
            (attack, mode)
            for attack in (
                {"name": "frontier", "steps": 4, "searches": 1},
                {"name": "random_search", "queries": 4},
            )
            for mode in ("move", "add", "drop")
        ),
        *((name, mode) for name in ("wicker", "saliency") for mode in ("move", "add", "drop")),
        *(({"name": "minimal", "steps": 120}, mode) for mode in ("move", "add")),
        ({"name": "sticks", "sticks": 2, "stick_points": 6}, "move"),
        ({"name": "rotation", "queries": 4}, "rotate"),
        ("corruption", "corrupt"),
    ],
    ids=str,
)
def test_other_attacks_stay_on_the_device(attack, mode):
    traffic(TinyPool(), attack, mode)


@pytest.mark.parametrize("name", ["pointnet", "dgcnn"])
def test_frontier_stays_on_the_device_with_and_without_pools(name):
    traffic(built(name), {"name": "frontier", "steps": 4, "searches": 1})


def test_batches_grow_with_the_gpus_memory(monkeypatch):
    class Card:
        total_memory = 80 * 2**30

    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: Card)
    assert (batch_scale(torch.device("cuda")), batch_scale(torch.device("cpu"))) == (40, 1)


def test_models_run_in_float32_whatever_the_caller_has_set(request):
    def settings():
        backends = torch.backends
        switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
        return torch.is_autocast_enabled("cpu"), *(switch.fp32_precision for switch in switches)

    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("medium")
    seen = set()
    spy = toys.Shell(toys.Ceiling(), lambda model, points: seen.add(settings()) or model(points))
    with torch.autocast("cpu", torch.bfloat16):
        pcrobust.evaluate(spy, toys.rings(2), [0, 0], {"name": "pgd", "steps": 1}, device="cpu")
        assert settings() == (True, "tf32", "tf32", "bf16")
    assert seen == {(False, "ieee", "ieee", "ieee")} and torch.get_float32_matmul_precision() == "medium"


def test_the_fake_device_refuses_a_tensor_that_stayed_on_the_host():
    careless = toys.Shell(toys.Ceiling(), lambda model, points: model(points + torch.zeros(3)))
    with pytest.raises(pcrobust.InputError, match="mixes devices"):
        traffic(pcrobust.wrap(careless))
