"""PointNet++ in plain PyTorch, with the tensor names and channel orders of yanx27's checkpoints."""

import torch
from torch import nn


def rows_of(values, index):
    return values[torch.arange(len(values)).view(-1, *[1] * (index.ndim - 1)), index]


def sample_centres(xyz, count):
    chosen, gaps = [torch.zeros(len(xyz), dtype=torch.long)], torch.full_like(xyz[..., 0], torch.inf)
    while len(chosen) < count:
        gaps = gaps.minimum((xyz - rows_of(xyz, chosen[-1])[:, None]).detach().square().sum(-1))
        chosen.append(gaps.argmax(1))
    return rows_of(xyz, torch.stack(chosen, 1))


def group(xyz, features, centres, radius, members):
    size = xyz.shape[1]
    index = torch.arange(size).where(torch.cdist(centres, xyz) <= radius, size)
    index = index.topk(min(members, size), largest=False).values
    index = index.where(index < size, index[..., :1])
    return rows_of(xyz, index) - centres[:, :, None], rows_of(features, index)


def stack(inputs, widths):
    convs = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip([inputs, *widths], widths, strict=False))
    return convs, nn.ModuleList(map(nn.BatchNorm2d, widths))


def pooled(convs, norms, groups):
    x = groups.permute(0, 3, 1, 2)
    for conv, norm in zip(convs, norms, strict=True):
        x = norm(conv(x)).relu_()
    return x.max(-1).values.mT


class SingleScale(nn.Module):
    def __init__(self, inputs, centres, ball, widths):
        super().__init__()
        self.centres, self.ball = centres, ball
        self.mlp_convs, self.mlp_bns = stack(inputs, widths)

    def forward(self, xyz, features):
        if self.ball is None:
            return None, pooled(self.mlp_convs, self.mlp_bns, torch.cat([xyz, features], -1)[:, None])
        centres = sample_centres(xyz, self.centres)
        groups = torch.cat(group(xyz, features, centres, *self.ball), -1)
        return centres, pooled(self.mlp_convs, self.mlp_bns, groups)


class MultiScale(nn.Module):
    def __init__(self, inputs, centres, balls, widths):
        super().__init__()
        self.centres, self.balls = centres, balls
        self.conv_blocks, self.bn_blocks = map(
            nn.ModuleList, zip(*(stack(inputs, w) for w in widths), strict=True)
        )

    def forward(self, xyz, features):
        centres = sample_centres(xyz, self.centres)
        scales = [
            pooled(convs, norms, torch.cat(group(xyz, features, centres, *ball)[::-1], -1))
            for ball, convs, norms in zip(self.balls, self.conv_blocks, self.bn_blocks, strict=True)
        ]
        return centres, torch.cat(scales, -1)


class PlainPointNet2(nn.Module):
    def __init__(self, classes=40, multi_scale=False, channels=3):
        super().__init__()
        if multi_scale:
            balls = [(0.1, 16), (0.2, 32), (0.4, 128)]
            self.sa1 = MultiScale(channels, 512, balls, [(32, 32, 64), (64, 64, 128), (64, 96, 128)])
            balls = [(0.2, 32), (0.4, 64), (0.8, 128)]
            self.sa2 = MultiScale(323, 128, balls, [(64, 64, 128), (128, 128, 256), (128, 128, 256)])
        else:
            self.sa1 = SingleScale(channels, 512, (0.2, 32), (64, 64, 128))
            self.sa2 = SingleScale(131, 128, (0.4, 64), (128, 128, 256))
        self.sa3 = SingleScale(643 if multi_scale else 259, None, None, (256, 512, 1024))
        self.fc1, self.bn1 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn2 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, classes)

    def forward(self, points):
        _, x = self.sa3(*self.sa2(*self.sa1(points[..., :3], points[..., 3:])))
        return self.fc3(self.bn2(self.fc2(self.bn1(self.fc1(x[:, 0])).relu())).relu())
