"""The `frontier` plugin."""

from contextlib import suppress

from pydantic import Field, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust.attacks import Best, NoPools
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.dropping import drop_points
from pcrobust_builtin.attacks.frontier.placing import Placing
from pcrobust_builtin.attacks.frontier.trials import CYCLE


class Frontier(TargetableAttack):
    """The fewest points within the threat's radius or, without one, the least distance for its points."""

    name = "frontier"
    version = 2
    modes = ("move", "add", "drop")
    cross_checked = True
    default_threat = Threat(points=10, radius=0.1)

    steps: int = Field(48, ge=CYCLE)
    """Gradient steps in each search. In drop mode: its tries at restoring points."""
    searches: PositiveInt = 3
    """Independent searches. Each avoids the classes that earlier ones went for. One more refines the best."""

    @property
    def model_calls(self) -> int:
        return (self.searches + 1) * self.steps

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        aim = Aim(model, clouds, self.goal(model, labels))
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
                drop_points(aim, clouds, threat, self.steps, random, best)
                aim.avoid_latest_rival()
            return best

        # Behind outlier removal, points may also travel in groups that keep each other among the inliers.
        for size in sorted({1, group} if group <= (threat.points or group) else {1}):
            placing = Placing(aim, clouds, threat, size, random, best)
            for _ in range(self.searches):
                placing.search_afresh(self.steps)
                aim.avoid_latest_rival()
            aim.allow_all_rivals()
            placing.refine(self.steps)
        return best
