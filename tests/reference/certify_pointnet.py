"""The network that fits 3DCertify's checkpoint 64p_natural.pth, written from its tensors' shapes."""

from itertools import pairwise

from torch import nn


def point_layers(*widths):
    layers = ((nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(widths))
    return nn.Sequential(*(part for layer in layers for part in layer))


class PointNet(nn.Module):
    """Takes (batch, 3, points)."""

    def __init__(self):
        super().__init__()
        self.mlp1, self.mlp2 = point_layers(3, 64, 64), point_layers(64, 64, 128, 1024)
        self.mlp3 = nn.Sequential(
            *(nn.Linear(1024, 512), nn.BatchNorm1d(512), nn.ReLU()),
            *(nn.Linear(512, 256), nn.Dropout(0.3), nn.BatchNorm1d(256), nn.ReLU()),
            nn.Linear(256, 40),
        )

    def forward(self, points):
        return self.mlp3(self.mlp2(self.mlp1(points)).amax(2))
