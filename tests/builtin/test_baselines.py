"""Each baseline attack's defining property, on a model whose answer is known."""

import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import Clouds, Goal, InputError
from pcrobust_builtin.attacks.saliency import Saliency
from tests.toys import Ceiling, rings

RING = rings(1)[0]  # point 0 is the highest, at 0.5, and point 16 the lowest


class Linear(nn.Module):
    """Class 1 once the weighted sum of the coordinates has risen by `needed`."""

    def __init__(self, weights, needed):
        super().__init__()
        self.weights, self.needed = torch.from_numpy(weights).float(), needed

    def forward(self, points):
        rise = ((points - torch.from_numpy(RING)) * self.weights).sum((1, 2)) - self.needed
        return torch.stack([0 * rise, rise], 1)


class Floor(pcrobust.Classifier):
    """Class 0 while a point is above `height`. The highest and the lowest point are critical."""

    random = False

    def __init__(self, height):
        super().__init__()
        self.height = height

    def logits(self, clouds):
        y = clouds.filled()[..., 1]
        return torch.stack([y.amax(1) - self.height, 0 * y.amin(1)], 1)

    @property
    def capabilities(self):
        return frozenset({"critical_points"})

    def critical_points(self, clouds):
        y = clouds.filled()[..., 1]
        return clouds.mask * (2 * (y == y.amax(1, keepdim=True)) + (y == y.amin(1, keepdim=True)))


def attack(model, name, **settings):
    result = pcrobust.evaluate(model, [RING], [0], {"name": name, **settings})
    return result.adversarial[0], result.summary


def dropped(after):
    return [row for row, point in enumerate(RING) if not (after == point).all(1).any()]


WEIGHTS = np.random.default_rng(0).normal(size=RING.shape)


@pytest.mark.parametrize(
    ("norm", "expected"),
    [
        ("l2", WEIGHTS / np.linalg.norm(WEIGHTS)),
        ("linf", np.sign(WEIGHTS)),
        ("point", WEIGHTS / np.linalg.norm(WEIGHTS, axis=1, keepdims=True)),
    ],
)
def test_pgd_reaches_the_corner_of_its_budget(norm, expected):
    # So far from the boundary, the plain cross-entropy's gradient would be zero.
    after, _ = attack(Linear(WEIGHTS, 500), "pgd", norm=norm, budget=0.1, steps=10)
    np.testing.assert_allclose(after - RING, 0.1 * expected, atol=1e-5)


def test_pgd_spends_a_limit_on_points_where_the_gradient_is_largest():
    after, row = attack(Linear(WEIGHTS, 500), "pgd", points=3, radius=0.2)
    assert set(dropped(after)) == set(np.linalg.norm(WEIGHTS, axis=1).argsort()[-3:])
    assert row["mean_displacement_all"] == pytest.approx(0.2, abs=1e-5)


def test_xiang_finds_the_distance_to_a_linear_boundary():
    after, row = attack(Linear(WEIGHTS, 3), "xiang", rounds=6, steps=150, learning_rate=0.003)
    assert row["success_rate"] == 1
    assert np.linalg.norm(after - RING) == pytest.approx(3 / np.linalg.norm(WEIGHTS), rel=0.02)


@pytest.mark.parametrize("distance", ["hausdorff", "chamfer"])
def test_xiang_adds_a_point_just_beyond_the_boundary(distance):
    after, row = attack(Ceiling(), "xiang", mode="add", points=4, rounds=8, steps=80, distance=distance)
    assert (row["success_rate"], row["mean_points"]) == (1, 4)
    assert row["mean_displacement"] == pytest.approx(0.2, abs=0.015)


def test_a_sink_drags_the_points_near_it_and_not_those_far_away():
    after, row = attack(Ceiling(), "sinks", sinks=2, reach=2)
    lifted, gaps = (after - RING)[:, 1], np.linalg.norm(RING - RING[0], axis=1)
    assert row["success_rate"] == 1
    assert lifted.argmax() == 0
    assert lifted[gaps.argsort()[1]] > 0.01
    assert np.median(np.abs(lifted[gaps > 1])) < 1e-3


def test_a_stick_joins_its_tip_to_the_surface_with_evenly_spaced_points():
    after, row = attack(Ceiling(), "sticks", sticks=1, stick_points=5, budget=1)
    assert (row["success_rate"], row["mean_points"]) == (1, 6)
    heights = np.array([1, 0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
    np.testing.assert_allclose(after[dropped(after)], RING[0] + heights * [0, 1, 0], atol=0.012)


def test_sticks_refuses_a_cloud_with_too_few_points():
    with pytest.raises(InputError, match="32 points, fewer than"):
        attack(Ceiling(), "sticks")


def test_saliency_is_the_radial_gradient_times_the_radius():
    clouds = Clouds.from_arrays([RING[:31]])
    model = Linear(WEIGHTS, 1)
    padded = pcrobust.wrap(nn.Sequential(nn.ZeroPad2d((0, 0, 0, 1)), model))
    outward = RING[:31] - np.median(RING[:31], 0)
    expected = -np.linalg.norm(outward, axis=1) * (WEIGHTS[:31] * outward).sum(1)
    for rank, sign in ("high", 1), ("low", -1):
        scores = Saliency(rank=rank).scores(padded, clouds, Goal(torch.tensor([0])))
        np.testing.assert_allclose(scores[0], sign * expected, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "wicker"},
        {"name": "saliency", "per_round": 1},
        {"name": "saliency", "per_round": 1, "rank": "critical"},
    ],
)
def test_dropping_takes_exactly_the_points_that_hold_the_class(settings):
    after, row = attack(Floor(0.2), mode="drop", **settings)
    assert row["success_rate"] == 1
    assert dropped(after) == np.flatnonzero(RING[:, 1] > 0.2).tolist()


def test_random_dropping_needs_more_points_and_can_be_told_to_go_on():
    assert len(dropped(attack(Floor(0.2), "wicker", mode="drop", rank="random", per_round=1)[0])) > 10
    assert len(attack(Floor(0.4), "saliency", mode="drop", points=23, stop_early=False)[0]) == 9
    assert len(attack(Floor(-2), "saliency", mode="drop")[0]) == 1


@pytest.mark.parametrize("mode", ["move", "add"])
def test_selection_pushes_the_chosen_point_to_its_cap_and_stops(mode):
    class FirstWins(Ceiling):
        def forward(self, points):
            return super().forward(points.max(1, keepdim=True).values)

    after, row = attack(FirstWins(), "saliency", rank="low", per_round=1, cap=0.25, mode=mode)
    assert (row["success_rate"], row["mean_points"]) == (1, 1)
    np.testing.assert_allclose(after[after[:, 1].argmax()], RING[0] + [0, 0.25, 0], atol=1e-6)
