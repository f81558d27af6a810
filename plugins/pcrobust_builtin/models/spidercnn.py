"""SpiderCNN (Xu et al., ECCV 2018), as its authors' model for coordinates without normals."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, Network
from pcrobust.nn import offsets_to_nearest, pointwise, two_largest
from pcrobust.nn.layers import Dense
from pcrobust.nn.local_layers import flat_rows
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.recipes import POINTNET_PUBLISHED, SHORT

NEIGHBOURS = 20
POLYNOMIALS = 5
NORM_GROUPS = 16
# Offsets are measured in this unit. The polynomials are the same family, but their cubic terms can learn.
OFFSET_UNIT = 0.2


def monomials(offsets: Tensor) -> Tensor:
    """The 19 products of one, two or three of the coordinates on the last axis."""
    x, y, z = offsets.unbind(-1)
    squares = [x * x, x * y, x * z, y * y, y * z, z * z]
    cubes = [*(x * term for term in squares), *(y * term for term in squares[3:]), z * squares[5]]
    return torch.stack([x, y, z, *squares, *cubes], -1)


class SpiderConv(nn.Module):
    """Weighs each neighbour's features by polynomials of its offset, with separate weights for each rank."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.polynomials = nn.Linear(19, POLYNOMIALS)
        self.linear = nn.Linear(NEIGHBOURS * POLYNOMIALS * inputs, outputs)
        self.norm = nn.GroupNorm(NORM_GROUPS, outputs, eps=1e-6)

    def forward(self, x: Tensor, rows: Tensor, terms: Tensor, mask: Tensor) -> Tensor:
        """`x` (B, N, C), the neighbours' flat `rows` (K, B * N) and their offsets' `terms` (K, B * N, 19)."""
        weights = self.linear.weight.unflatten(1, (len(rows), -1))
        if len(rows) < NEIGHBOURS:  # in a thinned cloud, one neighbour stands for several ranks
            weights = weights.unflatten(2, (NEIGHBOURS // len(rows), -1)).sum(2)
        filters = pointwise(terms, self.polynomials.weight, self.polynomials.bias)
        features, total = x.flatten(0, 1).to(filters.dtype), self.linear.bias.to(filters.dtype)
        # One rank at a time keeps the products in the cache.
        for neighbour, values, weight in zip(rows, filters, weights.unbind(1), strict=True):
            products = values[:, :, None] * features.index_select(0, neighbour)[:, None]
            total = total + pointwise(products.view(*mask.shape, -1), weight)
        return self._normalised(total, mask).relu_()

    def _normalised(self, x: Tensor, mask: Tensor) -> Tensor:
        """Group norm over the real points."""
        exact = x.to(self.norm.weight.dtype)
        shares = (mask.to(exact.dtype) / mask.sum(1, keepdim=True))[..., None]
        weighted = exact * shares
        moments = torch.stack([weighted.sum(1), (weighted * exact).sum(1)])
        by_group = moments.unflatten(2, (NORM_GROUPS, -1))
        mean, square = by_group.mean(3, keepdim=True).expand_as(by_group).flatten(2)
        scale = self.norm.weight * ((square - mean.square()).clamp(min=0) + self.norm.eps).rsqrt()
        return torch.addcmul((self.norm.bias - mean * scale)[:, None], exact, scale[:, None]).to(x.dtype)


class SpiderCNNClassifier(Classifier):
    random = False
    cpu_batch_points = 1024

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(SpiderConv(*widths) for widths in pairwise([3, 32, 64, 128, 256]))
        self.head = nn.Sequential(
            Dense(960, 1024), nn.Dropout(0.7), Dense(1024, 512), nn.Dropout(0.7), nn.Linear(512, classes)
        )

    def logits(self, clouds: Clouds) -> Tensor:
        x, mask = network_input(clouds, 3, self), clouds.mask
        k = min(k for k in (5, 10, NEIGHBOURS) if k >= NEIGHBOURS * self.density)
        offsets, rows = offsets_to_nearest(x, mask, k)
        terms = monomials(offsets.flatten(0, 1).transpose(0, 1) / OFFSET_UNIT)
        rows = flat_rows(rows, x.shape[1]).T.contiguous()
        pooled = []
        for layer in self.layers:
            x = layer(x, rows, terms, mask)
            pooled.append(two_largest(x, mask))
        return self.head(torch.cat(pooled, 1).flatten(1))


class SpiderCNN(Network):
    """Convolutions whose filters are cubic polynomials of the offset to each neighbour."""

    name = "spidercnn"
    shipped_weights = Path(__file__).parent / "weights" / "spidercnn.safetensors"
    short_recipe = SHORT.changed(epochs=12, half_from=0.92, full_from=0.985)
    published_recipe = POINTNET_PUBLISHED

    def build(self, classes: int) -> Classifier:
        return SpiderCNNClassifier(classes)
