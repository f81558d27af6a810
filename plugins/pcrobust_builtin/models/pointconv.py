"""PointConv (Wu et al., CVPR 2019) as in its authors' PyTorch code."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, Network
from pcrobust.models import load_tensors
from pcrobust.nn import k_nearest, take_rows, transposed_product
from pcrobust.nn.layers import Dense, Pointwise
from pcrobust.nn.local_layers import Grouped, in_pairs
from pcrobust_builtin.models.checkpoints import matrix_shape, module_names, renamed
from pcrobust_builtin.models.heads import two_layer_head
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.kernel_density import kernel_density
from pcrobust_builtin.models.recipes import SGD_PUBLISHED, SHORT
from pcrobust_builtin.models.thinned import neighbour_count, nested_centres

CENTRES = (512, 128)
NEIGHBOURS = (32, 64)
TOP_WIDTHS = (256, 512, 1024)
FILTERS = 16


class GroupLayers(nn.Module):
    """Three shared layers on (offset, features) for each member of each group."""

    def __init__(self, inputs: int, widths: tuple[int, int, int]) -> None:
        super().__init__()
        self.first = Grouped(inputs, widths[0])
        self.rest = nn.Sequential(*(Pointwise(*pair) for pair in pairwise(widths)))

    def forward(self, points: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        return self.rest(self.first(points, centres, members))


class RelativeDensity(nn.Sequential):
    """Each member's share (B * S, K, 1), from its inverse density over the largest in its group."""

    def __init__(self) -> None:
        # The last ReLU is as in the authors' code, which never reaches its sigmoid.
        super().__init__(Pointwise(1, 16), Pointwise(16, 8), Pointwise(8, 1))

    def shares(self, density: Tensor, members: Tensor) -> Tensor:
        grouped = _grouped(density, members)
        return self(grouped.amin(1, keepdim=True) / grouped)


class PlainDensity(nn.Sequential):
    """Each member's share from its density itself, as in IF-Defense's copy."""

    def __init__(self) -> None:
        super().__init__(Pointwise(1, 8), Pointwise(8, 8), Pointwise(8, 1))

    def shares(self, density: Tensor, members: Tensor) -> Tensor:
        return _grouped(self(density), members)


type Reweighing = type[RelativeDensity | PlainDensity]


def _grouped(values: Tensor, members: Tensor) -> Tensor:
    return take_rows(values, members.flatten(1)).view(-1, members.shape[2], 1)


class Convolution(nn.Module):
    """Sums each group's features under filters that depend on the offset and on the density there."""

    def __init__(
        self, inputs: int, widths: tuple[int, int, int], bandwidth: float, reweighing: Reweighing
    ) -> None:
        super().__init__()
        self.bandwidth = bandwidth
        self.features = GroupLayers(inputs, widths)
        self.filters = GroupLayers(3, (8, 8, FILTERS))
        self.reweigh = reweighing()
        # For a single group, folding the batch norm into so large a matrix would cost more than the product.
        self.mix = (Dense if widths == TOP_WIDTHS else Pointwise)(FILTERS * widths[-1], widths[-1])

    def forward(self, points: Tensor, mask: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        density = kernel_density(points[..., :3], mask, self.bandwidth)
        sums = in_pairs(self._sums, points, density, centres, members, training=self.training)
        return self.mix(sums.view(*centres.shape[:2], -1))

    def _sums(self, points: Tensor, density: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        filters = self.filters(points[..., :3], centres, members) * self.reweigh.shares(density, members)
        return transposed_product(self.features(points, centres, members), filters).flatten(1)


class PointConvClassifier(Classifier):
    random = False
    cpu_batch_points = 8192

    def __init__(self, classes: int, channels: int = 3, reweighing: Reweighing = RelativeDensity) -> None:
        super().__init__()
        self.channels = channels
        self.levels = nn.ModuleList(
            [
                Convolution(channels, (64, 64, 128), 0.1, reweighing),
                Convolution(3 + 128, (128, 128, 256), 0.2, reweighing),
            ]
        )
        self.top = Convolution(3 + 256, TOP_WIDTHS, 0.4, reweighing)
        self.head = two_layer_head(1024, classes, 0.7)

    def logits(self, clouds: Clouds) -> Tensor:
        points, mask = network_input(clouds, self.channels, self), clouds.mask
        xyz = points[..., :3]
        for level, k, rows in zip(
            self.levels, NEIGHBOURS, nested_centres(xyz, CENTRES, self.density), strict=True
        ):
            centres = take_rows(xyz, rows)
            members = k_nearest(xyz, mask, neighbour_count(k, self.density), centres)
            points = torch.cat([centres, level(points, mask, centres, members)], -1)
            xyz, mask = centres, mask.new_ones(rows.shape)
        everyone = torch.arange(xyz.shape[1], device=xyz.device).expand(len(xyz), 1, -1)
        return self.head(self.top(points, mask, xyz.mean(1, keepdim=True), everyone)[:, 0])


class PointConv(Network):
    """Continuous convolutions, weighted by density. Reads its authors' and IF-Defense's checkpoints."""

    name = "pointconv"
    short_recipe = SHORT.changed(epochs=30)
    published_recipe = SGD_PUBLISHED.changed(
        epochs=400,
        learning_rate=0.01,
        schedule="step",
        step_epochs=30,
        weight_decay=0,
        label_smoothing=0,
        point_dropout=0.875,
    )

    def build(self, classes: int) -> Classifier:
        return PointConvClassifier(classes)

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        tensors, layouts = renamed(tensors, _checkpoint_names()), "its authors' and IF-Defense's"
        plain = matrix_shape(tensors, "top.reweigh.0.linear.weight", layouts)[0] == 8
        channels = matrix_shape(tensors, "levels.0.features.first.linear.weight", layouts)[1]
        classes = matrix_shape(tensors, "head.4.weight", layouts)[0]
        return load_tensors(
            PointConvClassifier(classes, channels, PlainDensity if plain else RelativeDensity), tensors
        )


def _checkpoint_names() -> dict[str, str]:
    layers = [("fc1", "bn1", "head.0"), ("fc2", "bn2", "head.2")]
    for theirs, ours in [("sa1", "levels.0"), ("sa2", "levels.1"), ("sa3", "top")]:
        layers.append((f"{theirs}.linear", f"{theirs}.bn_linear", f"{ours}.mix"))
        for n, layer in enumerate(["first", "rest.0", "rest.1"]):
            nets = {"": f"features.{layer}", ".weightnet": f"filters.{layer}", ".densitynet": f"reweigh.{n}"}
            layers += [
                (f"{theirs}{net}.mlp_convs.{n}", f"{theirs}{net}.mlp_bns.{n}", f"{ours}.{part}")
                for net, part in nets.items()
            ]
    return module_names(layers) | {"fc3": "head.4"}
