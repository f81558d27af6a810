"""From our clouds, which are y up, to those that a module expects. It is part of the model under attack."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pcrobust.clouds import Clouds, best_first
from pcrobust.geometry.frame import y_up
from pcrobust.geometry.rotations import turned
from pcrobust.models.wrapping import Wrapping
from pcrobust.ops.kernels import take_rows
from pcrobust.ops.neighbours import farthest_points


def framed(clouds: Clouds, wrapping: Wrapping) -> Clouds:
    if wrapping.points:
        points = clouds.filled()
        clouds = Clouds.from_tensor(take_rows(points, _kept_rows(clouds, points, wrapping)), clouds.ids)
    if wrapping.up != "y" or wrapping.heading:
        points = turned(clouds.filled(), _rotation(wrapping).to(clouds.xyz.device)[None])
        extra = None if clouds.extra is None else points[..., 3:]
        clouds = replace(clouds, xyz=points[..., :3], extra=extra)
    return clouds if wrapping.scale == 1 else clouds.with_xyz(wrapping.scale * clouds.xyz)


def _kept_rows(clouds: Clouds, filled: Tensor, wrapping: Wrapping) -> Tensor:
    count, mask = wrapping.points or 0, clouds.mask
    if wrapping.sampling == "farthest":
        order = farthest_points(filled[..., :3], min(count, mask.shape[1]))
    else:
        order = best_first(torch.rand(mask.shape, device=mask.device), mask)
    return order.gather(1, torch.arange(count, device=mask.device) % clouds.lengths[:, None])


def _rotation(wrapping: Wrapping) -> Tensor:
    """Rounded, so that a quarter turn is exact."""
    cos, sin = (round(part(math.radians(wrapping.heading)), 15) for part in (math.cos, math.sin))
    about_y = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    return torch.from_numpy(y_up(np.eye(3), wrapping.up) @ about_y)
