import itertools

import numpy as np
import pytest
import torch

import pcrobust
from pcrobust import Clouds, EvaluationError
from pcrobust.testing import TinyPool, ragged_clouds
from pcrobust_builtin.defenses.partition_vote import Voting, certified_points, group_of, partition
from tests.toys import Ceiling, rings

ABSTAIN = -1


def winner(ballots, classes):
    counts = [ballots.count(label) for label in range(classes)]
    return counts.index(max(counts))


@pytest.mark.parametrize(("groups", "classes"), [(7, 2), (6, 3), (4, 4)])
def test_the_certificate_is_sound_and_tight_over_every_change_of_votes(groups, classes):
    states = [s for s in itertools.product(range(ABSTAIN, classes), repeat=groups) if max(s) > ABSTAIN]
    table, winners = np.array(states), np.array([winner(state, classes) for state in states])
    for state in {tuple(sorted(state)) for state in states}:
        fewest_groups = (table != state).sum(1)[winners != winner(state, classes)].min()
        votes = torch.tensor([[state.count(label) for label in range(classes)]])
        for mode, groups_per_point in ("add", 1), ("drop", 1), ("move", 2):
            assert certified_points(votes, mode) == (fewest_groups - 1) // groups_per_point


def test_the_vote_matches_plain_code():
    model, arrays = TinyPool(), ragged_clouds((90, 7, 50), channels=5)
    for array, logits in zip(arrays, Voting(model, 16)(Clouds.from_arrays(arrays)), strict=True):
        group = group_of(torch.from_numpy(array[None, :, :3]), 16)[0].numpy()
        ballots = [int(model(torch.from_numpy(array[None, group == g])).argmax()) for g in np.unique(group)]
        assert logits.ceil().tolist() == [ballots.count(label) for label in range(4)]
        assert logits.argmax() == winner(ballots, 4)


def test_a_point_changes_only_its_own_group_whatever_the_order():
    def groups(array):
        return {group.tobytes() for group in partition(Clouds.from_arrays([array]), 8)[0].to_arrays()}

    cloud = rings(1, 200)[0].round(1)  # with many ties, and both zeros
    assert groups(cloud) == groups(np.random.default_rng(0).permutation(cloud) + 0.0)
    assert len(groups(np.vstack([[[50, 0, 0]], cloud]).astype(np.float32)) - groups(cloud)) == 1


def test_points_on_a_grid_spread_evenly():
    grid = torch.cartesian_prod(*[torch.arange(16.0) / 16] * 3)[None]
    sizes = group_of(grid, 64)[0].bincount(minlength=64)
    assert sizes.min() > 35 and sizes.max() < 95  # 64 on average


@pytest.mark.parametrize(("points", "certified", "robust"), [(4, 1, 1), (5, 0, 0)])
def test_the_attack_succeeds_just_past_the_certificate(points, certified, robust):
    defense, threat = (
        {"name": "partition_vote", "groups": 8},
        {"mode": "add", "points": points, "radius": 0.5},
    )
    attack = {"name": "random_search", "queries": 100 if robust else 2000}
    row = pcrobust.evaluate(Ceiling(), rings(1, 128), [0], attack, defense, threat=threat).summary
    assert (row["certified_accuracy"], row["robust_accuracy"]) == (certified, robust)


def test_a_false_certificate_fails_the_cell():
    class Boast(Voting):
        def certified_points(self, clouds, mode):
            return clouds.lengths

    with pytest.raises(EvaluationError, match="certificate for cloud 0 is false"):
        pcrobust.evaluate(
            Boast(pcrobust.wrap(Ceiling()), 1), rings(1), [0], threat={"points": 1, "radius": 0.5}
        )


def test_a_random_model_gets_no_certificate():
    class Noisy(Ceiling):
        def forward(self, points):
            return super().forward(points) + 9 * torch.randn(len(points), 2)

    attack = {"name": "random_search", "queries": 1}
    row = pcrobust.evaluate(Noisy(), rings(2), [0, 0], attack, "partition_vote").summary
    assert (row["random_model"], row["certified_accuracy"]) == (True, None)
