"""Rotations as vectors: the axis, times the angle in radians."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor


def generators(vectors: Tensor) -> Tensor:
    """(B, 3, 3): the matrices that take p to `vectors` (B, 3) × p."""
    axes = torch.eye(3, dtype=vectors.dtype, device=vectors.device)
    return torch.linalg.cross(vectors[:, None], axes[None]).mT


def rotated(xyz: Tensor, vectors: Tensor) -> Tensor:
    """`xyz` (B, N, 3) turned about the origin by the exponential map of `vectors` (B, 3)."""
    # In float64: a float32 product on CUDA may be rounded to 10 bits, and would then be no rotation.
    return (xyz.double() @ torch.linalg.matrix_exp(generators(vectors.double())).mT).to(xyz.dtype)


def nearest_rotation(before: np.ndarray, after: np.ndarray) -> Rotation:
    """The one that best takes each row of `before` (n, 3) to that of `after`. Of several, the smallest."""
    covariance = after.T @ before
    # Points on a line leave the turn about it open; a faint pull toward the identity settles that.
    left, _, right = np.linalg.svd(covariance + 1e-7 * np.linalg.norm(covariance) * np.eye(3))
    return Rotation.from_matrix(left * (1, 1, np.linalg.det(left @ right)) @ right)
