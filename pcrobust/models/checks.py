"""Finding out what a foreign model can take."""

import itertools

import torch
from torch import Tensor

from pcrobust.clouds import Clouds
from pcrobust.errors import InputError
from pcrobust.models.classifier import Classifier
from pcrobust.support.randomness import seeded
from pcrobust.threat import Mode


@torch.no_grad()
def refused_modes(model: Classifier, probe: Clouds) -> dict[Mode, str]:
    """The modes that would change the size of one cloud in a way that the model cannot follow, and why."""
    size, xyz = probe.xyz.shape[1], probe.xyz
    corners = torch.tensor(list(itertools.product((-3.0, 3.0), repeat=3))).to(xyz)
    far = (xyz.mean(1, keepdim=True) + corners * (xyz - xyz.mean(1, keepdim=True)).abs().max())[:, : size - 1]

    def scores(clouds: Clouds) -> Tensor | None:
        with seeded(0, xyz.device):
            try:
                return model(clouds)
            except InputError, AssertionError, ValueError, IndexError:
                return None

    added, refused = scores(probe.append(far)), dict[Mode, str]()
    rest, harmless = xyz[:, far.shape[1] :], xyz[:, -1:].expand_as(far)
    if added is None:
        refused["add"] = f"fails on more than {size} points"
    elif _same(added, scores(probe.append(harmless))):
        first, other = (scores(probe.with_xyz(torch.cat([start, rest], 1))) for start in (far, harmless))
        if not _same(first, other):  # so the far points do matter, but only in earlier rows
            refused["add"] = f"ignores points after the first {size}"
    if scores(probe.keep(torch.arange(size, device=xyz.device)[None] > 0)) is None:
        refused["drop"] = f"fails on fewer than {size} points"
    return refused


def _same(first: Tensor | None, second: Tensor | None) -> bool:
    return first is not None and second is not None and first.equal(second)
