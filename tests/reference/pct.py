"""PCT in plain PyTorch, with the tensor names of PCT_Pytorch's checkpoints."""

import torch
from torch import nn
from torch.nn.functional import leaky_relu

from tests.reference.parts import conv_norm, sampled_groups


class TwoLayers(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.conv1, self.bn1 = conv_norm(inputs, width)
        self.conv2, self.bn2 = conv_norm(width, width)

    def both(self, x):
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q_conv = self.k_conv = nn.Conv1d(256, 64, 1, bias=False)
        self.v_conv, self.trans_conv = nn.Conv1d(256, 256, 1), nn.Conv1d(256, 256, 1)
        self.after_norm = nn.BatchNorm1d(256)

    def forward(self, x):
        shares = (self.q_conv(x).mT @ self.k_conv(x)).softmax(2)
        attended = self.v_conv(x) @ (shares / (shares.sum(1, keepdim=True) + 1e-9))
        return x + self.after_norm(self.trans_conv(x - attended)).relu_()


class PlainPCT(TwoLayers):
    def __init__(self, classes=40):
        super().__init__(3, 64)
        self.gather_local_0, self.gather_local_1 = TwoLayers(128, 128), TwoLayers(256, 256)
        self.pt_last = TwoLayers(256, 256)
        for number in range(1, 5):
            self.pt_last.add_module(f"sa{number}", Attention())
        self.conv_fuse = conv_norm(1280, 1024, nn.LeakyReLU(0.2, True))
        self.linear1, self.bn6 = nn.Linear(1024, 512, bias=False), nn.BatchNorm1d(512)
        self.linear2, self.bn7 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.linear3 = nn.Linear(256, classes)

    def forward(self, xyz):
        x = self.both(xyz.mT)
        for layers, count in (self.gather_local_0, 512), (self.gather_local_1, 256):
            xyz, own, groups = sampled_groups(xyz, x, count, 32)
            groups = torch.cat([groups - own, own.expand_as(groups)], 1)
            x = layers.both(groups.flatten(2)).unflatten(2, (count, 32)).max(3).values
        outputs = [self.pt_last.both(x)]
        for number in range(1, 5):
            outputs.append(self.pt_last.get_submodule(f"sa{number}")(outputs[-1]))
        x = self.conv_fuse(torch.cat([*outputs[1:], x], 1)).max(2).values
        x = leaky_relu(self.bn6(self.linear1(x)), 0.2)
        return self.linear3(leaky_relu(self.bn7(self.linear2(x)), 0.2))
