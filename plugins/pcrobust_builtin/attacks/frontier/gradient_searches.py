"""The searches by gradients, from whose results the trials start."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from pcrobust import CloudRandom, Clouds, Threat
from pcrobust.attacks import Best, NoPools
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.dropping import drop_points
from pcrobust_builtin.attacks.frontier.placing import Placing


@dataclass(frozen=True)
class GradientSearches:
    steps: int
    searches: int

    def in_full(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom) -> Clouds:
        if aim.prices_points:
            with suppress(NoPools):
                if aim.confirms(best := self._searched(aim, clouds, threat, random)):
                    return best.clouds
            aim.prices_points = False
        return self._searched(aim, clouds, threat, random).clouds

    def rough(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom) -> Clouds:
        """One search in long steps, for a gradient that is right only on average."""
        return self._strided(aim, clouds, threat, random, self.steps * 3 // 2)

    def further_rough(
        self, aim: Aim, clouds: Clouds, first: Clouds, threat: Threat, random: CloudRandom
    ) -> dict[int, tuple[np.ndarray, ...]]:
        """By row, for the clouds that `first` leaves unbroken. Every other search avoids its rival class."""
        with torch.no_grad():
            logits = aim.model(first)
        if not (rows := (aim.loss_and_margins(logits)[1] >= 0).nonzero()[:, 0].tolist()):
            return {}
        aim, clouds, random, guesses = aim.select(clouds, rows), clouds.select(rows), random.select(rows), []
        for search in range(1, self.searches):
            if search % 2:
                aim.avoid_rival(logits[rows])
            guesses.append(self._strided(aim, clouds, threat, random, self.steps).to_arrays())
            aim.allow_all_rivals()
        return dict(zip(rows, zip(*guesses, strict=True), strict=False))

    def _strided(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom, strides: int) -> Clouds:
        best = Best(clouds)
        if threat.mode == "drop":
            drop_points(aim, clouds, threat, self.steps, random, best)
        else:
            Placing(aim, clouds, threat, 1, random, best).stride(strides)
        return best.clouds

    def _searched(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom) -> Best:
        best, group = Best(clouds), aim.model.inlier_group
        aim.allow_all_rivals()
        if threat.mode == "drop":
            for _ in range(self.searches):
                drop_points(aim, clouds, threat, self.steps, random, best)
                aim.avoid_rival(aim.latest_logits)
            return best

        # Behind outlier removal, points may also travel in groups that keep each other among the inliers.
        for size in sorted({1, group} if group <= (threat.points or group) else {1}):
            placing = Placing(aim, clouds, threat, size, random, best)
            for _ in range(self.searches):
                placing.search_afresh(self.steps)
                aim.avoid_rival(aim.latest_logits)
            aim.allow_all_rivals()
            placing.refine(self.steps)
        return best
