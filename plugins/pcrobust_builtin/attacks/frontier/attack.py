"""The `frontier` plugin."""

from pydantic import Field, PositiveInt
from torch import Tensor

from pcrobust import Classifier, CloudRandom, Clouds, TargetableAttack, Threat
from pcrobust_builtin.attacks.frontier.aim import Aim
from pcrobust_builtin.attacks.frontier.best import Best
from pcrobust_builtin.attacks.frontier.dropping import drop_points
from pcrobust_builtin.attacks.frontier.placing import CYCLE, place_points


class Frontier(TargetableAttack):
    """The fewest points within the threat's radius or, without one, the least distance for its points."""

    name = "frontier"
    modes = ("move", "add", "drop")
    default_threat = Threat(points=10, radius=0.1)

    steps: int = Field(100, ge=CYCLE)
    """Gradient steps in each search. In drop mode: its tries at restoring points."""
    searches: PositiveInt = 2
    """Independent searches. Each avoids the classes that earlier ones went for."""

    @property
    def model_calls(self) -> int:
        return self.searches * self.steps

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        aim, best = Aim(model, clouds, self.goal(model, labels)), Best(clouds)
        # Behind outlier removal, points may also travel in groups that keep each other among the inliers.
        groups = (
            {1, model.inlier_group} if model.inlier_group <= (threat.points or model.inlier_group) else {1}
        )
        for _ in range(self.searches):
            if threat.mode == "drop":
                drop_points(aim, clouds, threat, self.steps, random, best)
            else:
                for group in sorted(groups):
                    place_points(aim, clouds, threat, group, self.steps, random, best)
            aim.avoid_latest_rival()
        return best.clouds
