"""Ways to alter one point of a change, drawn as often as they have lately paid."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcrobust_builtin.attacks.frontier.changes import Change, CleanCloud

NUDGES = 0.12, 1.2  # the shortest and the longest, in radii
BESIDE = 0.7  # the spread around a useful point, in radii
EARLY = 64  # the rows that count as early
MEMORY = 0.995  # per trial, of what each kind has paid
LEAST_SHARE = 0.3  # of the trials, spread evenly over the kinds


class Edit(NamedTuple):
    kind: str
    slot: int
    source: int
    place: np.ndarray

    @property
    def relocates(self) -> bool:
        """If so, the rise in the loss tells how useful the point was where it stood."""
        return self.kind in ("beside", "steep", "anywhere")


class Proposals:
    """Some kinds follow the gradient and some do not, so one that misleads soon loses its share."""

    def __init__(self, cloud: CleanCloud, random: np.random.Generator) -> None:
        self._cloud, self._random = cloud, random
        self._outward = _unit(cloud.xyz - cloud.xyz[cloud.neighbours].mean(1))
        self._uphill, self._slot_uphill = np.zeros_like(cloud.xyz), np.zeros((0, 3))
        self._usefulness = np.zeros(0)
        self._chances = np.ones(len(cloud.xyz)).cumsum()
        kinds: dict[str, Callable[[Change, int, float], tuple[int, np.ndarray]]] = {}
        if cloud.mode != "drop":
            kinds |= {"nudge": self._nudge, "climb": self._climb, "beside": self._beside}
            kinds |= {"steep": self._steep, "anywhere": self._anywhere}
        if cloud.mode != "add" and not cloud.tethered:
            kinds |= {"source": self._steep_source, "near source": self._near_source}
            kinds |= {"early source": self._early_source}
        self._kinds = kinds
        self._paid, self._tried = dict.fromkeys(self._kinds, 1e-9), dict.fromkeys(self._kinds, 1.0)

    def follow(self, on_clean: np.ndarray, on_slots: np.ndarray) -> None:
        """Take the way uphill for the clean points (N, 3) and for the changed ones (K, 3)."""
        self._uphill, self._slot_uphill = _unit(on_clean), _unit(on_slots)
        steepness = np.linalg.norm(on_clean.astype(float), axis=1) ** 2
        self._chances = (steepness + 1e-3 * steepness.mean() + 1e-200).cumsum()

    def draw(self, change: Change, usefulness: np.ndarray, radius: float, may_grow: bool) -> Edit:
        rates = np.array([self._paid[kind] / self._tried[kind] for kind in self._kinds])
        shares = (1 - LEAST_SHARE) * rates / rates.sum() + LEAST_SHARE / len(rates)
        kind = list(self._kinds)[self._pick(shares.cumsum())]
        self._usefulness, count = usefulness, len(change.sources)
        if not count:
            kind = "source" if self._cloud.mode == "drop" else "anywhere"
        if kind in ("nudge", "climb") or (kind.endswith("source") and self._cloud.mode == "move"):
            slot = int(self._random.integers(count))
        else:
            rivals = self._random.integers(max(1, count), size=2)
            slot = count if may_grow else int(rivals[usefulness[rivals].argmin()])
        return Edit(kind, slot, *self._kinds[kind](change, slot, radius))

    def reward(self, kind: str, gain: float) -> None:
        if kind in self._paid:
            self._paid[kind] = MEMORY * self._paid[kind] + max(gain, 0)
            self._tried[kind] = MEMORY * self._tried[kind] + 1

    def _nudge(
        self, change: Change, slot: int, radius: float, lead: np.ndarray | float = 0
    ) -> tuple[int, np.ndarray]:
        step = radius * np.exp(self._random.uniform(*np.log(NUDGES)))
        return change.sources[slot], change.places[slot] + step * _unit(lead + self._noise())

    def _climb(self, change: Change, slot: int, radius: float) -> tuple[int, np.ndarray]:
        return self._nudge(
            change, slot, radius, 2 * self._slot_uphill[slot] if slot < len(self._slot_uphill) else 0
        )

    def _beside(self, change: Change, slot: int, radius: float) -> tuple[int, np.ndarray]:
        rivals = self._random.integers(len(change.sources), size=2)
        useful = rivals[self._usefulness[rivals].argmax()]
        row = self._random.choice(self._cloud.neighbours[change.sources[useful]])
        return self._source(change, slot, row), change.places[useful] + BESIDE * radius * self._random.normal(
            size=3
        )

    def _steep(self, change: Change, slot: int, radius: float) -> tuple[int, np.ndarray]:
        row = self._pick(self._chances)
        return self._source(change, slot, row), self._cloud.xyz[row] + radius * _unit(
            self._uphill[row] + 0.5 * self._noise()
        )

    def _anywhere(self, change: Change, slot: int, radius: float) -> tuple[int, np.ndarray]:
        row = int(self._random.integers(len(self._cloud.xyz)))
        return self._source(change, slot, row), self._cloud.xyz[row] + radius * _unit(
            self._outward[row] + self._noise()
        )

    def _steep_source(self, change: Change, slot: int, radius: float) -> tuple[int, np.ndarray]:
        return self._pick(self._chances), _place(change, slot)

    def _near_source(self, change: Change, slot: int, radius: float) -> tuple[int, np.ndarray]:
        row = self._random.choice(self._cloud.neighbours[self._random.choice(change.sources)])
        return row, _place(change, slot)

    def _early_source(self, change: Change, slot: int, radius: float) -> tuple[int, np.ndarray]:
        """Sampling starts at the first point, and a full ball ignores the later ones."""
        return int(min(EARLY, len(self._cloud.xyz)) ** self._random.uniform()) - 1, _place(change, slot)

    def _source(self, change: Change, slot: int, row: int) -> int:
        """A point that may roam keeps its source when it goes elsewhere."""
        return row if self._cloud.tethered or slot == len(change.sources) else change.sources[slot]

    def _pick(self, cumulative: np.ndarray) -> int:
        return int(np.searchsorted(cumulative, self._random.uniform(0, cumulative[-1])))

    def _noise(self) -> np.ndarray:
        return _unit(self._random.normal(size=3))


def _place(change: Change, slot: int) -> np.ndarray:
    return change.places[slot] if slot < len(change.places) else np.zeros(3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)
