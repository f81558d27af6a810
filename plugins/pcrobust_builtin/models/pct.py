"""PCT, the point cloud transformer (Guo et al., Computational Visual Media 2021), as in its PyTorch port."""

import torch
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, Network
from pcrobust.models import load_tensors
from pcrobust.nn import full_precision, pointwise, take_rows
from pcrobust.nn.layers import Pointwise, PooledLinear
from pcrobust.nn.local_layers import Relative, in_pairs
from pcrobust_builtin.models.checkpoints import matrix_shape, module_names, renamed
from pcrobust_builtin.models.heads import two_layer_head
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.recipes import SGD_PUBLISHED, SHORT_ON_GPU
from pcrobust_builtin.models.thinned import nested_groups

CENTRES = (512, 256)
NEIGHBOURS = 32
SLOPE = 0.2


class NeighbourEmbedding(nn.Module):
    """Two shared layers and a maximum over each centre's neighbours."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first = Relative(inputs, 2 * inputs)
        self.pool = PooledLinear(2 * inputs, 2 * inputs, bias=False)

    def forward(self, x: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        pooled = in_pairs(self._pooled, x, take_rows(x, centres), members, training=self.training)
        return pooled.relu().view(*centres.shape, -1)

    def _pooled(self, x: Tensor, own: Tensor, members: Tensor) -> Tensor:
        return self.pool(self.first(x, own, own, members))


class OffsetAttention(nn.Module):
    """Adds a layer on the difference between each point and what it attends to."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width // 4, bias=False)  # the queries too
        self.value = nn.Linear(width, width)
        self.offset = Pointwise(width, width)

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x):  # the scores are not scaled, and so they are large
            keys = pointwise(x.to(self.key.weight.dtype), self.key.weight)
            shares = (keys @ keys.mT).softmax(-1)
        values = pointwise(x, self.value.weight, self.value.bias)
        attended = shares.mT @ values / (1e-9 + shares.sum(1)[..., None])
        return x + self.offset(x - attended)


class PCTClassifier(Classifier):
    random = False
    cpu_batch_points = 8192

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(Pointwise(3, 64, bias=False), Pointwise(64, 64, bias=False))
        self.levels = nn.ModuleList([NeighbourEmbedding(64), NeighbourEmbedding(128)])
        self.mix = nn.Sequential(Pointwise(256, 256, bias=False), Pointwise(256, 256, bias=False))
        self.attention = nn.ModuleList(OffsetAttention(256) for _ in range(4))
        self.fuse = nn.Sequential(PooledLinear(1280, 1024, bias=False), nn.LeakyReLU(SLOPE))
        self.head = two_layer_head(1024, classes, 0.5, SLOPE, first_bias=False)

    def logits(self, clouds: Clouds) -> Tensor:
        xyz = network_input(clouds, 3, self)
        x, groups = self.embed(xyz), nested_groups(xyz, clouds.mask, CENTRES, NEIGHBOURS, self.density)
        for level, (centres, members) in zip(self.levels, groups, strict=True):
            x = level(x, centres, members)
        attended = [self.mix(x)]
        for layer in self.attention:
            attended.append(layer(attended[-1]))
        return self.head(self.fuse(torch.cat([*attended[1:], x], -1)))


class PCT(Network):
    """Offset attention over pooled neighbourhoods. Reads PCT_Pytorch checkpoints."""

    name = "pct"
    short_recipe = SHORT_ON_GPU.changed(learning_rate=1e-3)
    published_recipe = SGD_PUBLISHED.changed(
        epochs=250, learning_rate=0.01, weight_decay=5e-4, point_dropout=0.875
    )

    def build(self, classes: int) -> Classifier:
        return PCTClassifier(classes)

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        tensors, layouts = renamed(tensors, _checkpoint_names()), "PCT_Pytorch's"
        matrix_shape(tensors, "attention.0.key.weight", layouts)
        return load_tensors(self.build(matrix_shape(tensors, "head.4.weight", layouts)[0]), tensors)


def _checkpoint_names() -> dict[str, str]:
    names = {"linear3": "head.4"}
    layers = [
        ("conv_fuse", "conv_fuse.1", "fuse.0"),
        ("linear1", "bn6", "head.0"),
        ("linear2", "bn7", "head.2"),
    ]
    pairs = {"": ("embed.0", "embed.1"), "pt_last.": ("mix.0", "mix.1")}
    pairs |= {f"gather_local_{n}.": (f"levels.{n}.first", f"levels.{n}.pool") for n in range(2)}
    for theirs, pair in pairs.items():
        layers += [(f"{theirs}conv{n}", f"{theirs}bn{n}", ours) for n, ours in enumerate(pair, 1)]
    for n in range(4):
        theirs, ours = f"pt_last.sa{n + 1}", f"attention.{n}"
        layers.append((f"{theirs}.trans_conv", f"{theirs}.after_norm", f"{ours}.offset"))
        for letter, part in [("q", "key"), ("k", "key"), ("v", "value")]:
            names[f"{theirs}.{letter}_conv"] = f"{ours}.{part}"
    return names | module_names(layers)
