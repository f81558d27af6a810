"""A vote over disjoint groups of points, with a certificate, as in PointCert (Zhang et al., CVPR 2023)."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pcrobust import Classifier, Clouds, Defense, Wrapper, capability
from pcrobust.attacks import Mode, take_rows
from pcrobust.models import as_logits

_WORD = 2**32 - 1


class PartitionVote(Defense):
    """Hashes the points into groups, classifies each group, and takes a vote. It gives a certificate."""

    name = "partition_vote"

    groups: int = Field(64, ge=1, le=4096)
    """More groups can certify more points, but leave the model fewer to classify."""

    def defend(self, model: Classifier) -> Classifier:
        return Voting(model, self.groups)


class Voting(Wrapper):
    passes = "none"  # the model never sees a whole cloud

    def __init__(self, model: Classifier, groups: int) -> None:
        super().__init__(model)
        self.groups, self.inlier_group = groups, 1
        self.cpu_batch_points = max(1, model.cpu_batch_points // 2)  # padding about doubles the groups

    def logits(self, clouds: Clouds) -> Tensor:
        """The votes, less a fraction that breaks ties. The gradient is the groups' probabilities'."""
        votes, soft = self._votes(clouds)
        classes = torch.arange(votes.shape[1], device=votes.device)
        return votes - (classes + 1) / (len(classes) + 1) + (soft - soft.detach())

    @capability()
    def certified_points(self, clouds: Clouds, mode: Mode) -> Tensor:
        return certified_points(self._votes(clouds)[0], mode)

    def _votes(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        """(B, classes) each: the votes, and the sum of the probabilities."""
        groups, owners = partition(clouds, self.groups)
        logits = as_logits(self.model(groups))
        ballots = functional.one_hot(logits.argmax(1), logits.shape[1])
        votes, soft = (
            part.new_zeros(len(clouds), part.shape[1]).index_add(0, owners, part)
            for part in (ballots, logits.softmax(1))
        )
        return votes, soft


def certified_points(votes: Tensor, mode: Mode) -> Tensor:
    """(B,). An added or dropped point changes one group, and a moved one two. Each can close the gap by 2."""
    winner = votes.argmax(1, keepdim=True)  # the first of equals
    wins_ties = torch.arange(votes.shape[1], device=votes.device) < winner
    gap = votes.gather(1, winner)[:, 0] - (votes + wins_ties).scatter(1, winner, 0).amax(1)
    return gap // (4 if mode == "move" else 2)


def partition(clouds: Clouds, count: int) -> tuple[Clouds, Tensor]:
    """The groups that are not empty, each with its points sorted, and the cloud that each belongs to."""
    points = clouds.points + 0.0  # -0.0 becomes 0.0
    group = group_of(points[..., :3], count).masked_fill(~clouds.mask, count)
    order = torch.arange(points.shape[1], device=group.device).expand_as(group)
    for key in *reversed(points.detach().unbind(-1)), group:
        order = order.gather(1, key.gather(1, order).argsort(dim=1, stable=True))
    sizes = group.new_zeros(len(clouds), count + 1).scatter_add(1, group, torch.ones_like(group))[:, :-1]
    owners, numbers = sizes.nonzero().unbind(1)
    starts, lengths = (sizes.cumsum(1) - sizes)[owners, numbers], sizes[owners, numbers]
    rows = starts[:, None] + torch.arange(int(lengths.max()), device=group.device) % lengths[:, None]
    members = take_rows(points, order)[owners[:, None], rows]
    extra = None if clouds.extra is None else members[..., 3:]
    return Clouds(members[..., :3], lengths, tuple(clouds.ids[i] for i in owners.tolist()), extra), owners


def group_of(xyz: Tensor, count: int) -> Tensor:
    """(B, N): a hash of each point's own float32 bits, the same on every device."""
    state = torch.zeros_like(xyz[..., 0], dtype=torch.long)
    for word in xyz.detach().float().contiguous().view(torch.int32).unbind(-1):
        state = (state ^ word) & _WORD
        for _ in range(2):
            state = ((state ^ (state >> 16)) * 0x45D9F3B) & _WORD
    return (state ^ (state >> 16)) % count
