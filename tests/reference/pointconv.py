"""PointConv in plain PyTorch, with the tensor names of its authors' checkpoints."""

import torch
from torch import nn

from tests.reference.parts import closest
from tests.reference.pointnet2 import rows_of, sample_centres, stack


class Layers(nn.Module):
    def __init__(self, inputs, widths):
        super().__init__()
        self.mlp_convs, self.mlp_bns = stack(inputs, widths)

    def on(self, groups):
        """(B, S, K, C) to (B, S, K, D)."""
        x = groups.permute(0, 3, 1, 2)
        for conv, norm in zip(self.mlp_convs, self.mlp_bns, strict=True):
            x = norm(conv(x)).relu_()
        return x.permute(0, 2, 3, 1)


class Level(Layers):
    def __init__(self, inputs, widths, bandwidth, if_defense):
        super().__init__(inputs, widths)
        self.bandwidth, self.if_defense = bandwidth, if_defense
        self.weightnet, self.densitynet = Layers(3, [8, 8, 16]), Layers(1, [8 if if_defense else 16, 8, 1])
        self.linear, self.bn_linear = nn.Linear(16 * widths[-1], widths[-1]), nn.BatchNorm1d(widths[-1])

    def forward(self, xyz, x, centres, k):
        lengths_sq = xyz.square().sum(-1, keepdim=True)
        kernel = ((xyz @ xyz.mT - (lengths_sq + lengths_sq.mT) / 2) / self.bandwidth**2).exp()
        members = closest(xyz, centres, k)
        density = rows_of(kernel.mean(2, keepdim=True) / (2.5 * self.bandwidth), members)
        if not self.if_defense:
            density = (1 / density) / (1 / density).amax(2, keepdim=True)
        offsets = rows_of(xyz, members) - centres[:, :, None]
        features = self.on(torch.cat([offsets, rows_of(x, members)], -1)) * self.densitynet.on(density)
        sums = features.mT @ self.weightnet.on(offsets)
        return self.bn_linear(self.linear(sums.flatten(2)).mT).relu_().mT


class PlainPointConv(nn.Module):
    def __init__(self, classes=40, channels=3, if_defense=False):
        super().__init__()
        self.sa1 = Level(channels, [64, 64, 128], 0.1, if_defense)
        self.sa2 = Level(131, [128, 128, 256], 0.2, if_defense)
        self.sa3 = Level(259, [256, 512, 1024], 0.4, if_defense)
        self.fc1, self.bn1 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn2 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, classes)

    def forward(self, points):
        xyz, x = points[..., :3], points[..., 3:]
        for level, count, k in (self.sa1, 512, 32), (self.sa2, 128, 64):
            centres = sample_centres(xyz, count)
            xyz, x = centres, level(xyz, x, centres, k)
        x = self.sa3(xyz, x, xyz.mean(1, keepdim=True), 128)[:, 0]
        return self.fc3(self.bn2(self.fc2(self.bn1(self.fc1(x)).relu_())).relu_())
