"""What the attacks that bisect the weight of a distance share."""

from typing import get_args

from pydantic import PositiveFloat, PositiveInt

from pcrobust import TargetableAttack
from pcrobust.attacks import Bound, WeightSearch


class WeightSearchAttack(TargetableAttack):
    bounds = get_args(Bound)  # it seeks the least distance, and leaves the radius to the referee
    keeps_limits = False

    rounds: PositiveInt
    steps: PositiveInt
    learning_rate: PositiveFloat

    @property
    def model_calls(self) -> int:
        return self.rounds * (self.steps + 1)

    def search(self, first_weight: float, highest_weight: float) -> WeightSearch:
        return WeightSearch(self.rounds, self.steps, self.learning_rate, first_weight, highest_weight)
