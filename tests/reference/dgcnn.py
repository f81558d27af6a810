"""DGCNN in plain PyTorch, with the tensor names of its authors' checkpoints."""

import torch
from torch import nn


def edge_features(x, k):
    """(B, C, N) to (B, 2C, N, k)."""
    points = x.mT
    closeness = points @ x - points.detach().square().sum(-1)[:, None] / 2
    neighbours = points[torch.arange(len(x))[:, None, None], closeness.topk(min(k, x.shape[2])).indices]
    own = points[:, :, None].expand_as(neighbours)
    return torch.cat([neighbours - own, own], -1).permute(0, 3, 1, 2)


class PlainDGCNN(nn.Module):
    def __init__(self, classes=40, k=20):
        super().__init__()
        self.k = k
        for number, widths in enumerate([(6, 64), (128, 64), (128, 128), (256, 256), (512, 1024)], 1):
            conv, norm = (nn.Conv2d, nn.BatchNorm2d) if number < 5 else (nn.Conv1d, nn.BatchNorm1d)
            block = nn.Sequential(conv(*widths, 1, bias=False), norm(widths[1]), nn.LeakyReLU(0.2, True))
            self.add_module(f"conv{number}", block)
            self.add_module(f"bn{number}", block[1])
        self.linear1, self.bn6 = nn.Linear(2048, 512, bias=False), nn.BatchNorm1d(512)
        self.linear2, self.bn7 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.linear3 = nn.Linear(256, classes)

    def forward(self, points):
        levels = [points.mT]
        for block in self.conv1, self.conv2, self.conv3, self.conv4:
            levels.append(block(edge_features(levels[-1], self.k)).max(-1).values)
        x = self.conv5(torch.cat(levels[1:], 1))
        x = torch.cat([x.max(2).values, x.mean(2)], 1)
        for linear, norm in (self.linear1, self.bn6), (self.linear2, self.bn7):
            x = nn.functional.leaky_relu(norm(linear(x)), 0.2)
        return self.linear3(x)
