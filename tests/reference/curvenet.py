"""CurveNet in plain PyTorch, with the tensor names of its authors' checkpoints."""

import torch
from torch import nn
from torch.nn import functional

from tests.reference.parts import closest, conv_norm
from tests.reference.pointnet2 import group, rows_of, sample_centres


def leaky():
    return nn.LeakyReLU(0.2, True)


def matrix(inputs, outputs):
    return nn.Conv1d(inputs, outputs, 1, bias=False)


def edge_layer(inputs, outputs):
    return nn.Sequential(conv_norm(inputs, outputs, leaky(), dimensions=2))


def around(x, rows):
    """(B, C, N) to (B, C, S, K)."""
    return rows_of(x.mT, rows).permute(0, 3, 1, 2)


def edges(xyz, rows):
    others = around(xyz.mT, rows)
    own = xyz.mT[..., None].expand_as(others)
    return torch.cat([own, others, others - own], 1)


def walked(parts, x, others):
    """(B, C, 100, 5)."""
    gates = parts.att(x).sigmoid()
    best = gates[:, 0].topk(100).indices
    x, here = x * gates, torch.cat([best[:, :99].sort().values, best[:, 99:]], 1)
    state, path = rows_of(x.mT, here).mT, []
    for step in range(5):
        rows = rows_of(others, here)
        candidates, onward = around(x, rows), 1
        if step:
            shares = parts.walk.momentum_mlp(torch.cat([path[-1], state], 1)).softmax(1).view(-1, 1, 100, 2)
            state = shares[..., 0] * path[-1] + shares[..., 1] * state
            heading, moves = (path[-1] - state)[..., None], candidates - path[-1][..., None]
            lengths = (heading.norm(dim=1) * moves.norm(dim=1)).clamp(min=1e-8)
            onward = (1 + (heading * moves).sum(1) / lengths).clamp(0, 1).detach()
        pairs = torch.cat([candidates, state[..., None].expand_as(candidates)], 1)
        soft = (parts.walk.agent_mlp(pairs)[:, 0] * onward).softmax(2)
        hard = functional.one_hot(soft.argmax(2), 20)
        path.append((candidates * (hard - soft.detach() + soft)[:, None]).sum(3))
        here = (rows * hard).sum(2)
    return torch.stack(path, 3)


def attended(parts, x, curves):
    scores = parts.line_conv_att(curves)
    along, across = (curves * scores.softmax(3)).sum(3), (curves * scores.softmax(2)).sum(2)
    both = [
        value(keys) @ (keys.mT @ parts.convc(x)).softmax(1)
        for keys, value in [(parts.conva(along), parts.convn), (parts.convb(across), parts.convl)]
    ]
    return leaky()(x + parts.convd(torch.cat(both, 1)))


class Block(nn.Module):
    def __init__(self, inputs, width, outputs, points, radius):
        super().__init__()
        self.points, self.radius, half = points, radius, width // 2
        self.conv1 = conv_norm(inputs, width, leaky())
        if points == 1024:
            walk = {
                "agent_mlp": conv_norm(2 * width, 1, dimensions=2),
                "momentum_mlp": conv_norm(2 * width, 2),
            }
            self.curvegrouping = nn.ModuleDict({"att": matrix(width, 1), "walk": nn.ModuleDict(walk)})
            self.curveaggregation = nn.ModuleDict(
                {"line_conv_att": nn.Conv2d(width, 1, 1, bias=False)}
                | {f"conv{letter}": matrix(width, half) for letter in "cab"}
                | {f"conv{letter}": matrix(half, half) for letter in "nl"}
                | {"convd": conv_norm(width, width)}
            )
        self.lpfa = nn.ModuleDict(
            {"xyz2feature": conv_norm(9, width, dimensions=2), "mlp": edge_layer(width, width)}
        )
        self.conv2 = conv_norm(width, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else conv_norm(inputs, outputs)

    def forward(self, xyz, x):
        if xyz.shape[1] != self.points:
            centres = sample_centres(xyz, self.points)
            xyz, x = centres, group(xyz, x.mT, centres, self.radius, 20)[1].max(2).values.mT
        y, rows = self.conv1(x), closest(xyz, xyz, 21)
        if self.points == 1024:
            y = attended(self.curveaggregation, y, walked(self.curvegrouping, y, rows[..., 1:]))
        y = around(y, rows[..., :20]) - y[..., None] + self.lpfa.xyz2feature(edges(xyz, rows[..., :20]))
        return xyz, leaky()(self.conv2(self.lpfa.mlp(leaky()(y)).mean(3)) + self.shortcut(x))


class PlainCurveNet(nn.Module):
    def __init__(self, classes=40):
        super().__init__()
        self.lpfa = nn.ModuleDict({"mlp": edge_layer(9, 32)})
        for level, size in enumerate([(1024, 0.05), (1024, 0.05), (256, 0.1), (64, 0.2)], 1):
            width = 32 * 2**level
            self.add_module(f"cic{level}1", Block(width // 2, width // 4, width, *size))
            self.add_module(f"cic{level}2", Block(width, width // 4, width, *size))
        self.conv0 = conv_norm(512, 1024, nn.ReLU(True))
        self.conv1, self.bn1 = nn.Linear(2048, 512, bias=False), nn.BatchNorm1d(512)
        self.conv2 = nn.Linear(512, classes)

    def forward(self, xyz):
        x = self.lpfa.mlp(edges(xyz, closest(xyz, xyz, 20))).max(3).values
        for block in self.children():
            if isinstance(block, Block):
                xyz, x = block(xyz, x)
        x = self.conv0(x)
        return self.conv2(self.bn1(self.conv1(torch.cat([x.max(2).values, x.mean(2)], 1))).relu_())
