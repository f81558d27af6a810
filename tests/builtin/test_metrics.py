"""Each metric against a known answer or plain loops."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcrobust
from pcrobust import CloudPair
from pcrobust.plugins.registry import Registry
from pcrobust.testing import ragged_clouds
from tests.toys import Ceiling, rings

METRICS = Registry().classes(pcrobust.Metric)
CLEAN = ragged_clouds((200,))[0].astype(float)
MOVED = CLEAN + np.random.default_rng(0).normal(0, 0.03, CLEAN.shape)


def measured(name, clean=CLEAN, attacked=MOVED, moved=True):
    return METRICS[name]().measure(CloudPair(clean, attacked, moved))


def nearest(cloud, row, k):
    return np.argsort(np.linalg.norm(cloud - cloud[row], axis=1), kind="stable")[1 : k + 1]


def test_norms_of_two_moves_in_a_cloud_of_radius_two():
    attacked = 2 * CLEAN
    attacked[[3, 9]] += [0.2, -0.4, 0.4], [0, 0, 0.8]
    assert [measured(name, 2 * CLEAN, attacked) for name in ("l2", "linf")] == pytest.approx([0.5, 0.4])


@given(st.integers(0, 99), st.integers(0, 6))
def test_emd_is_the_best_of_all_matchings(seed, count):
    clean = ragged_clouds((6,))[0].astype(float)
    attacked = clean.copy()
    attacked[:count] = np.random.default_rng(seed).normal(size=(count, 3))
    orders = np.array(list(itertools.permutations(range(6))))
    best = np.linalg.norm(clean - attacked[orders], axis=2).mean(1).min()
    assert measured("emd", clean, attacked) == pytest.approx(best, rel=1e-5)


def test_an_added_point_counts_as_moved_from_the_nearest():
    tip = CLEAN[np.linalg.norm(CLEAN, axis=1).argmax()]
    attacked = np.vstack([1.5 * tip, CLEAN])
    assert measured("l2", CLEAN, attacked, False) == pytest.approx(0.5)
    assert measured("emd", CLEAN, attacked, False) == pytest.approx(0.5 / 201)


def test_emd_refuses_a_matching_that_would_take_too_long():
    clean = np.random.default_rng(0).normal(size=(5000, 3))
    with pytest.raises(pcrobust.InputError, match="at most 4,096"):
        measured("emd", clean, clean + 0.01)


def test_knn_distance():
    gaps = np.array([np.square(MOVED[nearest(MOVED, n, 4)] - MOVED[n]).sum() / 4 for n in range(200)])
    stray = gaps[gaps > gaps.mean() + 1.05 * gaps.std(ddof=1)]
    assert measured("knn_distance") == pytest.approx(stray.sum() / 200, rel=1e-5)


def test_curvature_std_with_the_clouds_own_normals():
    normals = CLEAN / np.linalg.norm(CLEAN, axis=1, keepdims=True)

    def spread(cloud):
        offsets = [cloud[nearest(cloud, n, 4)] - cloud[n] for n in range(200)]
        bends = np.array(
            [
                np.abs(own @ normal / np.linalg.norm(own, axis=1)).mean()
                for own, normal in zip(offsets, normals, strict=True)
            ]
        )
        return np.array([bends[nearest(cloud, n, 4)].std(ddof=1) for n in range(200)])

    ours = measured("curvature_std", np.hstack([CLEAN, normals]), np.hstack([MOVED, normals]))
    assert ours == pytest.approx(np.linalg.norm(spread(MOVED) - spread(CLEAN)), rel=1e-5)


def test_regularity_is_the_height_of_a_point_above_a_plane():
    plane = np.array([(x, y, 0) for x in range(-4, 5) for y in range(-4, 5)], float)
    lifted = plane.copy()
    lifted[40, 2] = 0.3
    assert measured("regularity", plane, lifted) == pytest.approx(0.3 / math.hypot(4, 4))


def test_uniformity():
    cloud, errors = np.repeat(MOVED, 5, 0) + np.random.default_rng(1).normal(0, 0.05, (1000, 3)), []
    seeds = [0]
    while len(seeds) < 50:
        seeds.append(np.linalg.norm(cloud[:, None] - cloud[seeds], axis=2).min(1).argmax())
    for share, seed in itertools.product((0.016, 0.024, 0.032, 0.04, 0.048), seeds):
        slots = int(1000 * share)
        inside = cloud[np.square(cloud - cloud[seed]).sum(1) <= share][:slots]
        patch = np.vstack([inside, np.repeat(inside[:1], slots - len(inside), 0)])
        spacing = np.sort(np.linalg.norm(patch[:, None] - patch, axis=2))[:, 1:6].mean(1)
        even = math.sqrt(math.pi * share / slots)
        errors.append((100 * share) ** 2 * np.mean((spacing - even) ** 2 / even))
    assert measured("uniformity", CLEAN, cloud, False) == pytest.approx(np.mean(errors), rel=1e-5)


@pytest.mark.parametrize("mode", ["move", "add", "drop"])
@pytest.mark.parametrize("size", [3, 32])
def test_every_metric_has_a_value_in_every_mode(mode, size):
    attack = {"name": "random_search", "queries": 3, "mode": mode, "points": 2, "radius": 2}
    result = pcrobust.evaluate(Ceiling(5.0), rings(1, size), [0], attack, metrics=list(METRICS))
    assert result.records["points"][0] and all(np.isfinite(result.records[name][0]) for name in METRICS)
