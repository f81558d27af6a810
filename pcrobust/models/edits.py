"""Scoring many small edits of the same clouds."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pcrobust.clouds import Clouds


class Prepared:
    """What `Classifier.prepare` gives. This plain form runs the whole model on each edited cloud.

    A network may subclass it, and compute only what differs from the clouds that were last committed.
    """

    incremental = False

    def __init__(self, forward: Callable[[Clouds], Tensor], batch_points: int) -> None:
        self._forward, self._batch_points = forward, batch_points

    def logits(self, edited: Clouds) -> Tensor:
        """(E, classes) for E edited clouds. Each has the id of the prepared cloud that it is an edit of."""
        step, indices = max(1, self._batch_points // edited.xyz.shape[1]), range(len(edited))
        return torch.cat(
            [self._forward(edited.select(indices[start : start + step])) for start in indices[::step]]
        )

    def commit(self, indices: Sequence[int]) -> None:
        """Say which of the latest edits the next ones will build on. That can save time, and nothing else."""


class Mapped(Prepared):
    """`inner`, behind a change of frame."""

    def __init__(self, inner: Prepared, mapping: Callable[[Clouds], Clouds]) -> None:
        self._inner, self._mapping, self.incremental = inner, mapping, inner.incremental

    def logits(self, edited: Clouds) -> Tensor:
        return self._inner.logits(self._mapping(edited))

    def commit(self, indices: Sequence[int]) -> None:
        self._inner.commit(indices)
