from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcrobust import Clouds
from pcrobust.geometry.distances import nearest_sq, set_distances
from pcrobust.geometry.frame import from_unit_ball, to_unit_ball
from pcrobust.geometry.matching import match_rows
from tests.reference.minimal import chamfer_and_hausdorff
from tests.toys import rings

grid_clouds = st.lists(st.tuples(*[st.sampled_from([-0.0, 0.0, 1.0])] * 3), min_size=1, max_size=12)


@given(grid_clouds, grid_clouds)
def test_matching_is_the_multiset_intersection(clean, changed):
    matches = match_rows(np.array(clean), np.array(changed))
    used = matches[matches >= 0]
    assert len(used) == len(set(used)) == (Counter(clean) & Counter(changed)).total()
    assert all(clean[match] == row for row, match in zip(changed, matches, strict=True) if match >= 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_untouched_points_come_back_bit_for_bit(dtype):
    clean = (rings(1)[0].astype(np.float64) * 123.456 + 5000.1).astype(dtype)
    changed = to_unit_ball(clean)
    changed[3, 0] += 0.5
    restored = from_unit_ball(np.insert(changed, 0, 0, axis=0), clean)
    assert np.delete(restored, [0, 4], 0).tobytes() == np.delete(clean, 3, 0).tobytes()
    np.testing.assert_allclose(restored[[0, 4]], [[5000.1] * 3, clean[3] + (61.728, 0, 0)], atol=1e-2)


@pytest.mark.parametrize("shift", [0, 1000])
def test_equal_points_are_at_distance_zero_with_finite_gradients(shift):
    points = torch.from_numpy(rings(2)).repeat(1, 2, 1) + shift
    queries = points.clone().requires_grad_()
    squares = nearest_sq(queries, Clouds.from_tensor(points))
    assert not squares.any()
    assert not torch.autograd.grad(squares.sum(), queries)[0].any()


@pytest.mark.parametrize("size", [300, 2100], ids=["all pairs", "tree"])
def test_nearest_distances_equal_brute_force(size):
    queries, points = torch.randn(2, 2, size, 3, dtype=torch.float64)
    expected = torch.cdist(queries, points).amin(2).square()
    torch.testing.assert_close(nearest_sq(queries.requires_grad_(), Clouds.from_tensor(points)), expected)


def test_padding_is_never_the_nearest_point():
    clouds = Clouds.from_arrays([np.array([[3.0, 0, 0]]), np.ones((4, 3))])
    assert nearest_sq(torch.zeros(2, 1, 3), clouds).tolist() == [[9], [3]]


@given(st.integers(0, 99), st.integers(1, 20), st.booleans())
def test_sparse_distances_equal_dense_ones(seed, count, moving):
    torch.manual_seed(seed)
    clean, arrived = torch.randn(1, 20, 3), torch.randn(1, count, 3, requires_grad=True)
    changed = torch.cat([clean[:, count:] if moving else clean, arrived], 1)
    left, present = clean[:, :count] if moving else None, torch.ones(1, count, dtype=torch.bool)
    sparse = set_distances(Clouds.from_tensor(clean), Clouds.from_tensor(changed), arrived, left, present)
    dense = chamfer_and_hausdorff(clean[0], changed[0])
    for ours, theirs in zip((sparse.chamfer_sq[0], sparse.hausdorff_sq[0]), dense, strict=True):
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            *(torch.autograd.grad(x, arrived, retain_graph=True) for x in (ours, theirs))
        )
