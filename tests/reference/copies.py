"""Plain networks with the weights of fast ones."""

from torch import nn

from tests.reference.dgcnn import PlainDGCNN
from tests.reference.pointasnl import PlainPointASNL
from tests.reference.pointnet import PlainPointNet
from tests.reference.pointnet2 import PlainPointNet2
from tests.reference.spidercnn import PlainSpiderCNN

PLAIN = {
    "pointnet": PlainPointNet,
    "pointnet2": PlainPointNet2,
    "dgcnn": PlainDGCNN,
    "spidercnn": PlainSpiderCNN,
    "pointasnl": PlainPointASNL,
}


def plain_copy(fast, **options):
    """Layers are paired by position, not by the loader under test."""
    plain = PLAIN[fast.name](**options).to(next(fast.parameters()).dtype)
    for kinds in (nn.Conv1d, nn.Conv2d, nn.Linear), (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm):
        theirs, ours = ([m for m in network.modules() if isinstance(m, kinds)] for network in (plain, fast))
        for target, source in zip(theirs, ours, strict=True):
            shapes = target.state_dict()
            target.load_state_dict({k: v.view_as(shapes[k]) for k, v in source.state_dict().items()})
    return plain.eval().requires_grad_(False)
