"""Splitting clouds of any sizes into batches."""

from collections.abc import Iterator, Sequence

import numpy as np


def batches(clouds: Sequence[np.ndarray], most_points: int) -> Iterator[list[int]]:
    """Groups of indices, of similar sizes, that hold at most `most_points` once padded (or one cloud)."""
    batch: list[int] = []
    for index in sorted(range(len(clouds)), key=lambda i: len(clouds[i])):
        if batch and (len(batch) + 1) * len(clouds[index]) > most_points:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
