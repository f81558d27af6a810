"""DGCNN (Wang et al., ACM TOG 2019) as in its authors' PyTorch code."""

from functools import partial
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor, nn

from pcrobust import Classifier, Clouds, Network
from pcrobust.models import Prepared, load_tensors
from pcrobust.nn import k_nearest, max_and_mean
from pcrobust.nn.layers import Pointwise
from pcrobust.nn.local_layers import EdgeConv
from pcrobust_builtin.models.checkpoints import matrix_shape, module_names, renamed
from pcrobust_builtin.models.dgcnn_edits import CommittedDGCNN
from pcrobust_builtin.models.edits import OneByOne, has_edits
from pcrobust_builtin.models.heads import two_layer_head
from pcrobust_builtin.models.inputs import network_input
from pcrobust_builtin.models.recipes import SGD_PUBLISHED, SHORT
from pcrobust_builtin.models.thinned import neighbour_count

SLOPE = 0.2
CHECKPOINT_NAMES = {"linear3": "head.4"} | module_names(
    [
        *((f"conv{n + 1}", f"bn{n + 1}", f"edges.{n}") for n in range(4)),
        ("conv5", "bn5", "embed"),
        ("linear1", "bn6", "head.0"),
        ("linear2", "bn7", "head.2"),
    ]
)


class DGCNNClassifier(Classifier):
    random = False

    def __init__(self, classes: int, neighbours: int = 20) -> None:
        super().__init__()
        self.neighbours = neighbours
        widths = [(3, 64), (64, 64), (64, 128), (128, 256)]
        self.edges = nn.ModuleList(EdgeConv(inputs, outputs, SLOPE) for inputs, outputs in widths)
        self.embed = Pointwise(512, 1024, bias=False, slope=SLOPE)
        self.head = two_layer_head(2048, classes, 0.5, SLOPE, first_bias=False)

    def logits(self, clouds: Clouds) -> Tensor:
        x, mask = network_input(clouds, 3, self), clouds.mask
        k = neighbour_count(self.neighbours, self.density)
        levels = []
        for edge in self.edges:
            x = edge(x, k_nearest(x, mask, k))
            levels.append(x)
        features = self.embed(torch.cat(levels, -1))
        return self.head(torch.cat(max_and_mean(features, mask), 1))

    def prepare(self, clouds: Clouds) -> Prepared:
        if not has_edits(self, clouds):
            return super().prepare(clouds)
        edges = [edge for edge in self.edges if isinstance(edge, EdgeConv)]
        start = partial(CommittedDGCNN, edges, self.embed, self.neighbours)
        return OneByOne(
            start, lambda edited: network_input(edited, 3, self), lambda _, pooled: self.head(pooled)
        )


class DGCNN(Network):
    """Edge convolutions on each layer's own neighbours. Reads WangYueFt and IF-Defense checkpoints."""

    name = "dgcnn"
    shipped_weights = Path(__file__).parent / "weights" / "dgcnn.safetensors"
    short_recipe = SHORT.changed(epochs=24, half_from=0.86, full_from=0.97)
    published_recipe = SGD_PUBLISHED.changed(epochs=250)

    neighbours: int = Field(20, ge=1, le=256)
    """Neighbours per point, itself included. Weights do not store it; the authors use 40 for 2,048 points."""

    def build(self, classes: int) -> Classifier:
        return DGCNNClassifier(classes, self.neighbours)

    def restore(self, tensors: dict[str, Tensor], classes: int | None) -> Classifier:
        tensors, layouts = renamed(tensors, CHECKPOINT_NAMES), "WangYueFt's and IF-Defense's"
        matrix_shape(tensors, "embed.linear.weight", layouts)
        return load_tensors(self.build(matrix_shape(tensors, "head.4.weight", layouts)[0]), tensors)
