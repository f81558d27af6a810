import numpy as np
import pytest
import torch
from torch import nn

import pcrobust
from pcrobust import CloudRandom, Clouds, Threat
from pcrobust_builtin.attacks.minimal.attack import Minimal
from pcrobust_builtin.datasets.modelnet40 import ModelNet40
from pcrobust_builtin.datasets.shapes import Shapes
from tests.reference.copies import plain_copy
from tests.reference.minimal import plain_minimal
from tests.toys import Ceiling, Shell, rings

both_modes = pytest.mark.parametrize("mode", ["move", "add"])


class Smooth(nn.Module):
    """No maximum, so rounding cannot send two correct searches down different paths."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 4)

    def forward(self, points):
        return 3 * self.layer(3 * points).sin().sum(1)


def attack_ceiling(**settings):
    return pcrobust.evaluate(Ceiling(), rings(4), [0] * 4, {"name": "minimal", "start": "all"} | settings)


@both_modes
@pytest.mark.parametrize("distance", ["hausdorff", "chamfer", "euclidean"])
def test_the_batched_search_equals_the_plain_one_cloud_by_cloud(mode, distance):
    model = Smooth().double().requires_grad_(False)
    sizes, ids = (24, 16, 20), ["a", "b", "c"]
    clouds = Clouds.from_arrays([rings(1, size, seed=size)[0] for size in sizes], ids)
    clouds = clouds.with_xyz(clouds.xyz.double())
    labels = pcrobust.wrap(model)(clouds).argmax(1)
    attack = Minimal(keep="last", distance=distance, steps=40)
    batched = attack.run(pcrobust.wrap(model), clouds, labels, Threat(mode=mode), CloudRandom(0, ids))
    for index, (size, ours) in enumerate(zip(sizes, batched.to_arrays(), strict=True)):
        random, cloud = CloudRandom(0, [ids[index]]), clouds.xyz[index, :size]
        is_open, jitter = random.uniform(size)[0] < 0.5, random.uniform(size)[0]
        gates = torch.where(is_open, 1 - 1e-4 * jitter, 1e-5 * jitter).double()
        offsets = 1e-7 * random.normal(size, 3)[0].clamp(-2, 2).double()
        theirs = plain_minimal(model, cloud, labels[index], gates, offsets, mode, distance, 40)
        assert np.abs(ours[-size:] - cloud.numpy()).max() > 0.05
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@both_modes
@pytest.mark.parametrize("stride", [1, 4])
def test_it_finds_the_known_optimum(mode, stride):
    result = attack_ceiling(mode=mode, stride=stride)
    assert result.success.all()
    assert result.records["points"].tolist() == [1] * 4
    assert result.records["displacement"] == pytest.approx(0.2, abs=0.005)
    for after, before in zip(result.adversarial, rings(4), strict=True):
        assert after[1:32].tobytes() == before[1:].tobytes()
        assert after[:, 1].max() > 0.7 + 0.9e-3 / 20  # a margin that no batch size can undo


@both_modes
def test_a_stride_calls_the_model_less_and_changes_nothing_where_the_margin_is_linear(mode):
    def attacked(stride):
        calls = []
        model = Shell(Ceiling(), lambda inner, points: calls.append(1) or inner(points))
        attack = Minimal(start="all", keep="last", stride=stride, steps=60)
        clouds, labels = Clouds.from_arrays(rings(1)), torch.tensor([0])
        output = attack.run(pcrobust.wrap(model), clouds, labels, Threat(mode=mode), CloudRandom(0, "a"))
        assert len(calls) == attack.model_calls
        return len(calls), float(output.xyz[..., 1].max())

    (all_calls, exact), (fewer, followed) = attacked(None), attacked(4)
    assert (all_calls, fewer) == (61, 27) and followed == pytest.approx(exact, abs=1e-5) and exact > 0.6


@pytest.mark.parametrize(("name", "stride"), [("pointnet", 4), ("dgcnn", 1)])
def test_by_default_only_a_model_without_neighbourhoods_gets_a_stride(name, stride):
    model, points = pcrobust.load_model(name), torch.from_numpy(rings(1))
    default, named = (
        pcrobust.evaluate(model, points, model(points).argmax(1), Minimal(steps=24, stride=each)).adversarial
        for each in (None, stride)
    )
    np.testing.assert_array_equal(default, named)


def test_start_noise_is_not_left_in_an_early_success():
    result = attack_ceiling(steps=40, distance_weight=0)  # every gate is still open
    assert result.success.all()
    assert result.records["points"].tolist() == [1] * 4


def test_the_best_iterate_beats_the_last():
    best, last = attack_ceiling(keep="best").records, attack_ceiling(keep="last").records
    assert best["success"].all()
    assert (~last["success"] | (best["hausdorff_sq"] <= last["hausdorff_sq"] + 1e-4)).all()
    assert (best["hausdorff_sq"] != last["hausdorff_sq"]).any()


def test_a_result_beyond_the_threat_is_no_success_and_no_fault():
    result = attack_ceiling(radius=0.1)
    assert result.records["prediction"].tolist() == [1] * 4
    assert (result.summary["status"], result.summary["success_rate"]) == ("ok", 0)


def test_an_iterate_within_the_threat_beats_a_cheaper_one_beyond_it(pointnet):
    samples = Shapes(per_class=1, points=256).load(None).select([4])
    attack = {"name": "minimal", "distance_weight": 0, "steps": 150}
    free = pcrobust.evaluate(pointnet, samples.points, samples.labels, attack).summary
    radius = 0.9 * free["mean_hausdorff_sq"] ** 0.5
    limited = pcrobust.evaluate(pointnet, samples.points, samples.labels, attack | {"radius": radius}).summary
    assert limited["success_rate"] == 1
    assert limited["mean_points"] > free["mean_points"]


def test_each_start_opens_its_own_gates(pointnet):
    samples = Shapes(per_class=1).load(None).select([4])
    critical = pointnet.critical_points(Clouds.from_arrays(samples.points))[0].numpy() > 0

    def moved(start):
        attack = Minimal(start=start, steps=3, keep="last", distance_weight=0)
        (after,) = pcrobust.evaluate(pointnet, samples.points, samples.labels, attack).adversarial
        return np.abs(after - samples.points[0]).max(1) > 1e-3

    assert moved("critical")[critical].mean() > 0.8
    assert moved("critical")[~critical].mean() < 0.15
    assert moved("random")[critical].mean() == pytest.approx(0.5, abs=0.15)
    assert moved("all").sum() > moved("critical").sum()


def test_added_copies_move_under_a_pool_that_picks_one_winner(pointnet):
    samples = Shapes(per_class=1, points=256).load(None).select([4])
    attack = {"name": "minimal", "mode": "add", "steps": 40}
    assert pcrobust.evaluate(plain_copy(pointnet), samples.points, samples.labels, attack).success.all()


def test_results_repeat_bit_for_bit_and_follow_the_seed(pointnet):
    samples = Shapes(per_class=1, points=256).load(None).select([0, 4])

    def clouds(seed):
        result = pcrobust.evaluate(pointnet, samples.points, samples.labels, Minimal(steps=10), seed=seed)
        return np.stack(result.adversarial).tobytes()

    assert clouds(0) == clouds(0) != clouds(1)


@both_modes
def test_it_is_as_strong_as_published_on_real_clouds(pointnet, real_data, mode):
    # Rounding decides about 2 clouds in 100, and three of those come in the first 20. With 54 attacked,
    # the bound has room for them.
    samples = ModelNet40().load(real_data / "modelnet40").sample(0, 64)
    attack = {"name": "minimal", "mode": mode}
    row = pcrobust.evaluate(pointnet, samples.points, samples.labels, attack, ids=samples.ids).summary
    assert row["success_rate"] >= 0.89
    assert row["median_points"] <= 41  # on so few clouds, one early success would swing the mean
    assert row["mean_hausdorff_sq"] <= 2e-2
