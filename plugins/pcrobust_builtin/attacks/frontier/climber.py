"""The search by exact trials on one cloud: propose edits, and keep those that the model says help."""

import sys
from dataclasses import dataclass

import numpy as np

from pcrobust import Threat
from pcrobust_builtin.attacks.frontier.budgets import LARGEST_RADIUS
from pcrobust_builtin.attacks.frontier.changes import Change, CleanCloud
from pcrobust_builtin.attacks.frontier.proposals import Edit, Proposals

TRIALS_PER_ROUND = 16
TEMPERATURE = 0.02  # of the rises in the loss that are accepted, in the loss's own unit
SHRINKING = 0.92  # of the radius, after each success under a threat that has none
FIRST_RATION = 12  # points


@dataclass(frozen=True)
class Effort:
    """In trials per cloud."""

    least: float  # before a search may be given up
    # After t trials, a search goes on while its margin is less than `horizon` / t of what it has gained.
    horizon: float
    most: float  # in one search
    patience: float  # after a success, for a cheaper one
    searches: int = 1

    def scaled(self, factor: float, searches: int) -> Effort:
        return Effort(
            factor * self.least, factor * self.horizon, factor * self.most, factor * self.patience, searches
        )


class Climber:
    def __init__(
        self,
        cloud: CleanCloud,
        start: np.ndarray,
        threat: Threat,
        most_points: int,
        random: np.random.Generator,
    ) -> None:
        self.cloud, self.result, self.proposals = cloud, start, Proposals(cloud, random)
        self._random, self._most_points, self._fewest = random, most_points, threat.radius is not None
        change = cloud.change_to(start)
        loosest = LARGEST_RADIUS if threat.mode == "drop" else cloud.reach(change) or 1
        self._radius = threat.radius or loosest
        self.closest_margin = self._first_margin = np.inf  # those of `result`, and of `start`
        self.first_success: int | None = None  # after how many trials of its search
        self._pace = 0.0
        self._searches: list[tuple[float, int]] = []  # the lowest margin and the trials of each earlier one
        self._lowest_margin, self.trials = np.inf, 0
        self.restart(change)

    def ration(self, most_points: int, pace: float) -> None:
        """Allow points only bit by bit, so that each is well placed. A higher `pace` takes longer."""
        self._most_points, self._pace = most_points, pace

    @property
    def _allowed_points(self) -> int:
        ration = FIRST_RATION * (1 + self.trials / self._pace) ** 1.7 if self._pace else np.inf
        return int(min(self._most_points, ration))

    def restart(self, change: Change) -> None:
        if self.trials:
            self._searches.append((self._lowest_margin, self.trials))
        self.change, self._loss = change, np.inf
        self._usefulness = np.zeros(len(change.sources))
        self._forced: list[Change] = [change]  # the best of these is taken, whatever its loss
        self._promising: list[Edit] = []
        self.trials = self._latest_success = 0
        self._lowest_margin = np.inf

    @property
    def broken(self) -> bool:
        return self.first_success is not None

    def left_gaining(self, horizon: float) -> bool:
        """Whether any of its searches ended with success within reach."""
        searches = [*self._searches, (self._lowest_margin, self.trials)]
        return not self.broken and any(self._gains(*search, horizon) for search in searches)

    def _gains(self, margin: float, trials: int, horizon: float) -> bool:
        """What a search has left to gain falls about as 1 / trials."""
        return margin * trials < horizon * (self._first_margin - margin)

    def goes_on(self, effort: Effort) -> bool:
        if self.trials >= effort.most or not self._most_points:
            return False
        if self.broken:
            return self.trials - self._latest_success < effort.patience
        has_more_points = self._allowed_points < self._most_points
        gains = self._gains(self._lowest_margin, self.trials, effort.horizon)
        return self.trials < effort.least or has_more_points or gains

    def propose(self) -> list[Change]:
        if self._forced:
            self._edits: list[list[Edit]] = [[] for _ in self._forced]
            self._tried = [self.cloud.within(change, self._radius) for change in self._forced]
            return self._tried
        # Edits that helped in the last round, but less than the best, often still do, and together.
        counts = sorted({1, 2, len(self._promising)} & {*range(1, len(self._promising) + 1)})
        self._edits = [self._promising[:count] for count in counts]
        may_grow = len(self.change.sources) < self._allowed_points
        while len(self._edits) < TRIALS_PER_ROUND:
            self._edits.append([self.proposals.draw(self.change, self._usefulness, self._radius, may_grow)])
        self._tried = [self.cloud.within(self._edited(edits), self._radius) for edits in self._edits]
        return self._tried

    def observe(self, losses: np.ndarray, margins: np.ndarray) -> int | None:
        """For the changes last proposed. A negative margin is a success. Returns the one that it moves to."""
        self.trials += len(losses)
        closest, best = int(margins.argmin()), int(losses.argmin())
        self._first_margin = margins[closest] if np.isinf(self._first_margin) else self._first_margin
        self._lowest_margin = min(self._lowest_margin, margins[closest])
        if margins[closest] < (0 if self.broken else self.closest_margin):
            self.result, self.closest_margin = self.cloud.applied(self._tried[closest]), margins[closest]
        if not self._forced:
            self._learn(losses, best)
        if margins[closest] < 0:
            self._move_to(closest, losses[closest])
            self._demand_more()
            return closest
        if self._forced or losses[best] < self._loss + self._random.exponential(TEMPERATURE):
            self._move_to(best, losses[best])
            return best
        return None

    def _edited(self, edits: list[Edit]) -> Change:
        change = self.change
        for edit in edits:
            slot = min(edit.slot, len(change.sources))
            is_free = (
                self.cloud.mode == "add"
                or edit.source not in change.without(np.arange(slot, len(change.sources))[:1]).sources
            )
            if is_free and slot < self._allowed_points:
                change = change.with_point(slot, edit.source, edit.place)
        return change

    def _learn(self, losses: np.ndarray, best: int) -> None:
        taken, self._promising = {edit.slot for edit in self._edits[best]}, []
        for index in losses.argsort(kind="stable"):
            edit, rise = self._edits[index][0], losses[index] - self._loss
            self.proposals.reward(edit.kind, -rise)
            if edit.relocates and edit.slot < len(self._usefulness):
                self._usefulness[edit.slot] += 0.3 * (rise - self._usefulness[edit.slot])
            is_new_point = edit.slot == len(self._usefulness)
            if (
                rise < 0
                and edit.kind != "again"
                and (is_new_point or edit.slot not in taken)
                and index != best
            ):
                taken.add(edit.slot)
                self._promising.append(
                    edit._replace(kind="again", slot=sys.maxsize if is_new_point else edit.slot)
                )

    def _move_to(self, index: int, loss: float) -> None:
        self.change, self._loss, self._forced = self._tried[index], loss, []
        if len(self.change.sources) != len(self._usefulness):
            self._usefulness = np.zeros(len(self.change.sources))

    def _demand_more(self) -> None:
        """The next success has to take fewer points or, under a threat without a radius, a smaller one."""
        self.first_success = self.trials if self.first_success is None else self.first_success
        self._latest_success, self._promising, count = self.trials, [], len(self.change.sources)
        if not self._fewest:
            self._radius, self._forced = SHRINKING * self.cloud.reach(self.change), [self.change]
            self._most_points *= self._radius > 0
            return
        shed = 1 + count // 24
        self._most_points = max(0, count - shed)
        slots = np.resize(self._random.permutation(count), (min(count, TRIALS_PER_ROUND), shed))
        self._forced = [self.change.without(some) for some in slots]
