"""How many trials a cloud gets, and what more of them would bring."""

import math
from dataclasses import astuple, dataclass

# What a search has left to gain after t trials is typically the larger of two amounts: QUICK / t of what
# its trials have gained, and the root of SLOW / t of all that it has gained.
# Both are rough fits to searches on PointNet++, with training clouds.
QUICK, SLOW = 500, 40
LUCK = 2  # few of those searches gained more than this many times the typical amount


@dataclass(frozen=True)
class Effort:
    """In trials per cloud."""

    least: float  # before a search may be given up
    most: float
    patience: float  # after a success, for a cheaper one
    hope: float = 1  # how many trials count as one, when judging what is left to gain

    def scaled(self, factor: float) -> Effort:
        return Effort(*(factor * trials for trials in astuple(self)))


@dataclass
class Progress:
    """The margins that a search has seen on one cloud."""

    origin: float = math.inf  # before any search that led to this one
    first: float = math.inf  # at its start
    lowest: float = math.inf
    trials: int = 0
    fewest_to_judge: float = 0  # trials

    def record(self, trials: int, margin: float) -> None:
        self.first = margin if math.isinf(self.first) else self.first
        self.origin = self.first if math.isinf(self.origin) else self.origin
        self.lowest, self.trials = min(self.lowest, margin), self.trials + trials

    @property
    def gaining(self) -> bool:
        """Whether a typical search would succeed from here if it went on, or it is too early to tell."""
        return self.trials < self.fewest_to_judge or self.lowest < self._left_to_gain(1)

    def deserves_more(self, effort: Effort) -> bool:
        return self.trials < effort.least or self.lowest < LUCK * self._left_to_gain(effort.hope)

    def _left_to_gain(self, hope: float) -> float:
        quick = (self.first - self.lowest) * QUICK * hope / self.trials
        return max(quick, (self.origin - self.lowest) * math.sqrt(SLOW * hope / self.trials))
