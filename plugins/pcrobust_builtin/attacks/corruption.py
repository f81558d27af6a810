"""Damage like that of real scans. It does not look at the model."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import torch
from pydantic import Field
from scipy.spatial import ConvexHull, KDTree
from torch import Tensor

from pcrobust import Attack, Classifier, CloudRandom, Clouds, Threat
from pcrobust.attacks import with_normals_mapped

Kind = Literal["occlusion", "density", "dropout", "jitter", "outliers", "clutter", "scale"]
Random = np.random.Generator

_CAMERA_DISTANCE, _HOLES = 3.0, 3


class Corruption(Attack):
    """Scan-like damage of seven kinds at five severities."""

    name = "corruption"
    modes = ("corrupt",)
    default_threat = Threat(mode="corrupt")
    needs_gradients = False

    kind: Kind | None = None
    """occlusion, density, dropout, jitter, outliers, clutter or scale. Default: a random one per cloud."""
    severity: int | None = Field(None, ge=1, le=5)
    """From 1 to 5. Default: a random one per cloud."""

    @property
    def model_calls(self) -> int:
        return 1

    def run(
        self, model: Classifier, clouds: Clouds, labels: Tensor, threat: Threat, random: CloudRandom
    ) -> Clouds:
        damaged = []
        for cloud, seed in zip(clouds.to_arrays(), (2**24 * random.uniform(3)).long().tolist(), strict=True):
            stream = np.random.default_rng(seed)
            kind, severity = stream.choice(get_args(Kind)), int(stream.integers(1, 6))
            damaged.append(_DAMAGE[self.kind or kind](cloud, self.severity or severity, stream))
        return Clouds.from_arrays(damaged, clouds.ids, clouds.xyz.device)


def _occlusion(cloud: np.ndarray, severity: int, random: Random) -> np.ndarray:
    """What one camera sees, by hidden point removal (Katz, Tal and Basri, 2007)."""
    if len(cloud) < 4:
        return cloud
    rays = cloud[:, :3] - _CAMERA_DISTANCE * _directions(1, random)
    mirror = 10 ** (2.8 - 0.3 * severity)  # a smaller one also hides hollows and grazing surfaces
    flipped = rays * (2 * mirror / np.linalg.norm(rays, axis=1, keepdims=True) - 1)
    hull = ConvexHull(np.vstack([flipped, np.zeros(3)]), qhull_options="QJ")  # QJ copes with flat clouds
    return cloud[np.sort(hull.vertices[hull.vertices < len(cloud)])]


def _density(cloud: np.ndarray, severity: int, random: Random) -> np.ndarray:
    """Points thin out with their distance from a scanner at the edge of the unit ball."""
    distance = np.linalg.norm(cloud[:, :3] - _directions(1, random), axis=1)
    return _without_first(cloud, random.exponential(size=len(cloud)) / (distance**3 + 1e-9), 0.15 * severity)


def _dropout(cloud: np.ndarray, severity: int, random: Random) -> np.ndarray:
    centres = cloud[random.integers(len(cloud), size=_HOLES), :3]
    return _without_first(cloud, KDTree(centres).query(cloud[:, :3])[0], 0.1 * severity)


def _jitter(cloud: np.ndarray, severity: int, random: Random) -> np.ndarray:
    return np.hstack([cloud[:, :3] + random.normal(0, 0.01 * severity, (len(cloud), 3)), cloud[:, 3:]])


def _outliers(cloud: np.ndarray, severity: int, random: Random) -> np.ndarray:
    count = max(1, round(0.01 * severity * len(cloud)))
    return _with_added(cloud, _directions(count, random) * random.random((count, 1)) ** (1 / 3), random)


def _clutter(cloud: np.ndarray, severity: int, random: Random) -> np.ndarray:
    """A patch of the floor under the object, and of a wall that touches it."""
    count, turn = max(1, round(0.1 * severity * len(cloud))), random.uniform(0, 2 * np.pi)
    frame = np.array([[np.cos(turn), 0, np.sin(turn)], [0, 1, 0], [-np.sin(turn), 0, np.cos(turn)]])
    own = cloud[:, :3] @ frame.T
    low, high = own.min(0), own.max(0)
    reach = 0.04 * severity * np.array([1, 0, 1])
    points = random.uniform(low - reach * (0, 0, 1), high + reach, (count, 3))
    points[::2, 1], points[1::2, 0] = low[1], low[0]
    return _with_added(cloud, points @ frame, random)


def _scale(cloud: np.ndarray, severity: int, random: Random) -> np.ndarray:
    stretch = (1 + 0.2 * severity) ** random.uniform(-1, 1, 3)
    xyz = cloud[:, :3] * stretch
    stretched = np.hstack([xyz / np.linalg.norm(xyz, axis=1).max(), cloud[:, 3:]])
    return with_normals_mapped(torch.from_numpy(stretched)[None], torch.from_numpy(np.diag(stretch))[None])[
        0
    ].numpy()


_DAMAGE: dict[str, Callable[[np.ndarray, int, Random], np.ndarray]] = {
    "occlusion": _occlusion,
    "density": _density,
    "dropout": _dropout,
    "jitter": _jitter,
    "outliers": _outliers,
    "clutter": _clutter,
    "scale": _scale,
}


def _directions(count: int, random: Random) -> np.ndarray:
    vectors = random.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _without_first(cloud: np.ndarray, order: np.ndarray, share: float) -> np.ndarray:
    return np.delete(cloud, np.argsort(order, kind="stable")[: int(share * len(cloud))], 0)


def _with_added(cloud: np.ndarray, xyz: np.ndarray, random: Random) -> np.ndarray:
    """Among the other rows, as in a scan: some networks overlook the last ones."""
    extra = cloud[KDTree(cloud[:, :3]).query(xyz)[1], 3:]
    return np.insert(cloud, random.integers(len(cloud) + 1, size=len(xyz)), np.hstack([xyz, extra]), 0)
