import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.transform import Rotation

from pcrobust.geometry.rotations import (
    exponential,
    geodesic_distance,
    jacobian,
    projected_gradient,
    random_vectors,
    rotated,
)

CLOUD = np.random.default_rng(0).normal(size=(30, 3)) * (1, 0.5, 0.2)
XYZ = torch.from_numpy(CLOUD)[None]
vectors = st.tuples(*[st.floats(-1.8, 1.8)] * 3).map(np.array)


def moved(vector):
    return Rotation.from_rotvec(vector).apply(CLOUD)


@given(vectors)
def test_the_retraction_equals_scipys_and_leaves_extra_channels(vector):
    result = rotated(torch.cat([XYZ, XYZ], -1), torch.from_numpy(vector)[None])
    np.testing.assert_allclose(result[0], np.hstack([moved(vector), CLOUD]), atol=1e-12)


def test_the_jacobian_equals_finite_differences():
    columns = [(moved(step) - moved(-step)).ravel() / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(jacobian(XYZ)[0], np.stack(columns, 1), atol=1e-8)


@pytest.mark.parametrize("sides", [(1, 1, 1), (1, 0, 1), (1, 0, 0)], ids=["solid", "flat", "line"])
def test_the_projected_gradient_is_the_least_squares_solution(sides):
    xyz, gradient = XYZ * torch.tensor(sides), torch.randn_like(XYZ)
    expected = np.linalg.lstsq(jacobian(xyz)[0].numpy(), gradient.numpy().ravel())[0]
    np.testing.assert_allclose(projected_gradient(xyz, gradient)[0], expected, atol=1e-10)


@given(vectors)
def test_the_geodesic_distance_is_the_length_of_the_walk(vector):
    path = np.stack([moved(share * vector) for share in np.linspace(0, 1, 200)])
    length = np.linalg.norm(np.diff(path, axis=0), axis=(1, 2)).sum() / np.linalg.norm(CLOUD)
    distance = geodesic_distance(XYZ, exponential(torch.from_numpy(vector)[None]))
    assert float(distance) == pytest.approx(length, abs=1e-4)


@pytest.mark.parametrize("degrees", [60, 180])
def test_random_rotations_are_as_uniform_as_scipys(degrees):
    theirs = Rotation.random(60_000, 0).as_rotvec()
    theirs, ours = (
        theirs[np.linalg.norm(theirs, axis=1) <= math.radians(degrees)],
        random_vectors(3000, degrees),
    )
    for measure in lambda v: np.linalg.norm(v, axis=1), lambda v: v[:, 1]:
        assert stats.ks_2samp(measure(ours.numpy()), measure(theirs)).pvalue > 0.01
