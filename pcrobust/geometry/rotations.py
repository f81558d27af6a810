"""Rotations as vectors: the axis, times the angle in radians."""

import math

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from pcrobust.geometry.normals import normal_channels, with_normals_mapped

_ANGLES = 4096  # that a random rotation may have


def generators(vectors: Tensor) -> Tensor:
    """(B, 3, 3): the matrices that take p to `vectors` (B, 3) × p."""
    axes = torch.eye(3, dtype=vectors.dtype, device=vectors.device)
    return torch.linalg.cross(vectors[:, None], axes[None]).mT


def exponential(vectors: Tensor) -> Tensor:
    """(B, 3, 3): the rotations of `vectors` (B, 3)."""
    # In float64: a float32 product on CUDA may be rounded to 10 bits, and would then be no rotation.
    return torch.linalg.matrix_exp(generators(vectors.double()))


def turned(points: Tensor, rotations: Tensor) -> Tensor:
    """`points` (B, N, 3 + C) turned about the origin by `rotations` (B, 3, 3). Normals turn too."""
    xyz = (points[..., :3].double() @ rotations.mT).to(points.dtype)
    return with_normals_mapped(torch.cat([xyz, points[..., 3:]], -1), rotations)


def rotated(points: Tensor, vectors: Tensor) -> Tensor:
    """The retraction: `points` turned by the exponential map of `vectors` (B, 3)."""
    return turned(points, exponential(vectors))


def jacobian(xyz: Tensor) -> Tensor:
    """(B, 3 N, 3): how the coordinates of `xyz` (B, N, 3) change with the rotation vector, at zero."""
    return -generators(xyz.flatten(0, 1)).reshape(len(xyz), -1, 3)


def projected_gradient(xyz: Tensor, gradient: Tensor) -> Tensor:
    """(B, 3): the rotation vector whose motion is closest to `gradient` (B, N, 3), by the pseudo-inverse."""
    motions = jacobian(xyz.double())
    inverse = torch.linalg.pinv(motions.mT @ motions, rtol=1e-10, hermitian=True)  # singular for a line
    return (inverse @ (motions.mT @ gradient.double().reshape(len(xyz), -1, 1)))[..., 0].to(xyz.dtype)


def geodesic_distance(xyz: Tensor, rotations: Tensor) -> Tensor:
    """(B,): the length of the cloud's path under the shortest turn to `rotations`, over the cloud's norm."""
    vectors = torch.from_numpy(Rotation.from_matrix(rotations.cpu().numpy()).as_rotvec()).to(xyz)
    return torch.linalg.matrix_norm(jacobian(xyz) @ vectors[..., None]) / torch.linalg.matrix_norm(xyz)


def random_vectors(count: int, degrees: float = 180) -> Tensor:
    """(count, 3): uniform among all rotations of at most `degrees`."""
    angles = torch.linspace(0, math.radians(degrees), _ANGLES, dtype=torch.float64)
    chosen = angles[torch.multinomial((angles / 2).sin().square(), count, replacement=True)]
    return chosen[:, None] * functional.normalize(torch.randn(count, 3, dtype=torch.float64))


def nearest_rotation(before: np.ndarray, after: np.ndarray) -> Rotation:
    """The one that best takes each row of `before` (n, 3) to that of `after`. Of several, the smallest."""
    covariance = after.T @ before
    # Points on a line leave the turn about it open; a faint pull toward the identity settles that.
    left, _, right = np.linalg.svd(covariance + 1e-7 * np.linalg.norm(covariance) * np.eye(3))
    return Rotation.from_matrix(left * (1, 1, np.linalg.det(left @ right)) @ right)


def with_normals_turned(clean: np.ndarray, turned_xyz: np.ndarray) -> np.ndarray:
    """`clean` (n, 3 + C) at the coordinates that a rotation gave it, with its normals turned to match."""
    result = np.hstack([turned_xyz, clean[:, 3:].astype(turned_xyz.dtype)])
    if channels := normal_channels(clean):
        before, after = (xyz - xyz.mean(0, np.float64) for xyz in (clean[:, :3], turned_xyz))
        result[:, channels] = clean[:, channels] @ nearest_rotation(before, after).as_matrix().T
    return result
