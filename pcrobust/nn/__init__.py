"""Kernels for fast networks, beside `layers` and `local_layers`. docs/kit.md lists them."""

from pcrobust.ops.kernels import (
    equal_rows,
    full_precision,
    gathered_sum,
    pointwise,
    share_gradient_among_copies,
    take_rows,
    transposed_product,
)
from pcrobust.ops.neighbours import ball_members, farthest_points, k_nearest, offsets_to_nearest
from pcrobust.ops.pooling import linear_max, max_and_mean, max_over_points, scores_at_once, two_largest
from pcrobust.ops.resampling import Resampler

__all__ = [
    "equal_rows",
    "Resampler",
    "pointwise",
    "take_rows",
    "gathered_sum",
    "full_precision",
    "transposed_product",
    "share_gradient_among_copies",
    "linear_max",
    "max_and_mean",
    "max_over_points",
    "scores_at_once",
    "two_largest",
    "k_nearest",
    "offsets_to_nearest",
    "ball_members",
    "farthest_points",
]
