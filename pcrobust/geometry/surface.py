"""The shape of a cloud's surface around each point."""

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust.clouds import Clouds
from pcrobust.geometry.normals import normal_channels
from pcrobust.ops.kernels import take_rows
from pcrobust.ops.neighbours import offsets_to_nearest

_PLANE_POINTS = 20
_OUTLYING = 1.05  # standard deviations above the mean


def surroundings(clouds: Clouds, k: int) -> tuple[Tensor, Tensor]:
    """The offsets (B, N, k, 3) from each point to its k nearest other points, and those points' rows."""
    offsets, rows = offsets_to_nearest(clouds.filled()[..., :3], clouds.mask, k + 1)
    return offsets[:, :, 1:], rows[:, :, 1:]


@torch.no_grad()
def plane_normals(offsets: Tensor) -> Tensor:
    """(B, N, 3), of either sign: the normal of the plane that fits each group (B, N, k, 3) best."""
    centred = offsets - offsets.mean(2, keepdim=True)
    return torch.linalg.eigh(centred.mT @ centred).eigenvectors[..., 0]


@torch.no_grad()
def surface_normals(clouds: Clouds, estimate: bool = False) -> Tensor:
    """(B, N, 3): the clouds' own normals or, where there are none or with `estimate`, fitted ones.

    Those come from each point's 20 nearest, and point away from the origin.
    """
    xyz = clouds.filled()[..., :3]
    normals = plane_normals(offsets_to_nearest(xyz, clouds.mask, _PLANE_POINTS)[0])
    normals = normals.where((normals * xyz).sum(-1, keepdim=True) >= 0, -normals)
    if clouds.extra is not None and not estimate:
        for points, fitted in zip(clouds.filled(), normals, strict=True):
            if channels := normal_channels(points):
                own = points[:, channels]
                fitted.copy_(own.where(own.norm(dim=1, keepdim=True) > 0, fitted))
    return normals


def curvature(offsets: Tensor, normals: Tensor) -> Tensor:
    """(B, N): the mean absolute cosine between each normal and the `offsets` to its point's neighbours."""
    return (functional.normalize(offsets, dim=-1) * normals[:, :, None]).sum(-1).abs().mean(2)


def curvature_spread(clouds: Clouds, normals: Tensor, k: int) -> Tensor:
    """(B, N): the sample deviation of the `curvature` at each point's k nearest others."""
    offsets, rows = surroundings(clouds, k)
    return take_rows(curvature(offsets, normals)[..., None], rows.flatten(1)).view_as(rows).std(2)


def outlying_gaps(clouds: Clouds, k: int) -> Tensor:
    """(B, N): each point's mean squared distance to its k nearest others, if that is unusually large, or 0.

    Unusually large is over 1.05 sample deviations above the cloud's mean.
    """
    gaps, lengths = surroundings(clouds, k)[0].square().sum(-1).mean(2) * clouds.mask, clouds.lengths[:, None]
    excess = (gaps - gaps.sum(1, keepdim=True) / lengths).detach() * clouds.mask
    deviation = (excess.square().sum(1, keepdim=True) / (lengths - 1)).sqrt()
    return gaps * (excess > _OUTLYING * deviation)
