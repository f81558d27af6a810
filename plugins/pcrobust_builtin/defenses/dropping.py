"""What the defenses that drop a set number of points share."""

from torch import Tensor, inf

from pcrobust import Clouds


def drop_highest(clouds: Clouds, scores: Tensor, count: int) -> Clouds:
    """Without the `count` points of the highest `scores` (B, N), but never without more than half."""
    ranks = scores.masked_fill(~clouds.mask, -inf).argsort(dim=1, descending=True, stable=True).argsort(1)
    return clouds.keep(ranks >= (clouds.lengths[:, None] // 2).clamp(max=count))
