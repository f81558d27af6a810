"""CurveNet (Xiang et al., ICCV 2021)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcrobust import Classifier, Clouds, Network
from pcrobust.models import load_tensors
from pcrobust.nn import (
    ball_members,
    farthest_points,
    full_precision,
    gathered_sum,
    max_and_mean,
    offsets_to_nearest,
    take_rows,
)
from pcrobust.nn.layers import Dense, NormalisedLinear, Pointwise
from pcrobust.nn.local_layers import flat_rows, in_pairs, neighbour_max
from pcrobust_builtin.models.checkpoints import matrix_shape, module_names, renamed, sequence_names
from pcrobust_builtin.models.curves import SLOPE, Curves
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.recipes import SGD_PUBLISHED, SHORT_ON_GPU
from pcrobust_builtin.models.thinned import neighbour_count, nested_centres

POINTS, CENTRES = 1024, (256, 64)
RADII = (0.05, 0.1, 0.2)  # of the balls that pool a cloud down to each of those sizes
NEIGHBOURS = 20
CURVES = 100


class EdgePositions(NormalisedLinear):
    """Linear and batch norm on (p_i, p_j, p_j - p_i), as one term per centre i and one per point j."""

    def __init__(self, outputs: int) -> None:
        super().__init__(9, outputs, bias=False)

    def forward(self, xyz: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        with full_precision(xyz):  # the two terms nearly cancel
            weight, bias = self.folded_for(_edges(xyz, neighbours)) if self.training else self.folded()
            on_centre, on_point, on_offset = weight.chunk(3, 1)
            return functional.linear(xyz, on_centre - on_offset, bias), functional.linear(
                xyz, on_point + on_offset
            )


def _edges(xyz: Tensor, neighbours: Tensor) -> Tensor:
    points, centres = take_rows(xyz, neighbours.flatten(1)), xyz.repeat_interleave(neighbours.shape[2], 1)
    return torch.cat([centres, points, points - centres], -1)


def _max_over(x: Tensor, members: Tensor) -> Tensor:
    return neighbour_max(x.flatten(0, 1), flat_rows(members, x.shape[1])).view(*members.shape[:2], -1)


class Block(nn.Module):
    """A residual block around the curves, if it has any, and a mean over each point's neighbours."""

    def __init__(self, inputs: int, outputs: int, curves: bool) -> None:
        super().__init__()
        width = inputs // (4 if inputs == outputs else 2)
        self.narrow = Pointwise(inputs, width, bias=False, slope=SLOPE)
        self.curves = Curves(width) if curves else None
        self.positions = EdgePositions(width)
        self.edge = Pointwise(width, width, bias=False, slope=SLOPE)
        self.widen = Pointwise(width, outputs, bias=False, slope=1)
        self.shortcut = nn.Identity() if inputs == outputs else Pointwise(inputs, outputs, False, slope=1)

    def forward(self, x: Tensor, xyz: Tensor, nearest: Tensor, curves: int) -> Tensor:
        """`nearest` (B, N, K + 1) has each point's neighbours, starting with itself."""
        narrow, neighbours = self.narrow(x), nearest[..., :-1]
        if self.curves:
            narrow = self.curves(narrow, nearest[..., 1:], curves)
        per_centre, per_point = self.positions(xyz, neighbours)
        mean = in_pairs(
            self._mean, per_point + narrow, per_centre - narrow, neighbours, training=self.training
        )
        return functional.leaky_relu_(self.widen(mean.view_as(narrow)) + self.shortcut(x), SLOPE)

    def _mean(self, per_point: Tensor, per_centre: Tensor, neighbours: Tensor) -> Tensor:
        rows = flat_rows(neighbours, per_point.shape[1])
        edges = gathered_sum(per_point.flatten(0, 1), rows, per_centre.flatten(0, 1))
        return self.edge(functional.leaky_relu_(edges, SLOPE)).mean(1)


