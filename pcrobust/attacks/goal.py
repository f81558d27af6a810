"""Losses that attacks share."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

# How far past the decision boundary an attack must get, so that rounding cannot undo its success.
SAFE_MARGIN = 1e-3


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """(B,): the label's logit minus the largest other one. Negative means misclassified."""
    own = logits.gather(1, labels[:, None])[:, 0]
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


@dataclass(frozen=True)
class Goal:
    """What an attack is after: `target`, for all clouds or for each. Without one, any class but the label."""

    labels: Tensor
    target: int | Tensor | None = None

    def select(self, indices: list[int]) -> Self:
        target = self.target[indices] if isinstance(self.target, Tensor) else self.target
        return type(self)(self.labels[indices], target)

    def margin(self, logits: Tensor) -> Tensor:
        """(B,): negative once the goal is reached."""
        classes, sign = self._classes_and_sign()
        return sign * margin(logits, classes)

    def reached(self, logits: Tensor) -> Tensor:
        return self.margin(logits) < -SAFE_MARGIN

    def cross_entropy(self, logits: Tensor) -> Tensor:
        """(B,), to minimise: the target's cross-entropy, or minus the label's."""
        classes, sign = self._classes_and_sign()
        return -sign * functional.cross_entropy(logits, classes, reduction="none")

    def log_odds(self, logits: Tensor) -> Tensor:
        """(B,): its gradient has the direction of `cross_entropy`'s, but confidence cannot erase it."""
        classes, sign = self._classes_and_sign()
        others = logits.scatter(1, classes[:, None], -torch.inf).logsumexp(1)
        return sign * (logits.gather(1, classes[:, None])[:, 0] - others)

    def _classes_and_sign(self) -> tuple[Tensor, Tensor]:
        classes = self.labels if self.target is None else torch.zeros_like(self.labels) + self.target
        return classes, torch.where(classes == self.labels, 1, -1)
