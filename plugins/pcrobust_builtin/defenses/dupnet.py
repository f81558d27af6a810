"""DUP-Net (Zhou et al., ICCV 2019): outlier removal, then upsampling."""

from pathlib import Path

import torch
from torch import nn

from pcrobust import Classifier, Clouds
from pcrobust.attacks import farthest_points, take_rows
from pcrobust_builtin.defenses.punet import POINTS, RATIO, SHIPPED_WEIGHTS, load_punet
from pcrobust_builtin.defenses.sor import OutlierRemoval


class Upsampler(nn.Module):
    """A module, so that its tensors follow the model's device and enter the keys of stored results."""

    def __init__(self, removal: OutlierRemoval, weights: Path) -> None:
        super().__init__()
        self.removal, self.network = removal, load_punet(weights)

    def forward(self, clouds: Clouds) -> Clouds:
        points = _resized(self.removal.inliers(clouds))
        xyz = points[..., :3]
        centre = xyz.mean(1, keepdim=True)
        radius = (xyz - centre).norm(dim=-1, keepdim=True).amax(1, keepdim=True).clamp(min=1e-20)
        dense = centre + radius * self.network((xyz - centre) / radius)
        return Clouds.from_tensor(torch.cat([dense, points[..., 3:].repeat(1, RATIO, 1)], -1), clouds.ids)


class DUPNet(OutlierRemoval):
    """Removes outliers, then lets PU-Net make 4,096 points from the rest."""

    name = "dupnet"

    weights: Path | None = None
    """PU-Net's: the public pu-in_1024-up_4.pth, or a safetensors file. Default: the shipped ones."""

    def defend(self, model: Classifier) -> Classifier:
        defended = super().defend(model)
        defended.cpu_batch_points = max(1, model.cpu_batch_points // RATIO)
        return defended

    def cleaner(self) -> Upsampler:
        return Upsampler(self, self.weights or SHIPPED_WEIGHTS)


def _resized(clouds: Clouds) -> torch.Tensor:
    """(B, POINTS, 3 + C): a small cloud repeats its points, and a large one keeps an even spread."""
    points, sizes = clouds.filled(), clouds.lengths[:, None]
    rows = torch.arange(POINTS, device=sizes.device) % sizes
    if points.shape[1] > POINTS:
        rows = rows.where(sizes <= POINTS, farthest_points(points[..., :3], POINTS))
    return take_rows(points, rows)