class CurveNetClassifier(Classifier):
    random = False
    cpu_batch_points = 8192

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.first = EdgePositions(32)
        self.blocks = nn.ModuleList(
            Block(inputs, width, curves=width <= 128)
            for width in (64, 128, 256, 512)
            for inputs in (width // 2, width)
        )
        self.embed = Pointwise(512, 1024, bias=False)
        self.head = nn.Sequential(Dense(2048, 512, bias=False), nn.Dropout(0.5), nn.Linear(512, classes))

    def logits(self, clouds: Clouds) -> Tensor:
        xyz, mask = network_input(clouds, 3, self), clouds.mask
        k, curves = neighbour_count(NEIGHBOURS, self.density), math.ceil(CURVES * self.density)
        nearest = offsets_to_nearest(xyz.detach(), mask, k + 1)[1]
        per_centre, per_point = self.first(xyz, nearest[..., :-1])
        x = functional.leaky_relu(per_centre + _max_over(per_point, nearest[..., :-1]), SLOPE)
        size = math.ceil(POINTS * self.density)
        # Training has no padding, and so a GPU need not wait for the answer.
        if mask.shape[1] != size or not (self.training or mask.all()):
            x, xyz = _resized(x, xyz, mask, size, k)
            mask = mask.new_ones(len(mask), size)
            nearest = offsets_to_nearest(xyz.detach(), mask, k + 1)[1]
        for block in self.blocks[:4]:
            x = block(x, xyz, nearest, curves)
        levels = nested_centres(xyz, CENTRES, self.density)
        for centres, radius, pair in zip(levels, RADII[1:], (self.blocks[4:6], self.blocks[6:]), strict=True):
            sampled = take_rows(xyz, centres)
            x = _max_over(x, ball_members(xyz, mask, sampled, radius, k))
            xyz, mask = sampled, mask.new_ones(centres.shape)
            nearest = offsets_to_nearest(xyz.detach(), mask, k + 1)[1]
            for block in pair:
                x = block(x, xyz, nearest, curves)
        return self.head(torch.cat(max_and_mean(self.embed(x), mask), 1))


def _resized(x: Tensor, xyz: Tensor, mask: Tensor, size: int, k: int) -> tuple[Tensor, Tensor]:
    """Features and coordinates at `size` sampled points. A cloud that has so many already stays as it is."""
    fits, in_order = mask.sum(1, keepdim=True) == size, torch.arange(size, device=xyz.device)
    sampled = take_rows(xyz, in_order.where(fits, farthest_points(xyz, size)))
    members = in_order[:, None].where(fits[..., None], ball_members(xyz, mask, sampled, RADII[0], k))
    return _max_over(x, members), sampled


class CurveNet(Network):
    """Attention to guided walks through the neighbour graph. Reads its authors' checkpoints."""

    name = "curvenet"
    short_recipe = SHORT_ON_GPU.changed(learning_rate=3e-3)
    published_recipe = SGD_PUBLISHED.changed(epochs=200)

    def build(self, classes: int) -> Classifier:
        return CurveNetClassifier(classes)

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        tensors, layouts = renamed(tensors, _checkpoint_names()), "its authors'"
        matrix_shape(tensors, "blocks.0.curves.query.weight", layouts)
        return load_tensors(self.build(matrix_shape(tensors, "head.2.weight", layouts)[0]), tensors)


_BLOCK_SEQUENCES = {
    "conv1": "narrow",
    "conv2": "widen",
    "shortcut": "shortcut",
    "lpfa.xyz2feature": "positions",
    "lpfa.mlp.0": "edge",
    "curvegrouping.walk.agent_mlp": "curves.walk.agent",
    "curvegrouping.walk.momentum_mlp": "curves.walk.momentum",
    "curveaggregation.convd": "curves.merge",
}
_BLOCK_MATRICES = {
    "curvegrouping.att": "curves.walk.gate",
    "curveaggregation.line_conv_att": "curves.pooling",
    "curveaggregation.convc": "curves.query",
    "curveaggregation.conva": "curves.keys.0",
    "curveaggregation.convb": "curves.keys.1",
    "curveaggregation.convn": "curves.values.0",
    "curveaggregation.convl": "curves.values.1",
}


def _checkpoint_names() -> dict[str, str]:
    names = {"conv2": "head.2"} | module_names([("conv1", "bn1", "head.0")])
    names |= sequence_names({"lpfa.mlp.0": "first", "conv0": "embed"})
    for theirs, ours in (sequence_names(_BLOCK_SEQUENCES) | _BLOCK_MATRICES).items():
        names |= {f"cic{n // 2 + 1}{n % 2 + 1}.{theirs}": f"blocks.{n}.{ours}" for n in range(8)}
    return names
