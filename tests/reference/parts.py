"""Pieces that several plain networks share. Channels come first."""

import torch
from torch import nn

from tests.reference.pointnet2 import rows_of, sample_centres


def conv_norm(inputs, outputs, *activation, dimensions=1):
    conv, norm = (nn.Conv1d, nn.BatchNorm1d) if dimensions == 1 else (nn.Conv2d, nn.BatchNorm2d)
    return nn.Sequential(conv(inputs, outputs, 1, bias=False), norm(outputs), *activation)


def closest(xyz, centres, k):
    """(B, S, k), nearest first."""
    return torch.cdist(centres.detach(), xyz.detach()).topk(k, largest=False).indices


def sampled_groups(xyz, x, count, k):
    """The centres, their features (B, C, S, 1), and those of their neighbours (B, C, S, k)."""
    centres = sample_centres(xyz, count)
    groups = rows_of(x.mT, closest(xyz, centres, k)).permute(0, 3, 1, 2)
    return centres, groups[..., :1], groups
