"""The `frontier` plugin."""

from dataclasses import replace

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import Searched, has_only_pools
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.changes import CleanCloud
from pcrobust_builtin.attacks.frontier.climber import FIRST_RATION, Climber
from pcrobust_builtin.attacks.frontier.effort import Effort, Progress
from pcrobust_builtin.attacks.frontier.gradient_searches import GradientSearches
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
        return (self.searches + 1) * self._gradients.steps

    @property
    def _gradients(self) -> GradientSearches:
        return GradientSearches(max(CYCLE, round(self.effort * self.steps)), self.searches)

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        goal, prices_points = self.goal(model, labels), model.differentiable and has_only_pools(model, clouds)
        aim = Aim(model, clouds, goal, prices_points)
        if model.random:  # a trial would measure its noise
            return self._gradients.in_full(aim, clouds, threat, random)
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
            start = self._gradients.in_full(aim, clouds, threat, random)
        elif trust != "none":
            start = self._gradients.rough(aim, clouds, threat, random)
        if trust == "some" and threat.radius:
            start = self._regrown(aim, clouds, start, threat, random)
        effort, trials = TRIALS.scaled(self.effort), Trials(aim, clouds, start, threat, random)
        if trust == "full":
            effort = replace(effort, least=self.effort * CONFIRMING_TRIALS, patience=0)
        else:  # what a poor gradient gained is a sign of more to come
            for climber, margin in zip(trials.climbers, aim.clean_margins.tolist(), strict=True):
                climber.progress = Progress(origin=margin, fewest_to_judge=TRIALS.least)
        if trust == "some" and not in_full:
            for row, guesses in self._gradients.further_rough(aim, clouds, start, threat, random).items():
                trials.climbers[row].consider(guesses)
        trials.run(effort, follows_gradients=trust != "none")
        return trials.climbers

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
        seedlings = self._gradients.rough(
            aim, some, threat.model_copy(update={"points": FIRST_RATION}), random
        )
        trials = Trials(aim, some, seedlings, threat, random)
        for row, climber in zip(rows, trials.climbers, strict=True):
            climber.ration(counts[row] - 1, self.effort * PACE)
        trials.run(GROWING.scaled(self.effort), follows_gradients=True)
        for row, climber in zip(rows, trials.climbers, strict=True):
            results[row] = climber.result if climber.broken else results[row]
        return Clouds.from_arrays(results, clouds.ids, clouds.xyz.device)
