"""Plain networks with the weights of fast ones."""

from torch import nn

import pcrobust
from pcrobust.plugins.registry import Registry
from tests.reference.curvenet import PlainCurveNet
from tests.reference.dgcnn import PlainDGCNN
from tests.reference.pct import PlainPCT
from tests.reference.pointasnl import PlainPointASNL
from tests.reference.pointconv import PlainPointConv
from tests.reference.pointmlp import PlainPointMLP
from tests.reference.pointnet import PlainPointNet
from tests.reference.pointnet2 import PlainPointNet2
from tests.reference.spidercnn import PlainSpiderCNN

PLAIN = {
    "pointnet": PlainPointNet,
    "pointnet2": PlainPointNet2,
    "dgcnn": PlainDGCNN,
    "spidercnn": PlainSpiderCNN,
    "pointasnl": PlainPointASNL,
    "pct": PlainPCT,
    "curvenet": PlainCurveNet,
    "pointmlp": PlainPointMLP,
    "pointconv": PlainPointConv,
}
# These sample as many centres from a small cloud as from a large one, so tests lower their `density`.
SAMPLING = ("pct", "curvenet", "pointmlp", "pointconv")
SHIPPED = [name for name in PLAIN if Registry().configure(pcrobust.Model, name).shipped_weights]


def with_statistics_of(points, network):
    """In eval mode. Without statistics that fit, a deep random network's activations die out or explode."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1
            if module.num_features == 1:  # a lone ReLU that is off would silence a level of PointConv
                module.bias.data.fill_(3)
    network.train().requires_grad_(False)(points)
    return network.eval()


def frozen_network(name, points):
    """With its shipped weights, or else with random ones and the statistics of `points`."""
    if name in SHIPPED:
        return pcrobust.load_model(name)
    network = Registry().configure(pcrobust.Model, name).build(40)
    network.name = name
    return with_statistics_of(points, network)


def plain_copy(fast, **options):
    """Layers are paired by position, not by the loader under test."""
    plain = PLAIN[fast.name](**options).to(next(fast.parameters()).dtype)
    in_order = plain.in_order() if hasattr(plain, "in_order") else plain
    for kinds in (nn.Conv1d, nn.Conv2d, nn.Linear), (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm):
        theirs, ours = (
            [m for m in network.modules() if isinstance(m, kinds)] for network in (in_order, fast)
        )
        for target, source in zip(theirs, ours, strict=True):
            shapes = target.state_dict()
            target.load_state_dict({k: v.view_as(shapes[k]) for k, v in source.state_dict().items()})
    theirs, ours = (
        [v for k, v in network.state_dict().items() if "affine_" in k] for network in (plain, fast)
    )
    for target, source in zip(theirs, ours, strict=True):
        target.copy_(source.view_as(target))
    return plain.eval().requires_grad_(False)
