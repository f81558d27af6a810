"""The search by exact trials on one cloud: propose edits, and keep those that the model says help."""

import sys
from collections.abc import Sequence

import numpy as np

from pcrobust import Threat
from pcrobust_builtin.attacks.frontier.budgets import LARGEST_RADIUS
from pcrobust_builtin.attacks.frontier.changes import Change, CleanCloud
from pcrobust_builtin.attacks.frontier.effort import Effort, Progress
from pcrobust_builtin.attacks.frontier.proposals import Edit, Proposals

TRIALS_PER_ROUND = 16
TEMPERATURE = 0.02  # of the rises in the loss that are accepted, in the loss's own unit
SHRINKING = 0.92  # of the radius, after each success under a threat that has none
FIRST_RATION = 12  # points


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
        self.progress = Progress()
        self.first_success: int | None = None  # after how many trials
        self._pace = 0.0
        self.change, self._loss = change, np.inf
        self._usefulness = np.zeros(len(change.sources))
        self._forced: list[Change] = [change]  # the best of these is taken, whatever its loss
        self._promising: list[Edit] = []
        self._latest_success = 0

    def consider(self, guesses: Sequence[np.ndarray]) -> None:
        """Start from the best of `start` and these."""
        self._forced += map(self.cloud.change_to, guesses)

    def ration(self, most_points: int, pace: float) -> None:
        """Allow points only bit by bit, so that each is well placed. A higher `pace` takes longer."""
        self._most_points, self._pace = most_points, pace

    @property
    def _allowed_points(self) -> int:
        ration = FIRST_RATION * (1 + self.progress.trials / self._pace) ** 1.7 if self._pace else np.inf
        return int(min(self._most_points, ration))

    @property
    def broken(self) -> bool:
        return self.first_success is not None

    def goes_on(self, effort: Effort) -> bool:
        if self.progress.trials >= effort.most or not self._most_points:
            return False
        if self.broken:
            return self.progress.trials - self._latest_success < effort.patience
        return self._allowed_points < self._most_points or self.progress.deserves_more(effort)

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
        closest, best = int(margins.argmin()), int(losses.argmin())
        if margins[closest] < (0 if self.broken else self.progress.lowest):
            self.result = self.cloud.applied(self._tried[closest])
        self.progress.record(len(losses), float(margins[closest]))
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
        self.first_success = self.progress.trials if self.first_success is None else self.first_success
        self._latest_success, self._promising, count = self.progress.trials, [], len(self.change.sources)
        if not self._fewest:
            self._radius, self._forced = SHRINKING * self.cloud.reach(self.change), [self.change]
            self._most_points *= self._radius > 0
            return
        shed = 1 + count // 24
        self._most_points = max(0, count - shed)
        slots = np.resize(self._random.permutation(count), (min(count, TRIALS_PER_ROUND), shed))
        self._forced = [self.change.without(some) for some in slots]
