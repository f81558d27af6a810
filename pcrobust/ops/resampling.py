"""Farthest point sampling of many clouds that share nearly all their points, on a CPU."""

import numpy as np
import torch
from torch import Tensor

from pcrobust.ops.kernels import equal_rows, sort_keys
from pcrobust.ops.neighbours import farthest_points

_MOST_POINTS = 2560  # beyond it, the table of distances no longer pays


class Resampler:
    """Keeps the distances within one cloud (N, 3), so that sampling its edits only looks them up."""

    def __init__(self, xyz: Tensor) -> None:
        self._xyz, self._table = xyz, np.zeros((0, 0), np.float32)

    def farthest_points(self, edited: Tensor, count: int) -> Tensor:
        """That function's rows, for `edited` (E, M, 3). Of equally far points it may choose another."""
        places, size = equal_rows(self._xyz, edited), len(self._xyz)
        _, first, numbers = np.unique(
            sort_keys(edited[places < 0]).numpy(), return_index=True, return_inverse=True
        )
        if size + len(first) > _MOST_POINTS:
            return farthest_points(edited, count)
        table = self._table_with(edited[places < 0][first.tolist()])
        places[places < 0] = size + torch.from_numpy(numbers)
        rows = torch.zeros(len(edited), len(table), dtype=torch.long)
        rows.scatter_reduce_(
            1, places, torch.arange(edited.shape[1]).expand_as(places), "amin", include_self=False
        )
        gap_sq = np.full(rows.shape, -1, table.dtype)  # so a point that an edit lacks is never the farthest
        np.put_along_axis(gap_sq, places.numpy(), np.inf, 1)
        chosen, fetched = np.empty((count, len(edited)), np.int64), np.empty_like(gap_sq)
        chosen[0] = places[:, 0].numpy()
        for step in range(1, count):
            np.minimum(gap_sq, table.take(chosen[step - 1], 0, fetched, "clip"), out=gap_sq)
            gap_sq.argmax(1, chosen[step])
        # Once every point is taken, the first repeats.
        distinct = torch.from_numpy((gap_sq >= 0).sum(1))
        return rows.gather(1, torch.from_numpy(chosen.T)) * (torch.arange(count) < distinct[:, None])

    def _table_with(self, new: Tensor) -> np.ndarray:
        size, points = len(self._xyz), torch.cat([self._xyz, new]).numpy()
        if len(points) > len(self._table):
            self._table = np.zeros((len(points) + 16,) * 2, points.dtype)
            self._table[:size, :size] = _squared_distances(points[:size], points[:size])
        self._table[size : len(points), : len(points)] = between = _squared_distances(points[size:], points)
        self._table[: len(points), size : len(points)] = between.T
        return self._table


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Summed in the order in which `farthest_points` does, so that they round alike."""
    x, y, z = (np.square(first[:, None, axis] - second[:, axis]) for axis in range(3))
    return x + y + z
