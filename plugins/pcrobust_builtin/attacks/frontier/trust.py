"""Whether the gradient predicts what a step of the attack's size does."""

import torch
from torch import Tensor

from pcrobust import Clouds
from pcrobust.attacks import ranks, unit
from pcrobust_builtin.attacks.frontier.aim import Aim

PROBES, STEP = 4, 0.02
MOST_ERROR = 0.25  # as a share of the predicted change


def gradient_error(aim: Aim, clean: Clouds) -> Tensor:
    """(B,): the error of the predicted changes, as a share of them. Not finite without a gradient.

    Each probe moves one of the steepest points uphill.
    """
    xyz, rows = clean.xyz.detach().requires_grad_(), list(range(len(clean)))
    before = aim.scores(aim.model(clean.with_xyz(xyz)), rows)[0]
    (uphill,) = torch.autograd.grad(-before.sum(), xyz)
    places = ranks(uphill.norm(dim=-1), clean.mask)[..., None]
    predicted, true = [], []
    with torch.no_grad():
        for probe in range(PROBES):
            shifts = STEP * unit(uphill) * (places == probe)
            predicted.append((uphill * shifts).sum((1, 2)))
            true.append(before - aim.scores(aim.model(clean.with_xyz(xyz + shifts)), rows)[0])
    return (torch.stack(true) - torch.stack(predicted)).abs().sum(0) / torch.stack(predicted).sum(0)
