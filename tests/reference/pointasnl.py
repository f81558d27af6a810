"""PointASNL in plain PyTorch, with one row per neighbour."""

import torch
from torch import nn

from tests.reference.pointnet2 import rows_of, sample_centres
from tests.reference.spidercnn import head, nearest


class Shared(nn.Module):
    def __init__(self, inputs, outputs, relu=True):
        super().__init__()
        self.layer, self.bn, self.relu = nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), relu

    def forward(self, x):
        x = self.bn(self.layer(x).flatten(0, -2)).view(*x.shape[:-1], -1)
        return x.relu() if self.relu else x


def attend(query, key, value):
    return (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1) @ value


class Abstraction(nn.Module):
    def __init__(self, c, centres, neighbours, widths, adaptive):
        super().__init__()
        self.centres, self.neighbours, self.adaptive = centres, neighbours, adaptive
        if adaptive:
            b = max(32, (c + 3) // 2)
            self.qkv = Shared(c + 6, 3 * b, relu=False)
            self.weigh = nn.Sequential(Shared(b, 32), Shared(32, c + 4, relu=False))
        b = max(32, c // 2)
        self.q, self.kv, self.back = Shared(c + 3, b, False), Shared(c, 2 * b, False), Shared(b, widths[2])
        self.shortcut = Shared(c + 6, widths[2])
        self.mlp = nn.Sequential(Shared(c + 6, widths[0]), Shared(*widths[:2]))
        self.weight_net, self.after = Shared(3, 32), Shared(32 * widths[1], widths[2])
        self.fusion = Shared(widths[2], widths[2])

    def forward(self, xyz, features):
        index = nearest(sample_centres(xyz, self.centres), xyz, self.neighbours)
        places, u = rows_of(xyz, index), rows_of(torch.cat([xyz, features], -1), index)
        centres, own = places[:, :, 0], u[:, :, 0]
        if self.adaptive:
            few, few_u = places[:, :, :12], u[:, :, :12]
            projected = self.qkv(torch.cat([few - centres[:, :, None], few_u], -1))
            weights = self.weigh(attend(*projected.chunk(3, -1))).softmax(2)
            centres, own = (weights[..., :1] * few).sum(2), (weights[..., 1:] * few_u).sum(2)
        offsets = places - centres[:, :, None]
        v = torch.cat([offsets, u], -1)
        far = self.back(attend(self.q(own), *self.kv(features).chunk(2, -1)))
        local = self.after(torch.einsum("bskw,bskm->bswm", self.weight_net(offsets), self.mlp(v)).flatten(2))
        return centres, self.fusion(far + self.shortcut(v.max(2).values) + local)


class PlainPointASNL(nn.Module):
    def __init__(self, classes=40, adaptive=False):
        super().__init__()
        self.one = Abstraction(3, 512, 32, (64, 64, 128), adaptive)
        self.two = Abstraction(128, 128, 64, (128, 128, 256), adaptive)
        self.top_one = nn.Sequential(Shared(131, 128), Shared(128, 256), Shared(256, 512))
        self.top_two = nn.Sequential(Shared(259, 256), Shared(256, 512), Shared(512, 1024))
        self.classify = head(1536, 512, 256, classes)

    def forward(self, points):
        one = self.one(points, points)
        tops = self.top_two(torch.cat(self.two(*one), -1)), self.top_one(torch.cat(one, -1))
        return self.classify(torch.cat([top.max(1).values for top in tops], 1))
