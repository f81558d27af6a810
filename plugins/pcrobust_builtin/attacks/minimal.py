"""The minimal attack of Kim, Hua, Nguyen and Yeung (ICCV 2021), as their released code runs it."""

from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks.best import BestShifts
from pcrobust.attacks.goal import SAFE_MARGIN
from pcrobust.attacks.pools import has_only_pools
from pcrobust.attacks.tangent import Tangent
from pcrobust.clouds import true_rows
from pcrobust.geometry.distances import set_distances
from pcrobust.ops.kernels import take_rows

START_NOISE = 1e-7
BOX_PADDING = 0.01
EXACT_STEPS = 15  # the first ones, which move too fast for a tangent
CONFIRMING_STEPS = 50  # this often, the model sees the best success that the tangents promised
POOLS_STRIDE = 4
# On a GPU, the open gates are counted only this often: the host has to wait for the count.
COUNTING_STEPS = 25


@dataclass(frozen=True)
class Iterate:
    """The clouds that the current shifts give, and what they cost. Tensors are (B,)."""

    clouds: Clouds
    distance: Tensor  # the loss's distance term
    points: Tensor
    within_threat: Tensor


class Minimal(TargetableAttack):
    """Moves or adds as few points as it can, with one learned gate and one offset per point."""

    name = "minimal"
    version = 2
    modes = ("move", "add")
    keeps_limits = False

    distance: Literal["hausdorff", "chamfer", "euclidean"] = "hausdorff"
    """The distance in the loss: squared Hausdorff, squared Chamfer, or the mean length of the shifts."""
    start: Literal["random", "critical", "all"] = "random"
    """Which gates start open: a random half, the model's critical points, or all."""
    sparsity_weight: NonNegativeFloat = 0.15
    """The cost of one open gate (the paper's lambda 1)."""
    distance_weight: NonNegativeFloat = 50.0
    """The weight of the distance (the paper's lambda 2)."""
    steps: PositiveInt = 250
    """Adam steps."""
    learning_rate: PositiveFloat = 0.01
    """Adam's rate, for gates and offsets alike."""
    keep: Literal["best", "last"] = "best"
    """The successful iterate with the lowest loss, or the last iterate, as in the paper."""
    stride: PositiveInt | None = None
    """Steps per call of the model. Default: 4 with `keep: best` on a model like PointNet, and otherwise 1."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"critical_points"} if self.start == "critical" else ())

    @property
    def model_calls(self) -> int:
        return sum(map(len, self._schedule(self.stride or 1)))

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        gates = self._starting_gates(model, clouds, random).requires_grad_()
        offsets = (START_NOISE * random.normal(*clouds.xyz.shape[1:]).clamp(-2, 2)).requires_grad_()
        optimiser = torch.optim.Adam([gates, offsets], lr=self.learning_rate, fused=True)
        xyz = clouds.filled()[..., :3]
        low, high = xyz.amin(1, keepdim=True) - BOX_PADDING, xyz.amax(1, keepdim=True) + BOX_PADDING
        best, promised, goal = BestShifts(clouds), BestShifts(clouds), self.goal(model, labels)
        calling, confirming = self._schedule(self._stride_for(model, clouds))
        on_cpu = xyz.device.type == "cpu"

        for step in range(self.steps + 1):
            # The variables are never projected: a gate that passes below 0 stays shut.
            openings = gates.clamp(0, 1) * clouds.mask
            shifts = openings[..., None] * offsets.clamp(low, high)
            if on_cpu or step % COUNTING_STEPS == 0:
                most_open = int((openings > 0).sum(1).max())
            iterate = self._iterate(clouds, shifts, openings > 0, most_open, threat)
            if step in calling:
                margins = goal.margin(model(iterate.clouds))
                tangent = None if step + 1 in calling or step == self.steps else Tangent(margins, shifts)
            if tangent:
                margins = tangent.at(shifts)
            if self.keep == "best":
                record = best if step in calling else promised
                record.offer(shifts, self._cost(iterate), margins < -SAFE_MARGIN, iterate.within_threat)
            if step in confirming:
                succeeds = goal.reached(model(self._result(clouds, promised.shifts, threat)))
                best.offer(promised.shifts, promised.cost, succeeds, promised.within_threat)
                promised = BestShifts(clouds)
            if step == self.steps:
                break
            loss = self.sparsity_weight * openings.sum(1) + self.distance_weight * iterate.distance
            if not on_cpu or (margins > 0).any():  # otherwise the model's backward pass would give zeros
                loss = loss + margins.relu()
            optimiser.zero_grad()
            loss.sum().backward()
            optimiser.step()

        return self._result(clouds, best.shifts_or(shifts.detach()), threat)

    def _result(self, clouds: Clouds, shifts: Tensor, threat: Threat) -> Clouds:
        return _shifted(clouds, shifts, self._returned(clouds, shifts, threat), threat)

    def _stride_for(self, model: Classifier, clouds: Clouds) -> int:
        # Where neighbours are chosen, the margin jumps, and tangents would lose the hard clouds.
        return self.stride or (POOLS_STRIDE if self.keep == "best" and has_only_pools(model, clouds) else 1)

    def _schedule(self, stride: int) -> tuple[set[int], range]:
        """The steps that call the model, and those that confirm a promised success."""
        calling = {*range(min(EXACT_STEPS, self.steps)), *range(self.steps, -1, -stride)}
        promises = stride > 1 and self.keep == "best"
        return calling, range(self.steps, EXACT_STEPS, -CONFIRMING_STEPS) if promises else range(0)

    def _cost(self, iterate: Iterate) -> Tensor:
        return self.sparsity_weight * iterate.points + self.distance_weight * iterate.distance

    def _starting_gates(self, model: Classifier, clouds: Clouds, random: CloudRandom) -> Tensor:
        size = clouds.xyz.shape[1]
        is_open = random.uniform(size) < 0.5
        if self.start != "random":
            is_open = model.critical_points(clouds) > 0 if self.start == "critical" else clouds.mask
        jitter = random.uniform(size)
        return torch.where(is_open, 1 - 1e-4 * jitter, 1e-5 * jitter)

    def _iterate(self, clouds: Clouds, shifts: Tensor, is_open: Tensor, most: int, threat: Threat) -> Iterate:
        shifted = _shifted(clouds, shifts, is_open, threat, most)
        changes = _changes(clouds.xyz, shifts)
        rows, present = true_rows(changes, most)
        sources, moves = take_rows(clouds.xyz, rows), take_rows(shifts, rows)
        left = sources if threat.mode == "move" else None
        between = set_distances(clouds, shifted, sources + moves, left, present)
        lengths = moves.norm(dim=-1) * present
        distance = {
            "hausdorff": between.hausdorff_sq,
            "chamfer": between.chamfer_sq,
            "euclidean": lengths.sum(1) / clouds.lengths,
        }[self.distance]
        by_row = threat.bound == "displacement" and threat.mode == "move"
        reach = lengths.amax(1) if by_row else between.hausdorff_sq.sqrt()
        points = self._returned(clouds, shifts, threat).sum(1)
        within = (points <= (threat.points or torch.inf)) & (reach <= (threat.radius or torch.inf))
        return Iterate(shifted, distance, points, within)

    def _returned(self, clouds: Clouds, shifts: Tensor, threat: Threat) -> Tensor:
        """(B, N): the points that the result changes."""
        if self.keep == "best" and threat.mode == "move":
            # A point that no gradient has reached carries only its start noise, and goes back.
            return shifts.detach().abs().amax(-1) > 3 * START_NOISE
        return _changes(clouds.xyz, shifts)


def _changes(xyz: Tensor, shifts: Tensor) -> Tensor:
    """(B, N): where a shift survives rounding."""
    return (xyz + shifts.detach() != xyz).any(-1)


def _shifted(
    clouds: Clouds, shifts: Tensor, chosen: Tensor, threat: Threat, most: int | None = None
) -> Clouds:
    """The chosen points moved, or moved copies of them added."""
    moved = torch.where(chosen[..., None], clouds.xyz + shifts, clouds.xyz)
    if threat.mode == "move":
        return clouds.with_xyz(moved)
    rows, present = true_rows(chosen, most)
    return clouds.append(take_rows(moved, rows), present)
