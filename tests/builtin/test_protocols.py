"""The bounds on coordinates and on all moves, random targets, chains of defenses, and queries."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Clouds, Defense, InputError, preprocess
from pcrobust.testing import TinyPool, ragged_clouds
from tests import toys
from tests.builtin.test_contracts import ATTACKS, FourWalls, quick


class Plane(nn.Module):
    """Class 1 once the sum of all coordinates has grown by `gap`. The best attack is known for each bound."""

    def __init__(self, gap):
        super().__init__()
        self.gap = gap

    def forward(self, points):
        excess = points.sum((1, 2)) - self.gap
        return torch.stack([0 * excess, excess], 1)


@pytest.mark.parametrize(("bound", "reach"), [("linf", 96), ("l2", 96**0.5), ("displacement", 32 * 3**0.5)])
@pytest.mark.parametrize("attack", ["pgd", {"name": "aof", "rounds": 1, "steps": 30}], ids=["pgd", "aof"])
def test_an_attack_reaches_as_far_as_its_bound_and_no_further(attack, bound, reach):
    def success(share):
        model, threat = Plane(share * 0.1 * reach), {"bound": bound, "radius": 0.1}
        result = pcrobust.evaluate(model, toys.rings(1), [0], attack, threat=threat)
        assert result.records["within_threat"].all()
        return result.success[0]

    assert success(0.98) and not success(1.02)


@pytest.mark.parametrize("bound", ["linf", "l2"])
@pytest.mark.parametrize("name", ["knn", "si_adv", "random_search"])
def test_the_others_keep_to_the_bound(name, bound):
    model, arrays = TinyPool(), ragged_clouds()
    labels, threat = model(Clouds.from_arrays(arrays)).argmax(1), {"bound": bound, "radius": 0.002}
    records = pcrobust.evaluate(model, arrays, labels, quick(name), threat=threat, metrics=[bound]).records
    assert ((records[bound] > 0.0018) & (records[bound] < 0.002001)).all() and records["within_threat"].all()


@pytest.mark.parametrize(("bound", "distance"), [("linf", 0.4), ("l2", 0.5 * 2**0.5), ("displacement", 0.5)])
def test_the_referee_measures_each_bound(bound, distance):
    class Fixed(pcrobust.Attack):
        name, bounds, keeps_limits, needs_gradients = "fixed", (bound,), False, False

        def run(self, model, clouds, labels, threat, random):
            xyz = clouds.xyz.clone()
            xyz[:, :2] += torch.tensor([0.3, 0.4, 0])
            return clouds.with_xyz(xyz)

    for factor in 1.001, 0.999:
        threat = {"bound": bound, "radius": factor * distance}
        assert pcrobust.evaluate(toys.Ceiling(), toys.rings(1), [0], Fixed(), threat=threat).success == (
            factor > 1
        )


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        ({"name": "frontier", "bound": "linf"}, "no linf bound; these do: .*pgd"),
        ({"name": "random_search", "mode": "add", "bound": "l2"}, "add mode, which has no l2 bound"),
        ({"name": "pgd", "bound": "l2"}, "but no radius"),
    ],
)
def test_a_bound_that_would_mislead_is_refused(attack, message):
    with pytest.raises(InputError, match=message):
        pcrobust.evaluate(toys.Ceiling(), toys.rings(1), [0], attack)


def test_random_targets_follow_the_id_and_the_seed_alone():
    def reached(attack, first=0, seed=0):
        clouds, ids = toys.rings(24)[first:], range(first, 24)
        result = pcrobust.evaluate(FourWalls(), clouds, [0] * len(ids), attack, seed=seed, ids=ids)
        assert result.summary["target_rate"] == 1
        return result.records["prediction"].tolist()

    pgd = {"name": "pgd", "budget": 0.6, "steps": 10, "target": "random"}
    classes = reached(pgd)
    assert set(classes) == {1, 2, 3} and classes != reached(pgd, seed=1)
    assert classes[20:] == reached(
        {"name": "random_search", "radius": 0.5, "points": 3, "target": "random"}, 20
    )


def test_a_random_target_is_never_the_label_and_a_class_may_be_named_random():
    clean = pcrobust.Samples.of(toys.rings(600), np.arange(600) % 3)
    attack = ATTACKS["pgd"](target="random")
    pairs = np.bincount(3 * clean.labels + attack.target_classes(clean, None, 3, 0), minlength=9).reshape(
        3, 3
    )
    assert not pairs.diagonal().any() and np.sort(pairs.ravel())[3] > 75
    assert (attack.target_classes(clean, ["a", "random", "c"], 3, 0) == 1).all()


def test_random_targets_cannot_show_robustness():
    with pytest.raises(InputError, match="aims for one class"):
        attack, require = (
            {"name": "pgd", "target": "random", "radius": 0.1},
            {"robust_accuracy": {"min": 0.1}},
        )
        pcrobust.evaluate(FourWalls(), toys.rings(2), [0, 0], attack, require=require)


class Affine(Defense):
    name = "affine"
    factor: float = 1
    shift: float = 0

    def defend(self, model):
        return preprocess(
            model, lambda clouds: clouds.with_xyz(self.factor * clouds.xyz + self.shift), random=False
        )


def test_a_chain_goes_from_left_to_right(run_toys):
    # The top is at 0.5, and class 0 ends at 0.7: 0.5 * 0.5 + 0.6 is above that, and (0.5 + 0.6) * 0.5 below.
    half, rise = {"name": "affine", "factor": 0.5}, {"name": "affine", "shift": 0.6}
    rows = run_toys({"attacks": [], "defenses": [[half, rise], [rise, half], [half]]}, plugins=[Affine]).rows
    assert [row["clean_accuracy"] for row in rows] == [0, 1, 1]
    assert rows[0]["labels"]["defense"] == "affine(factor=0.5)+affine(shift=0.6)"
    assert [link["shift"] for link in rows[1]["defense_params"]["links"]] == [0.6, 0]
    assert rows[2]["defense"] == "affine"


def test_a_chain_is_attacked_through_and_is_random_if_a_link_is():
    model, arrays = TinyPool(), ragged_clouds()
    labels = model(Clouds.from_arrays(arrays)).argmax(1)
    result = pcrobust.evaluate(model, arrays, labels, quick("pgd"), ["sor", {"name": "srs", "points": 2}])
    assert result.summary["random_model"] and result.summary["adaptive"]


@pytest.mark.parametrize(
    ("chain", "message"), [([], "1 to 16"), (["sor", ["srs"]], "each defense is a name")]
)
def test_a_chain_that_makes_no_sense_is_refused(run_toys, chain, message):
    with pytest.raises(InputError, match=message):
        run_toys({"defenses": [chain]})


def test_queries_are_the_clouds_that_an_attack_asks_about(run_toys):
    class Asking(toys.Lift):
        name, needs_gradients = "asking", False

        def run(self, model, clouds, *arguments):
            for row, name in enumerate(clouds.ids):
                model(clouds.select([row] * (1 + int(name.removeprefix("ring")))))
            return super().run(model, clouds, *arguments)

    for _ in range(2):  # the second time from the store
        results = run_toys({"attacks": [{"name": "asking", "every": 3}]}, plugins=[Asking])
        records = results.records(results.rows[0]["id"])
        assert dict(zip(records["id"], records["queries"], strict=True)) == {
            f"ring{n}": n + 1 for n in range(10)
        }
        assert results.rows[0]["mean_queries"] == (1 + 4 + 7 + 10) / 4
    assert "mean queries" in Path("out/tables.md").read_text(encoding="utf-8")
