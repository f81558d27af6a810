"""PU-Net in plain PyTorch, which can save itself with the tensor names of the public checkpoint."""

from itertools import pairwise

import torch
from torch import nn

from tests.reference.pointnet2 import group, rows_of, sample_centres


def mlp(*widths):
    return nn.Sequential(*(nn.Sequential(nn.Linear(*pair), nn.ReLU()) for pair in pairwise(widths)))


class PlainPUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(
            mlp(c, n, n, 2 * n) for c, n in [(3, 32), (67, 64), (131, 128), (259, 256)]
        )
        self.back = nn.ModuleList(mlp(c, 64) for c in (128, 256, 512))
        self.expand = nn.ModuleList(mlp(259, 256, 128) for _ in range(4))
        self.last = mlp(128, 64, 3)
        del self.last[1][1]

    def forward(self, points):
        xyz, features, joined = points, points[..., :0], [points]
        for depth, radius in enumerate([0.05, 0.1, 0.2, 0.3]):
            centres = sample_centres(xyz, xyz.shape[1] // 2) if depth else xyz
            features = self.levels[depth](torch.cat(group(xyz, features, centres, radius, 32), -1)).amax(2)
            xyz = centres
            squares, rows = (points[:, :, None] - xyz[:, None]).square().sum(-1).topk(3, largest=False)
            weights = nn.functional.normalize(1 / (squares + 1e-8), p=1, dim=-1)[..., None]
            joined.append(
                self.back[depth - 1]((rows_of(features, rows) * weights).sum(2)) if depth else features
            )
        return self.last(torch.cat([branch(torch.cat(joined, -1)) for branch in self.expand], 1))

    def checkpoint(self):
        names = {
            "levels": "SA_modules.{}.mlps.0.layer{}",
            "back": "FP_Modules.{}.mlp.layer{}",
            "expand": "FC_Modules.{}.layer{}",
            "last": "pcd_layer.{}.layer{}",
        }
        tensors = {}
        for key, value in self.state_dict().items():
            part, first, second, *_, field = key.split(".")
            name = f"{names[part].format(first, second)}.conv.{field}"
            tensors[name] = value[..., None, None] if value.ndim == 2 else value
        return tensors
