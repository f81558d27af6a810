"""Normals among a cloud's extra channels: the first three in a row that hold unit vectors."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def are_unit_vectors(vectors: Any) -> bool:
    """For an array or a tensor (..., 3). Scanners give zeros or NaN where they found no normal."""
    squares = (vectors * vectors).sum(-1)
    known = squares[squares > 0]
    return vectors.shape[-1] == 3 and len(known) > 0 and bool((abs(known - 1) < 0.04).all())


def normal_channels(points: Any) -> slice | None:
    """Where an array or a tensor (..., 3 + C) holds normals, if it does."""
    triples = (slice(first, first + 3) for first in range(3, points.shape[-1] - 2))
    return next((channels for channels in triples if are_unit_vectors(points[..., channels])), None)


def with_normals_mapped(points: Tensor, matrices: Tensor) -> Tensor:
    """`points` (B, N, 3 + C) with their normals as they are after the linear maps `matrices` (B, 3, 3)."""
    if not (channels := normal_channels(points.detach())):
        return points
    normals = functional.normalize(points[..., channels].double() @ matrices.double().inverse(), dim=-1)
    return torch.cat(
        [points[..., : channels.start], normals.to(points.dtype), points[..., channels.stop :]], -1
    )
