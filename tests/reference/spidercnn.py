"""SpiderCNN in plain PyTorch: every neighbour's features times every polynomial, then one convolution."""

from itertools import combinations_with_replacement, pairwise

import torch
from torch import nn

from tests.reference.pointnet2 import rows_of


def nearest(centres, xyz, k):
    distances = (centres[:, :, None] - xyz[:, None]).detach().square().sum(-1)
    return distances.topk(k, largest=False).indices


def head(*widths):
    hidden = [(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(widths[:-1])]
    return nn.Sequential(*(layer for block in hidden for layer in block), nn.Linear(*widths[-2:]))


class Spider(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.taylor, self.mix = nn.Linear(19, 5), nn.Linear(20 * 5 * inputs, outputs)
        self.norm = nn.GroupNorm(16, outputs, eps=1e-6)

    def forward(self, grouped, offsets):
        axes = [list(c) for degree in (1, 2, 3) for c in combinations_with_replacement(range(3), degree)]
        filters = self.taylor(torch.stack([offsets[..., chosen].prod(-1) for chosen in axes], -1))
        products = torch.einsum("bnkt,bnkc->bnktc", filters, grouped)
        return self.norm(self.mix(products.flatten(2)).mT).mT.relu()


class PlainSpiderCNN(nn.Module):
    def __init__(self, classes=40):
        super().__init__()
        self.spiders = nn.ModuleList(Spider(*widths) for widths in pairwise([3, 32, 64, 128, 256]))
        self.classify = head(960, 1024, 512, classes)

    def forward(self, points):
        index = nearest(points, points, 20)
        offsets = (rows_of(points, index) - points[:, :, None]) / 0.2
        levels = [points]
        for spider in self.spiders:
            levels.append(spider(rows_of(levels[-1], index), offsets))
        return self.classify(torch.cat(levels[1:], -1).mT.topk(2).values.flatten(1))
