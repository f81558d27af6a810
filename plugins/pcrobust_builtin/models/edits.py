"""What the networks' incremental forms share."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from pcrobust import Classifier, Clouds
from pcrobust.models import Prepared
from pcrobust.nn import equal_rows

_AT_ONCE = 16  # clouds


class Committed(Protocol):
    """What a network keeps of one cloud. It starts from a cloud with no points."""

    def pooled(self, points: Tensor, commits: bool = False) -> Tensor:
        """A pool's output for `points` (N, C). With `commits`, it keeps those from now on."""


class OneByOne(Prepared):
    """Scores each edit on its own, from what is committed of its cloud.

    `finish` gives the logits for a batch of inputs and what was pooled of them.
    """

    incremental = True

    def __init__(
        self,
        start: Callable[[], Committed],
        network_input: Callable[[Clouds], Tensor],
        finish: Callable[[Tensor, Tensor], Tensor],
    ) -> None:
        self._start, self._input, self._finish = start, network_input, finish
        self._clouds: dict[str, Committed] = {}
        self._latest: list[tuple[str, Tensor]] = []

    @torch.no_grad()
    def logits(self, edited: Clouds) -> Tensor:
        inputs = self._input(edited)
        parts = zip(edited.ids, inputs, edited.lengths.tolist(), strict=True)
        self._latest = [(name, points[:length]) for name, points, length in parts]
        for name, points in self._latest:
            if name not in self._clouds:
                self._clouds[name] = self._start()
                self._clouds[name].pooled(points, commits=True)
        pooled = torch.stack([self._clouds[name].pooled(points) for name, points in self._latest])
        return torch.cat(list(map(self._finish, inputs.split(_AT_ONCE), pooled.split(_AT_ONCE), strict=True)))

    @torch.no_grad()
    def commit(self, indices: Sequence[int]) -> None:
        for name, points in map(self._latest.__getitem__, indices):
            self._clouds[name].pooled(points, commits=True)


def kept_rows(known: Tensor, points: Tensor) -> Tensor:
    """For each of `points` (..., N, C), its row in `known`, or -1 if it is new.

    The rows rise: a copy, or a point that has changed its place in the order, counts as new.
    """
    rows = equal_rows(known, points)
    # Otherwise one point that jumps ahead would make new all those that it passes.
    later = functional.pad(rows, (0, 2), value=len(known))
    rows = rows.masked_fill(rows > later[..., 1:-1].maximum(later[..., 2:]), -1)
    earlier = functional.pad(rows.cummax(-1).values[..., :-1], (1, 0), value=-1)
    return rows.masked_fill(rows <= earlier, -1)


def updated(committed: Tensor, was: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    """The committed values of the points that `was` those rows, with `values` at `rows`."""
    if not len(committed):
        return values[: len(was)]
    return committed.index_select(0, was.clamp(min=0)).index_copy_(0, rows, values)


def has_edits(network: Classifier, clouds: Clouds) -> bool:
    """A GPU scores a batch of whole clouds sooner than it would find out what has changed."""
    return clouds.xyz.device.type == "cpu" and not network.training and network.density == 1
