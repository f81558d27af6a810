"""Exact trials on a batch. Each cloud gets as many as can still change its verdict."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pcrobust import CloudRandom, Clouds, Threat
from pcrobust.attacks import most_points
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.changes import Change, CleanCloud
from pcrobust_builtin.attacks.frontier.climber import Climber
from pcrobust_builtin.attacks.frontier.effort import Effort

ROUNDS_PER_GRADIENT = 4


class Trials:
    def __init__(self, aim: Aim, clean: Clouds, start: Clouds, threat: Threat, random: CloudRandom) -> None:
        self._aim, self._clean, self._prepared = aim, clean, aim.model.prepare(start)
        seeds, most = (2**24 * random.uniform(3)).long().tolist(), most_points(clean, threat).tolist()
        self.climbers = [
            Climber(CleanCloud(points, threat), attacked, threat, count, np.random.default_rng(seed))
            for points, attacked, count, seed in zip(
                clean.to_arrays(), start.to_arrays(), most, seeds, strict=True
            )
        ]

    @torch.no_grad()
    def run(self, effort: Effort, follows_gradients: bool) -> None:
        active, rounds = list(range(len(self._clean))), 0
        while active:
            if follows_gradients and rounds % ROUNDS_PER_GRADIENT == 1:
                self._refresh_gradients(active)
            self._round(active)
            active = [row for row in active if self.climbers[row].goes_on(effort)]
            rounds += 1

    def _round(self, active: list[int]) -> None:
        proposed = {row: self.climbers[row].propose() for row in active}
        rows = [row for row, changes in proposed.items() for _ in changes]
        edited = self._clouds(rows, [change for changes in proposed.values() for change in changes])
        losses, margins = self._aim.scores(self._prepared.logits(edited), rows)
        if self._prepared.incremental and (successes := (margins < 0).nonzero()[:, 0].tolist()):
            margins = self._confirmed(edited, rows, margins, successes)
        table = torch.stack([losses, margins]).double().nan_to_num(torch.inf).cpu().numpy()
        first, taken = 0, []
        for row, changes in proposed.items():
            if (chosen := self.climbers[row].observe(*table[:, first : first + len(changes)])) is not None:
                taken.append(first + chosen)
            first += len(changes)
        self._prepared.commit(taken)

    def _confirmed(self, edited: Clouds, rows: list[int], margins: Tensor, successes: list[int]) -> Tensor:
        """`margins`, with each cloud's best success as the whole model sees it, and its others left out."""
        by_cloud = {
            rows[index]: index for index in sorted(successes, key=margins.tolist().__getitem__, reverse=True)
        }
        logits = self._aim.model(edited.select(list(by_cloud.values())))
        margins = margins.masked_fill(margins < 0, torch.inf)
        margins[list(by_cloud.values())] = self._aim.scores(logits, list(by_cloud))[1].to(margins)
        return margins

    def _refresh_gradients(self, active: list[int]) -> None:
        changes = [self.climbers[row].change for row in active]
        clouds = self._clouds(active, changes)
        with torch.enable_grad():
            xyz = clouds.xyz.requires_grad_()
            losses, _ = self._aim.scores(self._aim.model(clouds.with_xyz(xyz)), active)
            (gradient,) = torch.autograd.grad(-losses.sum(), xyz)
        directions = Clouds(gradient.nan_to_num(0, 0, 0), clouds.lengths, clouds.ids).to_arrays()
        for row, change, direction in zip(active, changes, directions, strict=True):
            self.climbers[row].proposals.follow(*self.climbers[row].cloud.split(direction, change))

    def _clouds(self, rows: list[int], changes: list[Change]) -> Clouds:
        arrays = [self.climbers[row].cloud.applied(change) for row, change in zip(rows, changes, strict=True)]
        clouds = Clouds.from_arrays(arrays, [self._clean.ids[row] for row in rows], self._clean.xyz.device)
        return replace(clouds, xyz=clouds.xyz.to(self._clean.xyz.dtype))
