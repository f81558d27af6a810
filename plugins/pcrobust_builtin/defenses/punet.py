"""PU-Net (Yu et al., CVPR 2018), which turns 1,024 points into 4,096."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from pcrobust import InputError
from pcrobust.attacks import ball_members, farthest_points, k_nearest, take_rows
from pcrobust.models import load_tensors, read_weights
from pcrobust.nn import linear_max, pointwise
from pcrobust.nn.local_layers import grouped_linear
from pcrobust_builtin.models.checkpoints import renamed

POINTS = 1024
RATIO = 4
RADII = (0.05, 0.1, 0.2, 0.3)
MEMBERS = 32
JOINED_WIDTH = 3 + 4 * 64  # the coordinates, and features from each level
SHIPPED_WEIGHTS = Path(__file__).parent / "weights" / "punet.safetensors"

CHECKPOINT_NAMES = {
    **{f"SA_modules.{n}.mlps.0.layer{m}.conv": f"levels.{n}.{m}" for n in range(4) for m in range(3)},
    **{f"FP_Modules.{n}.mlp.layer0.conv": f"reductions.{n}" for n in range(3)},
    **{f"FC_Modules.{n}.layer{m}.conv": f"branches.{n}.{m}" for n in range(RATIO) for m in range(2)},
    **{f"pcd_layer.{n}.layer0.conv": f"coordinates.{n}" for n in range(2)},
}


class Stack(nn.ModuleList):
    """Linear layers of the given widths, each but the last followed by ReLU."""

    def __init__(self, *widths: int) -> None:
        super().__init__(nn.Linear(*pair) for pair in pairwise(widths))

    @property
    def layers(self) -> list[tuple[Tensor, Tensor]]:
        return [(layer.weight, layer.bias) for layer in self if isinstance(layer, nn.Linear)]

    def forward(self, x: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers, 1):
            x = pointwise(x, *layer, slope=float(number == len(self)))
        return x


class Level(Stack):
    def pooled(self, points: Tensor, centres: Tensor, radius: float) -> Tensor:
        """The maximum over each centre's ball: (B, N, 3 + C) and (B, S, 3) give (B, S, D)."""
        first, second, (weight, bias) = self.layers
        everywhere = torch.ones_like(points[..., 0], dtype=torch.bool)
        members = ball_members(points[..., :3], everywhere, centres, radius, MEMBERS)
        x = pointwise(grouped_linear(points, centres, members, *first).relu_(), *second, slope=0)
        return (linear_max(x, weight) + bias).relu().view(*centres.shape[:2], -1)


class PUNet(nn.Module):
    """(B, N, 3) in the unit ball to (B, 4N, 3). Output r * N + i comes from input i."""

    def __init__(self) -> None:
        super().__init__()
        widths = [(0, 32), (64, 64), (128, 128), (256, 256)]
        self.levels = nn.ModuleList(Level(3 + inputs, n, n, 2 * n) for inputs, n in widths)
        self.reductions = nn.ModuleList(nn.Linear(inputs, 64) for inputs in (128, 256, 512))
        self.branches = nn.ModuleList(Stack(JOINED_WIDTH, 256, 128) for _ in range(RATIO))
        self.coordinates = Stack(128, 64, 3)

    def forward(self, xyz: Tensor) -> Tensor:
        # Sampling a level's centres again would pick them in the order in which they stand.
        sampled = take_rows(xyz, farthest_points(xyz, xyz.shape[1] // 2))
        points, joined = xyz, [xyz]
        for depth, (level, radius) in enumerate(zip(self.levels, RADII, strict=True)):
            assert isinstance(level, Level)
            centres = sampled[:, : xyz.shape[1] >> depth] if depth else xyz
            features = level.pooled(points, centres, radius)
            points = torch.cat([centres, features], -1)
            # The weights of an interpolation sum to 1, so the linear layer may come before it.
            joined.append(
                _interpolated(self.reductions[depth - 1](features), centres, xyz).relu()
                if depth
                else features
            )
        x = torch.cat(joined, -1)
        return self.coordinates(torch.cat([branch(x) for branch in self.branches], 1).relu_())


def load_punet(path: Path) -> PUNet:
    tensors = renamed(read_weights(path).tensors, CHECKPOINT_NAMES)
    try:
        return load_tensors(PUNet(), tensors).requires_grad_(False)
    except InputError as error:
        raise InputError(f"the weights in {path} are not those of a PU-Net of ratio 4: {error}") from None


def _interpolated(values: Tensor, known: Tensor, asked: Tensor) -> Tensor:
    """`values` at `known`, averaged over the three nearest by inverse squared distance."""
    rows = k_nearest(known, torch.ones_like(known[..., 0], dtype=torch.bool), 3, asked).flatten(1)
    squares = (
        (take_rows(known, rows).unflatten(1, (-1, 3)) - asked[:, :, None]).square().sum(-1, keepdim=True)
    )
    shares = (squares + 1e-8).reciprocal()
    return (take_rows(values, rows).unflatten(1, (-1, 3)) * shares).sum(2) / shares.sum(2)
