"""PointASNL (Yan et al., CVPR 2020), with the coordinates as its input features."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from pcrobust import Classifier, Clouds, InputError, Network
from pcrobust.models import load_tensors
from pcrobust.nn import farthest_points, k_nearest, take_rows, transposed_product
from pcrobust.nn.layers import Dense, Pointwise, PooledLinear
from pcrobust.nn.local_layers import Grouped, flat_rows, in_pairs, neighbour_max
from pcrobust_builtin.models.checkpoints import matrix_shape
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.recipes import PUBLISHED, SHORT

SAMPLING_NEIGHBOURS = 12
KERNEL_WIDTH = 32


class AdaptiveSampling(nn.Module):
    """Replaces each sampled point by a learned average of its neighbours."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        width = max(32, channels // 2)
        self.project = Grouped(3 + channels, 3 * width, slope=1)
        self.shares = nn.Sequential(Pointwise(width, 32), Pointwise(32, 1 + channels, slope=1))

    def forward(self, points: Tensor, sampled: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """The new centres (B, S, 3), and their features (B, S, 3 + C)."""
        query, key, value = self.project(_xyz_twice(points), sampled[..., :3], members).chunk(3, -1)
        shares = self.shares(scaled_dot_product_attention(query, key, value)).softmax(1)
        group = take_rows(points, members.flatten(1)).view(*shares.shape[:2], -1)
        centres, features = (shares[..., :1] * group[..., :3]).sum(1), (shares[..., 1:] * group).sum(1)
        return centres.view(*sampled.shape[:2], 3), features.view_as(sampled)


class NonLocal(nn.Module):
    """Each centre attends to every point."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        width = max(32, inputs // 2)
        self.query = Pointwise(3 + inputs, width, slope=1)
        self.key_and_value = Pointwise(inputs, 2 * width, slope=1)
        self.out = Pointwise(width, outputs)

    def forward(self, centres: Tensor, features: Tensor, mask: Tensor) -> Tensor:
        key, value = self.key_and_value(features)[:, None].chunk(2, -1)
        attended = scaled_dot_product_attention(self.query(centres)[:, None], key, value, mask[:, None, None])
        return self.out(attended.squeeze(1))


class Level(nn.Module):
    """Samples centres, and sums a non-local, a skip and a local branch at each."""

    def __init__(self, inputs: int, centres: int, neighbours: int, width: int, adaptive: bool) -> None:
        super().__init__()
        self.centres, self.neighbours = centres, neighbours
        self.sampling = AdaptiveSampling(3 + inputs) if adaptive else None
        self.non_local = NonLocal(inputs, 2 * width)
        self.skip = Pointwise(6 + inputs, 2 * width)
        self.first, self.second = Grouped(6 + inputs, width), Pointwise(width, width)
        self.kernel = Grouped(3, KERNEL_WIDTH)
        self.local = Pointwise(width * KERNEL_WIDTH, 2 * width)
        self.fuse = Pointwise(2 * width, 2 * width)

    def forward(self, points: Tensor, mask: Tensor, density: float) -> Tensor:
        """(B, N, 3 + C) to (B, S, 3 + D): coordinates, then features."""
        xyz = points[..., :3]
        sampled = take_rows(points, farthest_points(xyz, math.ceil(self.centres * density)))
        centres = sampled[..., :3]
        members = k_nearest(xyz, mask, math.ceil(self.neighbours * density), centres)
        if self.sampling:
            nearest = k_nearest(xyz, mask, math.ceil(SAMPLING_NEIGHBOURS * density), centres)
            centres, sampled = self.sampling(points, sampled, nearest)

        largest = neighbour_max(points.flatten(0, 1), flat_rows(members, xyz.shape[1])).view_as(sampled)
        skip = self.skip(torch.cat([largest[..., :3] - centres, largest], -1))
        summed = in_pairs(self._weighted_sums, points, centres, members, training=self.training)
        # A thinned cloud has fewer neighbours to sum over.
        local = self.local((summed / density if density < 1 else summed).view(*centres.shape[:2], -1))
        fused = self.fuse(self.non_local(sampled, points[..., 3:], mask) + skip + local)
        return torch.cat([centres, fused], -1)

    def _weighted_sums(self, points: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        features = self.second(self.first(_xyz_twice(points), centres, members))
        return transposed_product(self.kernel(points[..., :3], centres, members), features)


class PointASNLClassifier(Classifier):
    random = False
    cpu_batch_points = 6144

    def __init__(self, classes: int, adaptive: bool = False) -> None:
        super().__init__()
        self.levels = nn.ModuleList([Level(3, 512, 32, 64, adaptive), Level(128, 128, 64, 128, adaptive)])
        self.summaries = nn.ModuleList(
            nn.Sequential(Pointwise(3 + n, n), Pointwise(n, 2 * n), PooledLinear(2 * n, 4 * n), nn.ReLU())
            for n in (128, 256)
        )
        self.head = nn.Sequential(
            Dense(1536, 512), nn.Dropout(0.6), Dense(512, 256), nn.Dropout(0.6), nn.Linear(256, classes)
        )

    def logits(self, clouds: Clouds) -> Tensor:
        points, mask = _xyz_twice(network_input(clouds, 3, self)), clouds.mask
        summaries = []
        for level, summarise in zip(self.levels, self.summaries, strict=True):
            points = level(points, mask, self.density)
            mask = mask.new_ones(points.shape[:2])
            summaries.append(summarise(points))
        return self.head(torch.cat(summaries[::-1], 1))


class PointASNL(Network):
    """Local and non-local cells at sampled centres."""

    name = "pointasnl"
    shipped_weights = Path(__file__).parent / "weights" / "pointasnl.safetensors"
    short_recipe = SHORT.changed(epochs=18, half_from=0.9, full_from=0.98)
    published_recipe = PUBLISHED.changed(
        epochs=251,
        batch_size=16,
        step_factor=0.1,
        step_epochs=51,
        weight_decay=1e-4,
        rotate=False,
        scale=1.25,
        shift=0.1,
        point_dropout=0.875,
    )

    adaptive_sampling: bool | None = None
    """Whether centres move to learned averages. Default: as in the weights, and no when training."""

    def build(self, classes: int) -> Classifier:
        return PointASNLClassifier(classes, bool(self.adaptive_sampling))

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        classes = matrix_shape(tensors, "head.4.weight")[0]
        matrix_shape(tensors, "levels.0.fuse.linear.weight")
        adaptive = "levels.0.sampling.project.linear.weight" in tensors
        if self.adaptive_sampling not in (None, adaptive):
            raise InputError(f"they were trained {'with' if adaptive else 'without'} adaptive sampling")
        return load_tensors(PointASNLClassifier(classes, adaptive), tensors)


def _xyz_twice(points: Tensor) -> Tensor:
    """A grouped layer makes the first copy relative to its centre; the second stays absolute."""
    return torch.cat([points[..., :3], points], -1)
