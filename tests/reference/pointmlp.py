"""PointMLP in plain PyTorch, with the tensor names of its authors' checkpoints."""

import torch
from torch import nn

from tests.reference.parts import conv_norm, sampled_groups


class Residual(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.net1, self.net2 = conv_norm(width, hidden, nn.ReLU(True)), conv_norm(hidden, width)

    def forward(self, x):
        return (x + self.net2(self.net1(x))).relu_()


def layer(inputs, outputs):
    return nn.ModuleDict({"net": conv_norm(inputs, outputs, nn.ReLU(True))})


class PlainPointMLP(nn.Module):
    def __init__(self, classes=40, elite=True):
        super().__init__()
        widths = [32, 64, 128, 256, 256] if elite else [64, 128, 256, 512, 1024]
        self.embedding, self.stages = layer(3, widths[0]), []
        for inputs, width, count in zip(widths, widths[1:], [1, 1, 2, 1] if elite else [2] * 4, strict=False):
            affine = {
                "affine_alpha": torch.randn(1, 1, 1, inputs),
                "affine_beta": torch.randn(1, 1, 1, inputs),
            }
            before, after = nn.ModuleDict({"transfer": layer(2 * inputs, width)}), nn.ModuleDict()
            for side in before, after:
                side["operation"] = nn.Sequential(
                    *(Residual(width, width // (4 if elite else 1)) for _ in range(count))
                )
            self.stages.append((nn.ParameterDict(affine), before, after))
        self.local_grouper_list, self.pre_blocks_list, self.pos_blocks_list = map(
            nn.ModuleList, zip(*self.stages, strict=True)
        )
        self.classifier = nn.Sequential(
            *(nn.Linear(widths[-1], 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Dropout()),
            *(nn.Linear(512, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout()),
            nn.Linear(256, classes),
        )

    def in_order(self):
        """Its modules in the order in which they run."""
        return nn.ModuleList([self.embedding, *map(nn.ModuleList, self.stages), self.classifier])

    def forward(self, xyz):
        x = self.embedding.net(xyz.mT)
        for (affine, before, after), count in zip(self.stages, [512, 256, 128, 64], strict=True):
            xyz, own, groups = sampled_groups(xyz, x, count, 24)
            groups = groups - own
            groups = groups / (groups.std((1, 2, 3), keepdim=True) + 1e-5)
            groups = affine.affine_alpha.view(-1, 1, 1) * groups + affine.affine_beta.view(-1, 1, 1)
            groups = before.transfer.net(torch.cat([groups, own.expand_as(groups)], 1).flatten(2))
            x = after.operation(before.operation(groups).unflatten(2, (count, 24)).max(3).values)
        return self.classifier(x.max(2).values)
