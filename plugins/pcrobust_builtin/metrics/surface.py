"""How smooth and how even the attacked surface is."""

import math

import numpy as np
import torch

from pcrobust import CloudPair, Clouds, Metric
from pcrobust.attacks import (
    ball_members,
    curvature_spread,
    farthest_points,
    outlying_gaps,
    plane_normals,
    surface_normals,
    surroundings,
    take_rows,
)

PATCH_SHARES = 0.016, 0.024, 0.032, 0.04, 0.048  # of the points


class KnnDistance(Metric):
    """The squared distance from stray points to their 4 nearest, as a mean over all points."""

    name = "knn_distance"
    unit = "radii"
    squared = True
    scale = 1e3

    def measure(self, pair: CloudPair) -> float:
        return float(outlying_gaps(_clouds(pair.attacked), 4).mean())


class CurvatureStd(Metric):
    """The norm over the points of the change in how much curvature varies among their 4 nearest."""

    name = "curvature_std"
    header = "curvature std"

    def measure(self, pair: CloudPair) -> float:
        clean = _clouds(np.hstack([pair.clean, pair.clean_extra]))
        normals, rows = surface_normals(clean), torch.from_numpy(pair.sources)
        after = curvature_spread(_clouds(pair.attacked), normals[:, rows], 4)
        return float((after - curvature_spread(clean, normals, 4)[:, rows]).norm())


class Regularity(Metric):
    """How far the worst point stands out of the plane through its 16 nearest, as their mean offset."""

    name = "regularity"
    unit = "radii"

    def measure(self, pair: CloudPair) -> float:
        offsets = surroundings(_clouds(pair.attacked), 16)[0]
        return float((offsets * plane_normals(offsets)[:, :, None]).sum(-1).abs().mean(2).max())


class Uniformity(Metric):
    """How far the spacing in patches of five sizes is from that of an even cloud. Lower is more even."""

    name = "uniformity"

    def measure(self, pair: CloudPair) -> float:
        cloud, size, errors = _clouds(pair.attacked), len(pair.attacked), []
        seeds = take_rows(cloud.xyz, farthest_points(cloud.xyz, max(1, size // 20)))
        for share in PATCH_SHARES:
            slots = max(1, int(size * share))
            patches = cloud.xyz[0, ball_members(cloud.xyz, cloud.mask, seeds, math.sqrt(share), slots)[0]]
            spacing = surroundings(Clouds.from_tensor(patches), 5)[0].norm(dim=-1).mean(2)
            even = math.sqrt(math.pi * share / slots)
            errors.append((100 * share) ** 2 * float((spacing - even).square().mean()) / even)
        return sum(errors) / len(errors)


def _clouds(points: np.ndarray) -> Clouds:
    return Clouds.from_tensor(torch.from_numpy(points).double()[None])
