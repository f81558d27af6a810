"""What every built-in attack and defense must do."""

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Attack, CloudRandom, Clouds, Defense
from pcrobust.judging.changes import measure_change
from pcrobust.plugins.registry import Registry
from tests.toys import rings

ATTACKS, DEFENSES = Registry().classes(Attack), Registry().classes(Defense)
QUICK = {"steps": 4, "rounds": 2, "sinks": 4, "sticks": 2, "stick_points": 6, "queries": 30}
SIZES, IDS = (40, 24, 32), ["a", "b", "c"]

every_attack = pytest.mark.parametrize(
    ("name", "mode"), [(name, mode) for name, attack in ATTACKS.items() for mode in attack.modes]
)
every_defense = pytest.mark.parametrize("name", DEFENSES)


class TinyPool(pcrobust.Classifier):
    random = False

    def __init__(self):
        super().__init__()
        self.points, self.head = nn.Linear(3, 12), nn.Linear(12, 4)
        self.requires_grad_(False)

    def pooled(self, clouds):
        return self.points(clouds.xyz).masked_fill(~clouds.mask[..., None], -torch.inf).max(1)

    def logits(self, clouds):
        return 3 * self.head(self.pooled(clouds).values)

    @property
    def capabilities(self):
        return frozenset({"critical_points"})

    def critical_points(self, clouds):
        winners = self.pooled(clouds).indices
        return torch.zeros_like(clouds.mask, dtype=torch.long).scatter_add(
            1, winners, torch.ones_like(winners)
        )


def quick(name, **settings):
    attack = ATTACKS[name]
    return attack(**{key: value for key, value in QUICK.items() if key in attack.model_fields} | settings)


def ragged(channels=3):
    """Uneven, so that no two points tie in any ranking."""
    draws = [np.random.default_rng(size).normal(0, 0.1, (size, channels)) for size in SIZES]
    return [(np.pad(rings(1, len(d))[0], ((0, 0), (0, channels - 3))) + d).astype(np.float32) for d in draws]


def run(attack, model, arrays, ids, threat):
    clouds = Clouds.from_arrays(arrays, ids)
    clouds = clouds.with_xyz(clouds.xyz.double())
    before = clouds.xyz.clone()
    output = attack.run(model, clouds, model(clouds).argmax(1), threat, CloudRandom(0, ids))
    assert torch.equal(clouds.xyz, before)
    return output.to_arrays()


@every_attack
def test_an_attack_gives_valid_clouds_that_do_not_depend_on_the_batch(name, mode):
    model, arrays = TinyPool().double(), ragged(5)
    threat = ATTACKS[name].default_threat.model_copy(update={"mode": mode})
    together = run(quick(name), model, arrays, IDS, threat)
    for clean, changed, cloud_id in zip(arrays, together, IDS, strict=True):
        assert measure_change(clean.astype(float), changed, threat, True).points > 0
        assert set(changed[:, 3]) <= set(clean[:, 3].astype(float))
        np.testing.assert_allclose(
            run(quick(name), model, [clean], [cloud_id], threat)[0], changed, atol=1e-6
        )


@every_attack
def test_an_attack_repeats_and_succeeds_only_within_its_threat(name, mode):
    model, arrays = TinyPool(), ragged()
    labels = model(Clouds.from_arrays(arrays)).argmax(1)
    threat = {"mode": mode, "points": 5, "radius": 0.3}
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


@every_defense
def test_a_defense_declares_its_randomness_and_ignores_padding(name):
    model, arrays = DEFENSES[name]().defend(TinyPool()), ragged(5)
    clouds = Clouds.from_arrays(arrays)
    with torch.inference_mode():
        first, second = model(clouds), model(clouds)
    assert first.shape == (3, 4)
    assert model.random == (not torch.equal(first, second))
    if not model.random:
        alone = torch.cat([model(Clouds.from_arrays([array])) for array in arrays])
        torch.testing.assert_close(first, alone, atol=1e-4, rtol=0)


@every_defense
def test_a_defense_can_be_attacked_through(name):
    model, clouds = DEFENSES[name]().defend(TinyPool()).stand_in(), Clouds.from_arrays(ragged())
    xyz = clouds.xyz.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(model(clouds.with_xyz(xyz))[:, 0].sum(), xyz)
    assert gradient.isfinite().all()
    assert gradient.flatten(1).any(1).all()
    assert not gradient[~clouds.mask].any()


@every_defense
@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_defense_leaves_a_tiny_cloud_some_points(name, size):
    assert DEFENSES[name]().defend(TinyPool())(torch.randn(1, size, 3)).isfinite().all()
