"""Incremental logits equal those of the whole network, whatever is edited and committed."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pcrobust
from pcrobust import Clouds
from pcrobust.generating.unit_frame import InUnitFrame
from pcrobust.nn import Resampler, farthest_points, take_rows
from pcrobust.testing import TinyPool, ragged_clouds
from pcrobust_builtin.models.edits import kept_rows
from pcrobust_builtin.models.pointnet import PointNetClassifier
from pcrobust_builtin.models.pointnet2 import MULTI_SCALE, PointNet2Classifier


def edits_of(cloud, random):
    row, other = random.integers(len(cloud), size=2)
    moved, first_moved = cloud.copy(), cloud.copy()
    moved[row, :3] += random.normal(0, 0.1, 3)
    first_moved[0, :3] += 0.01
    return [
        cloud,
        moved,
        first_moved,
        np.insert(cloud, 1, moved[row], 0),
        np.insert(cloud, row, cloud[other], 0),
        np.delete(cloud, [row, other], 0),
        np.insert(np.delete(cloud, row, 0), 2, cloud[row], 0),
    ]


@given(st.integers(0, 99), st.integers(5, 60))
def test_resampling_picks_the_same_points(seed, count):
    random = np.random.default_rng(seed)
    cloud = random.normal(size=(40, 3)).astype(np.float32)
    edited = Clouds.from_arrays(edits_of(cloud, random)).filled()
    ours = Resampler(torch.from_numpy(cloud)).farthest_points(edited, count)
    assert take_rows(edited, ours).equal(take_rows(edited, farthest_points(edited, count)))


@pytest.mark.parametrize(("source", "place"), [(30, 2), (2, 30), (39, 0), (0, 39)])
def test_a_point_that_jumps_in_the_order_is_the_only_new_one(source, place):
    known, order = torch.randn(40, 3), np.insert(np.delete(np.arange(40), source), place, source)
    rows = kept_rows(known, known[order])
    assert rows[place] == -1 and np.delete(rows.numpy(), place).tolist() == np.delete(order, place).tolist()


@pytest.mark.parametrize(
    ("build", "sizes", "channels", "rounds"),
    [
        (lambda: pcrobust.load_model("pointnet2"), (700, 90), 3, 5),
        (lambda: PointNet2Classifier(4, MULTI_SCALE, 6).eval(), (600,), 6, 2),
        (lambda: pcrobust.load_model("dgcnn"), (300, 90, 19), 3, 5),
        (lambda: pcrobust.load_model("pointnet"), (60, 20), 3, 5),
        (lambda: PointNetClassifier(4, False, 6).eval(), (20,), 6, 2),
        (TinyPool, (40, 24), 3, 2),
    ],
    ids=["pointnet2", "multi-scale with normals", "dgcnn", "pointnet", "one transform", "the plain form"],
)
@torch.no_grad()
def test_edits_score_as_the_whole_network_does(build, sizes, channels, rounds):
    network, clouds, random = build(), ragged_clouds(sizes, channels), np.random.default_rng(0)
    prepared = network.prepare(Clouds.from_arrays(clouds))
    assert prepared.incremental != isinstance(network, TinyPool)
    for turn in range(rounds):
        edits = [edit for cloud in clouds for edit in edits_of(cloud, random)]
        edited = Clouds.from_arrays(edits, [str(n // 7) for n in range(len(edits))])
        expected = network(edited)
        assert (expected[1:7] - expected[0]).abs().max() > 1e-5
        torch.testing.assert_close(
            prepared.logits(edited), expected, atol=3e-6 * expected.abs().max().item(), rtol=0
        )
        chosen = [7 * n + (4, 1, 5, 6, 3)[turn] for n in range(len(clouds))]
        prepared.commit(chosen)
        clouds = [edits[index] for index in chosen]


@pytest.mark.parametrize("shift", [0, 1])
def test_an_incremental_form_is_used_only_while_it_gives_the_models_answers(shift):
    network = PointNetClassifier(4).eval()
    network.register_forward_hook(lambda _, clouds, logits: logits + shift * torch.arange(4))
    batch = pcrobust.Samples(ragged_clouds((30, 20), 3), np.zeros(2, int), ["a", "b"], None)
    model = InUnitFrame(network, False, batch, torch.device("cpu"))
    prepared = model.prepare(model.clean)
    assert prepared.incremental == (not shift)
    torch.testing.assert_close(prepared.logits(model.clean), model(model.clean))
