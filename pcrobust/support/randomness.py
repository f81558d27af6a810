"""Random draws that depend on the seed and a cloud's id, and leave global state alone."""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pcrobust.support.devices import as_current
from pcrobust.support.hashing import derive_seed


class CloudRandom:
    """An attack's random source. Each call returns (B, *shape), with one stream per cloud.

    Put the points axis first in `shape`: a cloud's draws then depend neither on the other clouds
    in its batch nor on padding.
    """

    def __init__(self, seed: int, ids: Sequence[str], device: torch.device | str = "cpu") -> None:
        self._seeds = [derive_seed(seed, cloud_id) for cloud_id in ids]
        self._device = device
        self._calls = 0

    def select(self, indices: Sequence[int]) -> Self:
        """The streams of some of the clouds, from where they stand."""
        some = copy.copy(self)
        some._seeds = [self._seeds[index] for index in indices]
        return some

    def uniform(self, *shape: int) -> Tensor:
        """Uniform in [0, 1)."""
        return self._draw(lambda stream: stream.random(shape, dtype=np.float32))

    def normal(self, *shape: int) -> Tensor:
        """Standard normal."""
        return self._draw(lambda stream: stream.standard_normal(shape, dtype=np.float32))

    def _draw(self, draw: Callable[[np.random.Generator], np.ndarray]) -> Tensor:
        self._calls += 1
        draws = [draw(np.random.default_rng([seed, self._calls])) for seed in self._seeds]
        return torch.from_numpy(np.stack(draws)).to(self._device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators that foreign code may use, and put their states back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with as_current(device), torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
