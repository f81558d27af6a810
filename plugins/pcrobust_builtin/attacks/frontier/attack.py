"""The `frontier` plugin."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import Best, NoPools, Searched, has_only_pools
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.changes import CleanCloud
from pcrobust_builtin.attacks.frontier.climber import FIRST_RATION, Climber
from pcrobust_builtin.attacks.frontier.dropping import drop_points
from pcrobust_builtin.attacks.frontier.effort import Effort, Progress
from pcrobust_builtin.attacks.frontier.placing import Placing
from pcrobust_builtin.attacks.frontier.spares import CYCLE
from pcrobust_builtin.attacks.frontier.trials import Trials
from pcrobust_builtin.attacks.frontier.trust import MOST_ERROR, gradient_error

TRIALS = Effort(least=128, most=16_384, patience=96)
# Where gradients have done the work, a few trials only confirm that nothing more is to be had.
CONFIRMING_TRIALS = 32
# A poor gradient makes up for bad places by more points, often several times as many as trials need.
MANY_POINTS, PACE = 24, 800
GROWING = Effort(least=0, most=8192, patience=0, hope=0)


class Frontier(TargetableAttack):
    """The fewest points within the threat's radius or, without one, the least distance for its points."""

    name = "frontier"
    version = 3
    modes = ("move", "add", "drop")
    searches_blind = cross_checked = True
    default_threat = Threat(points=10, radius=0.1)

    effort: float = Field(1, gt=0, le=100)
    """Scales the gradient steps and the exact trials. Raise it if a row says that it has not converged."""
    steps: int = Field(48, ge=CYCLE)
    """Gradient steps in each search, at an effort of 1. In drop mode: its tries at restoring points."""
    searches: PositiveInt = 3
    """Independent searches by gradients. Later ones avoid classes that earlier ones went for."""

    @property
    def model_calls(self) -> int:
        return (self.searches + 1) * self._steps

    @property
    def _steps(self) -> int:
        return max(CYCLE, round(self.effort * self.steps))

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, prices_points = self.goal(model, labels), model.differentiable and has_only_pools(model, clouds)
        aim = Aim(model, clouds, goal, prices_points)
        if model.random:  # a trial would measure its noise
            return self._by_gradients(aim, clouds, threat, random)
        error = (
            gradient_error(aim, clouds)
            if model.differentiable
            else torch.full_like(aim.clean_margins, torch.inf)
        )
        blind = ~error.isfinite()
        trusted = ~blind & ((error < MOST_ERROR) | prices_points)
        climbers: dict[int, Climber] = {}
        for trust, among in ("full", trusted), ("some", ~trusted & ~blind), ("none", blind):
            if rows := among.nonzero()[:, 0].tolist():
                part = aim.select(clouds, rows), clouds.select(rows), threat, random.select(rows)
                climbers |= zip(rows, self._attack(*part, trust), strict=True)
        ordered = [climbers[row] for row in range(len(clouds))]
        return Searched.of(
            Clouds.from_arrays([climber.result for climber in ordered], clouds.ids, clouds.xyz.device),
            late=[(climber.first_success or 0) > self.effort * TRIALS.most / 2 for climber in ordered],
            gaining=[not climber.broken and climber.progress.gaining for climber in ordered],
        )

    def _attack(
        self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom, trust: str
    ) -> list[Climber]:
        # Only the gradient search sizes its points and radius freely, and moves points in clumps.
        in_full = trust == "full" or not (threat.points and threat.radius) or aim.model.inlier_group > 1
        start = clouds
        if trust != "none" and in_full:
            start = self._by_gradients(aim, clouds, threat, random)
        elif trust != "none":
            start = self._first_guess(aim, clouds, threat, random)
        if trust == "some" and threat.radius:
            start = self._regrown(aim, clouds, start, threat, random)
        effort, trials = TRIALS.scaled(self.effort), Trials(aim, clouds, start, threat, random)
        if trust == "full":
            effort = replace(effort, least=self.effort * CONFIRMING_TRIALS, patience=0)
        else:  # what a poor gradient gained is a sign of more to come
            for climber, margin in zip(trials.climbers, aim.clean_margins.tolist(), strict=True):
                climber.progress = Progress(origin=margin, fewest_to_judge=TRIALS.least)
        if trust == "some" and not in_full:
            for row, guesses in self._other_guesses(aim, clouds, start, threat, random).items():
                trials.climbers[row].consider(guesses)
        trials.run(effort, follows_gradients=trust != "none")
        return trials.climbers

    def _other_guesses(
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
            guesses.append(self._guess(aim, clouds, threat, random, self._steps).to_arrays())
            aim.allow_all_rivals()
        return dict(zip(rows, zip(*guesses, strict=True), strict=False))

    def _regrown(
        self, aim: Aim, clouds: Clouds, start: Clouds, threat: Threat, random: CloudRandom
    ) -> Clouds:
        """`start`, but where it spends many points, a success with fewer if trials can grow one from few."""
        results = start.to_arrays()
        pairs = zip(clouds.to_arrays(), results, strict=True)
        counts = [len(CleanCloud(clean, threat).change_to(result).sources) for clean, result in pairs]
        if not (rows := [row for row, count in enumerate(counts) if count > MANY_POINTS]):
            return start
        aim, some, random = aim.select(clouds, rows), clouds.select(rows), random.select(rows)
        seedlings = self._first_guess(aim, some, threat.model_copy(update={"points": FIRST_RATION}), random)
        trials = Trials(aim, some, seedlings, threat, random)
        for row, climber in zip(rows, trials.climbers, strict=True):
            climber.ration(counts[row] - 1, self.effort * PACE)
        trials.run(GROWING.scaled(self.effort), follows_gradients=True)
        for row, climber in zip(rows, trials.climbers, strict=True):
            results[row] = climber.result if climber.broken else results[row]
        return Clouds.from_arrays(results, clouds.ids, clouds.xyz.device)

    def _first_guess(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom) -> Clouds:
        return self._guess(aim, clouds, threat, random, self._steps * 3 // 2)

    def _guess(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom, strides: int) -> Clouds:
        best = Best(clouds)
        if threat.mode == "drop":
            drop_points(aim, clouds, threat, self._steps, random, best)
        else:
            Placing(aim, clouds, threat, 1, random, best).stride(strides)
        return best.clouds

    def _by_gradients(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom) -> Clouds:
        if aim.prices_points:
            with suppress(NoPools):
                if aim.confirms(best := self._search(aim, clouds, threat, random)):
                    return best.clouds
            aim.prices_points = False
        return self._search(aim, clouds, threat, random).clouds

    def _search(self, aim: Aim, clouds: Clouds, threat: Threat, random: CloudRandom) -> Best:
        best, group = Best(clouds), aim.model.inlier_group
        aim.allow_all_rivals()
        if threat.mode == "drop":
            for _ in range(self.searches):
                drop_points(aim, clouds, threat, self._steps, random, best)
                aim.avoid_rival(aim.latest_logits)
            return best

        # Behind outlier removal, points may also travel in groups that keep each other among the inliers.
        for size in sorted({1, group} if group <= (threat.points or group) else {1}):
            placing = Placing(aim, clouds, threat, size, random, best)
            for _ in range(self.searches):
                placing.search_afresh(self._steps)
                aim.avoid_rival(aim.latest_logits)
            aim.allow_all_rivals()
            placing.refine(self._steps)
        return best
