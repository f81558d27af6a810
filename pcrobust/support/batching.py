"""Splitting clouds of any sizes into batches that fit the device."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pcrobust.errors import EvaluationError
from pcrobust.support.devices import lacks_memory


@dataclass
class Batcher:
    most_points: int  # in a padded batch of several clouds; it falls whenever the device runs out of memory

    def map[T](
        self, work: Callable[[list[int]], T], clouds: Sequence[np.ndarray]
    ) -> Iterator[tuple[list[int], T]]:
        """The indices of each batch of similar sizes, and what `work` made of them."""
        order, start = sorted(range(len(clouds)), key=lambda i: len(clouds[i])), 0
        while start < len(order):
            end = start + 1
            while end < len(order) and (end + 1 - start) * len(clouds[order[end]]) <= self.most_points:
                end += 1
            batch, size = order[start:end], len(clouds[order[end - 1]])
            try:
                result = work(batch)
            except (RuntimeError, MemoryError) as error:
                if not lacks_memory(error):
                    raise
                if len(batch) == 1:
                    raise EvaluationError(
                        f"one cloud of {size:,} points does not fit the device's memory"
                    ) from None
                self.most_points = len(batch) // 2 * size
                continue
            yield batch, result
            start = end


def per_cloud(
    work: Callable[[list[int]], torch.Tensor], clouds: Sequence[np.ndarray], most_points: int
) -> torch.Tensor:
    """On the CPU and in the order of `clouds`: the values per cloud that `work` gives for a batch."""
    batches, values = zip(*Batcher(most_points).map(work, clouds), strict=True)
    return torch.cat(values).cpu()[np.argsort(np.concatenate(batches))]
