"""What every built-in attack and defense must do."""

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Attack, Clouds, Defense, Replay
from pcrobust.plugins.registry import Registry
from pcrobust.testing import TinyPool, check_attack, check_dataset, check_defense, check_model, ragged_clouds
from tests.reference.copies import PLAIN, SAMPLING, SHIPPED, frozen_network
from tests.toys import rings

ATTACKS = {name: kind for name, kind in Registry().classes(Attack).items() if not issubclass(kind, Replay)}
DEFENSES = Registry().classes(Defense)
QUICK = {"steps": 4, "rounds": 2, "sinks": 4, "sticks": 2, "stick_points": 6, "queries": 30}

every_attack = pytest.mark.parametrize(
    ("name", "mode"), [(name, mode) for name, attack in ATTACKS.items() for mode in attack.modes]
)


def quick(name, **settings):
    attack = ATTACKS[name]
    return attack(**{key: value for key, value in QUICK.items() if key in attack.model_fields} | settings)


@every_attack
def test_an_attack_keeps_the_contract(name, mode):
    check_attack(quick(name), mode)


@every_attack
def test_an_attack_repeats_and_succeeds_only_within_its_threat(name, mode):
    model, arrays = TinyPool(), ragged_clouds()
    labels = model(Clouds.from_arrays(arrays)).argmax(1)
    threat = {"mode": mode} | {"rotate": {"angle": 30}, "corrupt": {}}.get(mode, {"points": 5, "radius": 0.3})
    first, second = (pcrobust.evaluate(model, arrays, labels, quick(name), threat=threat) for _ in range(2))
    assert all(np.array_equal(a, b) for a, b in zip(first.adversarial, second.adversarial, strict=True))
    assert first.records["within_threat"][first.success].all()
    if name in ("pgd", "wicker", "saliency"):
        assert first.records["points"].max() <= 5
        assert mode == "drop" or first.records["within_threat"].all()


class FourWalls(nn.Module):
    """Class 0, unless a point is beyond +y (1, the nearest), +x (2) or -x (3)."""

    def forward(self, points):
        x, y = points[..., 0], points[..., 1]
        return 10 * torch.stack([0 * y[:, 0], y.amax(1) - 0.55, x.amax(1) - 1.2, -x.amin(1) - 1.2], 1)


@pytest.mark.parametrize(
    "attack",
    [
        {"name": "minimal", "start": "all", "distance_weight": 1},
        {"name": "xiang", "rounds": 3, "steps": 60},
        {"name": "sinks", "sinks": 4, "reach": 2},
        {"name": "sticks", "sticks": 2, "stick_points": 6},
        {"name": "pgd", "budget": 0.5},
        {"name": "knn", "steps": 60, "learning_rate": 0.01, "cap": 0.5},
        {"name": "geoa3", "rounds": 2, "steps": 60},
        {"name": "aof", "rounds": 1, "steps": 60, "cap": 0.5},
        {"name": "advpc", "rounds": 1, "steps": 60, "cap": 0.5},
        {"name": "hit_adv", "rounds": 2, "steps": 30},
        {"name": "frontier", "radius": 0.5, "steps": 20},
        {"name": "random_search", "radius": 0.5, "points": 3},
        {"name": "wicker", "rank": "random", "cap": 0.5},
        {"name": "saliency", "cap": 0.5},
    ],
    ids=lambda attack: attack["name"],
)
def test_a_target_is_reached_although_another_class_is_nearer(attack):
    model = pcrobust.wrap(FourWalls(), class_names=["inside", "up", "right", "left"])
    for target, expected in (2, 2), ("left", 3):
        result = pcrobust.evaluate(model, rings(2), [0, 0], attack | {"target": target})
        assert result.records["prediction"].tolist() == [expected] * 2
        assert result.summary["target_rate"] == 1


def test_clouds_of_the_target_class_are_still_attacked():
    result = pcrobust.evaluate(FourWalls(), rings(2), [0, 0], {"name": "pgd", "budget": 0.5, "target": 0})
    assert (result.summary["robust_accuracy"], result.summary["target_rate"]) == (0, None)


@pytest.mark.parametrize(("target", "message"), [(4, "has 4 classes"), ("left", "no class names")])
def test_an_unknown_target_is_refused(target, message):
    with pytest.raises(pcrobust.InputError, match=message):
        pcrobust.evaluate(FourWalls(), rings(2), [0, 0], {"name": "pgd", "target": target})


@pytest.mark.parametrize("name", DEFENSES)
def test_a_defense_keeps_the_contract_and_declares_its_randomness(name):
    check_defense(DEFENSES[name]())
    assert DEFENSES[name]().defend(TinyPool()).random is not None


@pytest.mark.parametrize("name", PLAIN)
def test_a_model_keeps_the_contract(name, monkeypatch):
    entry, sizes = {"name": name}, (256, 200, 224)
    if name in SAMPLING:
        monkeypatch.setattr(pcrobust.Classifier, "density", 1 / 32)
        sizes = 32, 25, 40
    if name not in SHIPPED:
        points = Clouds.from_arrays(ragged_clouds(sizes * 4)).filled()
        torch.save(frozen_network(name, points).state_dict(), entry.setdefault("weights", "random.pth"))
    check_model(Registry().configure(pcrobust.Model, entry), sizes)


def test_shapes_keeps_the_contract():
    check_dataset(Registry().configure(pcrobust.Dataset, {"name": "shapes", "per_class": 1}))
