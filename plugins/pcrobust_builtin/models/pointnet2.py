"""PointNet++ (Qi et al., NeurIPS 2017), with single-scale or multi-scale grouping."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, InputError, Network
from pcrobust.models import Prepared, load_tensors
from pcrobust.nn import ball_members, farthest_points, take_rows
from pcrobust.nn.layers import Dense, Pointwise, PooledLinear
from pcrobust.nn.local_layers import Grouped, in_pairs
from pcrobust_builtin.models.checkpoints import matrix_shape, module_names, renamed
from pcrobust_builtin.models.edits import has_edits
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.pointnet2_edits import Ball, PointNet2Edits, Shape
from pcrobust_builtin.models.recipes import PUBLISHED, SHORT


class Scale(NamedTuple):
    radius: float
    members: int
    widths: tuple[int, int, int]


CENTRES = (512, 128)
SINGLE_SCALE = ([Scale(0.2, 32, (64, 64, 128))], [Scale(0.4, 64, (128, 128, 256))])
MULTI_SCALE = (
    [Scale(0.1, 16, (32, 32, 64)), Scale(0.2, 32, (64, 64, 128)), Scale(0.4, 128, (64, 96, 128))],
    [Scale(0.2, 32, (64, 64, 128)), Scale(0.4, 64, (128, 128, 256)), Scale(0.8, 128, (128, 128, 256))],
)


class BallFeatures(nn.Module):
    """Three shared layers and a maximum over the ball around each centre."""

    def __init__(self, inputs: int, scale: Scale) -> None:
        super().__init__()
        self.scale = scale
        self.first = Grouped(inputs, scale.widths[0])
        self.second = Pointwise(*scale.widths[:2])
        self.pool = PooledLinear(*scale.widths[1:])

    def forward(self, points: Tensor, mask: Tensor, centres: Tensor, density: float) -> Tensor:
        count = math.ceil(self.scale.members * density)
        members = ball_members(points[..., :3], mask, centres, self.scale.radius, count)
        pooled = in_pairs(self._pooled, points, centres, members, training=self.training)
        return pooled.relu().view(*centres.shape[:2], -1)

    def _pooled(self, points: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        return self.pool(self.second(self.first(points, centres, members)))


class PointNet2Classifier(Classifier):
    random = False
    cpu_batch_points = 8192

    def __init__(
        self, classes: int, levels: Sequence[Sequence[Scale]] = SINGLE_SCALE, channels: int = 3
    ) -> None:
        super().__init__()
        self.channels = width = channels
        self.levels = nn.ModuleList()
        for scales in levels:
            self.levels.append(nn.ModuleList(BallFeatures(width, scale) for scale in scales))
            width = 3 + sum(scale.widths[-1] for scale in scales)
        self.top = nn.Sequential(
            Pointwise(width, 256), Pointwise(256, 512), PooledLinear(512, 1024), nn.ReLU()
        )
        self.head = nn.Sequential(
            Dense(1024, 512), nn.Dropout(0.4), Dense(512, 256), nn.Dropout(0.4), nn.Linear(256, classes)
        )

    def logits(self, clouds: Clouds) -> Tensor:
        points, mask = network_input(clouds, self.channels, self), clouds.mask
        counts = [math.ceil(count * self.density) for count in CENTRES]
        # Sampling the first level's centres again would pick them in the order in which they stand.
        centres = take_rows(points[..., :3], farthest_points(points[..., :3], counts[0]))
        for count, level in zip(counts, self.levels, strict=True):
            centres = centres[:, :count]
            features = [ball(points, mask, centres, self.density) for ball in level.children()]
            points, mask = torch.cat([centres, *features], -1), mask.new_ones(len(centres), count)
        return self.head(self.top(points))

    def prepare(self, clouds: Clouds) -> Prepared:
        if not has_edits(self, clouds):
            return super().prepare(clouds)
        levels = [
            [
                Ball(ball.scale.radius, ball.scale.members, _folded(ball))
                for ball in level.children()
                if isinstance(ball, BallFeatures)
            ]
            for level in self.levels
        ]
        shape = Shape(CENTRES, levels, _folded(self.top), self.head)
        return PointNet2Edits(shape, lambda edited: network_input(edited, self.channels, self))


def _folded(layers: nn.Module) -> list[tuple[Tensor, Tensor]]:
    return [
        layer.folded() for layer in layers.children() if isinstance(layer, Grouped | Pointwise | PooledLinear)
    ]


class PointNet2(Network):
    """Set abstraction over balls around sampled centres. Reads yanx27 and IF-Defense checkpoints."""

    name = "pointnet2"
    shipped_weights = Path(__file__).parent / "weights" / "pointnet2.safetensors"
    short_recipe = SHORT.changed(epochs=30)
    published_recipe = PUBLISHED.changed(
        epochs=200, batch_size=24, weight_decay=1e-4, rotate=False, scale=1.25, shift=0.1, point_dropout=0.875
    )

    multi_scale: bool | None = None
    """Multi-scale (MSG) or single-scale (SSG) grouping. Default: as in the weights, and SSG when training."""

    def build(self, classes: int) -> Classifier:
        return PointNet2Classifier(classes, MULTI_SCALE if self.multi_scale else SINGLE_SCALE)

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        tensors = renamed(
            {key: _xyz_first(key, value) for key, value in tensors.items()}, _checkpoint_names()
        )
        layouts = "yanx27's and IF-Defense's"
        channels = matrix_shape(tensors, "levels.0.0.first.linear.weight", layouts)[1]
        classes = matrix_shape(tensors, "head.4.weight", layouts)[0]
        multi_scale = "levels.0.1.first.linear.weight" in tensors
        if self.multi_scale not in (None, multi_scale):
            raise InputError(
                f"they are {'multi' if multi_scale else 'single'}-scale; "
                "give weights of the other kind, which `pcrobust train` can make"
            )
        network = PointNet2Classifier(classes, MULTI_SCALE if multi_scale else SINGLE_SCALE, channels)
        return load_tensors(network, tensors)


def _xyz_first(key: str, tensor: Tensor) -> Tensor:
    """yanx27's multi-scale levels take (features, xyz), unlike its other levels and all of ours."""
    return tensor.roll(3, 1) if re.fullmatch(r"sa\d\.conv_blocks\.\d\.0\.weight", key) else tensor


def _checkpoint_names() -> dict[str, str]:
    layers = [("fc1", "bn1", "head.0"), ("fc2", "bn2", "head.2")]
    for n, ours in enumerate(["first", "second", "pool"]):
        layers.append((f"sa3.mlp_convs.{n}", f"sa3.mlp_bns.{n}", f"top.{n}"))
        for level, theirs in enumerate(["sa1", "sa2"]):
            layers.append((f"{theirs}.mlp_convs.{n}", f"{theirs}.mlp_bns.{n}", f"levels.{level}.0.{ours}"))
            layers += [
                (f"{theirs}.conv_blocks.{s}.{n}", f"{theirs}.bn_blocks.{s}.{n}", f"levels.{level}.{s}.{ours}")
                for s in range(3)
            ]
    return module_names(layers) | {"fc3": "head.4"}
