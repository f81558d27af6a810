"""PointMLP (Ma et al., ICLR 2022), in its full and its elite form."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, InputError, Network
from pcrobust.models import load_tensors
from pcrobust.nn import gathered_sum, max_over_points, take_rows
from pcrobust.nn.layers import Pointwise
from pcrobust.nn.local_layers import Relative, flat_rows, in_pairs
from pcrobust_builtin.models.checkpoints import matrix_shape, module_names, renamed, sequence_names
from pcrobust_builtin.models.heads import two_layer_head
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.recipes import SGD_PUBLISHED, SHORT_ON_GPU
from pcrobust_builtin.models.thinned import nested_groups


class Form(NamedTuple):
    widths: tuple[int, ...]  # the embedding's, then each stage's
    blocks: tuple[int, ...]  # on each side of a stage's maximum
    narrowing: int  # within a block


CENTRES = (512, 256, 128, 64)
NEIGHBOURS = 24
FULL = Form((64, 128, 256, 512, 1024), (2, 2, 2, 2), 1)
ELITE = Form((32, 64, 128, 256, 256), (1, 1, 2, 1), 4)


class Residual(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.first = Pointwise(width, hidden, bias=False)
        self.second = Pointwise(hidden, width, bias=False, slope=1)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x))).relu_()


class Stage(nn.Module):
    """Residual blocks on each centre's standardised neighbours, their maximum, and more blocks."""

    def __init__(self, inputs: int, outputs: int, blocks: int, narrowing: int) -> None:
        super().__init__()
        self.affine_alpha = nn.Parameter(torch.ones(1, inputs))
        self.affine_beta = nn.Parameter(torch.zeros(1, inputs))
        self.transfer = Relative(inputs, outputs)
        self.before = nn.Sequential(*(Residual(outputs, outputs // narrowing) for _ in range(blocks)))
        self.after = nn.Sequential(*(Residual(outputs, outputs // narrowing) for _ in range(blocks)))

    def forward(self, x: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        pooled = in_pairs(self._pooled, x, take_rows(x, centres), members, training=self.training)
        return self.after(pooled.view(*centres.shape, -1))

    def _pooled(self, x: Tensor, own: Tensor, members: Tensor) -> Tensor:
        differences = gathered_sum(x.flatten(0, 1), flat_rows(members, x.shape[1]), -own.flatten(0, 1))
        scale = self.affine_alpha / (_deviation(differences.view(len(x), -1))[:, None, None] + 1e-5)
        groups = self.transfer(x * scale, own * scale - self.affine_beta, own, members)
        return max_over_points(self.before(groups))[0]


def _deviation(values: Tensor) -> Tensor:
    """`values.std(1)`, which on a CPU takes several times as long. The mean is small, so little cancels."""
    count = values.shape[1]
    spread = torch.linalg.vector_norm(values, dim=1).square() - values.sum(1).square() / count
    return (spread / (count - 1)).clamp(min=1e-30).sqrt()  # a root of 0 has no gradient


class PointMLPClassifier(Classifier):
    random = False

    def __init__(self, classes: int, form: Form) -> None:
        super().__init__()
        self.embed = Pointwise(3, form.widths[0], bias=False)
        self.stages = nn.ModuleList(
            Stage(form.widths[n], form.widths[n + 1], blocks, form.narrowing)
            for n, blocks in enumerate(form.blocks)
        )
        self.head = two_layer_head(form.widths[-1], classes, 0.5)

    def logits(self, clouds: Clouds) -> Tensor:
        xyz = network_input(clouds, 3, self)
        x, groups = self.embed(xyz), nested_groups(xyz, clouds.mask, CENTRES, NEIGHBOURS, self.density)
        for stage, (centres, members) in zip(self.stages, groups, strict=True):
            x = stage(x, centres, members)
        return self.head(max_over_points(x)[0])


class PointMLP(Network):
    """Residual layers on standardised neighbourhoods. Reads its authors' checkpoints."""

    name = "pointmlp"
    short_recipe = SHORT_ON_GPU.changed(learning_rate=3e-3)
    published_recipe = SGD_PUBLISHED.changed(epochs=300, weight_decay=2e-4)

    elite: bool | None = None
    """The small form, or the full one. Default: as in the weights, and the small one when training."""

    def build(self, classes: int) -> Classifier:
        return PointMLPClassifier(classes, FULL if self.elite is False else ELITE)

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        tensors, layouts = renamed(tensors, _checkpoint_names()), "its authors'"
        elite = matrix_shape(tensors, "stages.0.affine_alpha", layouts)[1] == ELITE.widths[0]
        if self.elite not in (None, elite):
            raise InputError(
                f"they are of the {'elite' if elite else 'full'} form; "
                "give weights of the other, which `pcrobust train` can make"
            )
        classes = matrix_shape(tensors, "head.4.weight", layouts)[0]
        return load_tensors(PointMLPClassifier(classes, ELITE if elite else FULL), tensors)


def _checkpoint_names() -> dict[str, str]:
    sequences = {"embedding.net": "embed"}
    for n in range(4):
        sequences[f"pre_blocks_list.{n}.transfer.net"] = f"stages.{n}.transfer"
        for theirs, ours in [("pre", "before"), ("pos", "after")]:
            sequences |= {
                f"{theirs}_blocks_list.{n}.operation.{block}.{net}": f"stages.{n}.{ours}.{block}.{layer}"
                for block in range(2)
                for net, layer in [("net1", "first"), ("net2", "second")]
            }
    layers = [("classifier.0", "classifier.1", "head.0"), ("classifier.4", "classifier.5", "head.2")]
    names = {f"local_grouper_list.{n}": f"stages.{n}" for n in range(4)} | {"classifier.8": "head.4"}
    return names | module_names(layers) | sequence_names(sequences)
