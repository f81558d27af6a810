"""What the defenses that drop a set number of points share."""

from torch import Tensor

from pcrobust import Clouds
from pcrobust.attacks import ranks


def drop_highest(clouds: Clouds, scores: Tensor, count: int) -> Clouds:
    """Without the `count` points of the highest `scores` (B, N), but never without more than half."""
    return clouds.keep(ranks(scores, clouds.mask) >= (clouds.lengths[:, None] // 2).clamp(max=count))
