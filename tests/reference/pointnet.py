"""PointNet in plain PyTorch: the answer key for the fast one, and the speed baseline.

Its tensors have the names that yanx27's and fxia22's checkpoints use.
"""

import torch
from torch import nn


class Transform(nn.Module):
    def __init__(self, inputs, size):
        super().__init__()
        self.size = size
        for number, widths in enumerate([(inputs, 64), (64, 128), (128, 1024)], 1):
            self.add_module(f"conv{number}", nn.Conv1d(*widths, 1))
        for number, widths in enumerate([(1024, 512), (512, 256), (256, size * size)], 1):
            self.add_module(f"fc{number}", nn.Linear(*widths))
        for number, width in enumerate([64, 128, 1024, 512, 256], 1):
            self.add_module(f"bn{number}", nn.BatchNorm1d(width))

    def forward(self, x):
        for conv, norm in (self.conv1, self.bn1), (self.conv2, self.bn2), (self.conv3, self.bn3):
            x = norm(conv(x)).relu_()
        x = x.max(2).values
        for linear, norm in (self.fc1, self.bn4), (self.fc2, self.bn5):
            x = norm(linear(x)).relu_()
        return self.fc3(x).unflatten(1, (self.size, self.size)) + torch.eye(self.size).to(x)


class Features(nn.Module):
    def __init__(self, channels, feature_transform):
        super().__init__()
        self.stn = Transform(channels, 3)
        self.conv1, self.bn1 = nn.Conv1d(channels, 64, 1), nn.BatchNorm1d(64)
        self.fstn = Transform(64, 64) if feature_transform else None
        self.conv2, self.bn2 = nn.Conv1d(64, 128, 1), nn.BatchNorm1d(128)
        self.conv3, self.bn3 = nn.Conv1d(128, 1024, 1), nn.BatchNorm1d(1024)

    def per_point(self, x):
        x = torch.cat([self.stn(x).mT @ x[:, :3], x[:, 3:]], 1)
        x = self.bn1(self.conv1(x)).relu_()
        if self.fstn is not None:
            x = self.fstn(x).mT @ x
        return self.bn3(self.conv3(self.bn2(self.conv2(x)).relu_()))

    def forward(self, x):
        return self.per_point(x).max(2).values


class PlainPointNet(nn.Module):
    """(B, N, channels) to logits."""

    def __init__(self, classes=40, feature_transform=True, channels=3):
        super().__init__()
        self.feat = Features(channels, feature_transform)
        self.fc1, self.bn1 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn2 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, classes)

    def forward(self, points):
        x = self.bn1(self.fc1(self.feat(points.mT))).relu()
        return self.fc3(self.bn2(self.fc2(x)).relu())
