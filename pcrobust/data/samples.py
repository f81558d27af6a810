"""Labelled clouds, as a dataset gives them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from pcrobust.errors import InputError
from pcrobust.support.files import printable
from pcrobust.support.hashing import derive_seed, digest, digest_arrays

MAX_POINTS = 65_536
FINGERPRINT_LENGTH = 12


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked clouds with labels and stable ids. Build one with `Samples.of`."""

    points: Sequence[np.ndarray]  # one (n, 3 + C) array per cloud
    labels: np.ndarray
    ids: Sequence[str]
    class_names: Sequence[str] | None = None
    # By id: a hash of what a cloud was read from, which stays when it is thinned or turned in another way.
    origins: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        points: Iterable[Any],
        labels: Any,
        ids: Iterable[object] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> Self:
        """Check arrays or tensors and hold them. Without `ids`, a cloud's id is its position."""
        clouds = list(points)
        names = [printable(str(name)) for name in (range(len(clouds)) if ids is None else ids)]
        numbers = _as_array(labels, "the labels").reshape(-1)
        if not clouds:
            raise InputError("there are no clouds")
        if not len(clouds) == len(numbers) == len(names):
            other = f"{len(numbers)} labels" if len(numbers) != len(clouds) else f"{len(names)} ids"
            raise InputError(f"there are {len(clouds)} clouds but {other}")
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} clouds have the id {name!r}")
        arrays = [_checked_cloud(cloud, name) for cloud, name in zip(clouds, names, strict=True)]
        if len({array.shape[1] for array in arrays}) > 1:
            raise InputError("the clouds differ in their number of channels")
        _check_labels(numbers, names, None if class_names is None else len(class_names), "the dataset")
        classes = None if class_names is None else [printable(str(name)) for name in class_names]
        return cls(arrays, numbers.astype(np.int64), names, classes)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def digest(self) -> str:
        return digest(list(self.ids), digest_arrays([self.labels, *self.points]))

    @cached_property
    def fingerprints(self) -> list[set[str]]:
        """Per cloud, short hashes by which it can be recognised among training clouds."""
        return [
            {fingerprint(cloud), self.origins.get(name, "")} - {""}
            for name, cloud in zip(self.ids, self.points, strict=True)
        ]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after another. They must number their classes alike."""
        points = [cloud for part in parts for cloud in part.points]
        ids = [name for part in parts for name in part.ids]
        whole = cls.of(points, np.concatenate([part.labels for part in parts]), ids, parts[0].class_names)
        return replace(
            whole, origins={name: origin for part in parts for name, origin in part.origins.items()}
        )

    def select(self, indices: Iterable[int]) -> Self:
        index = list(indices)
        points, ids = [self.points[i] for i in index], [self.ids[i] for i in index]
        origins = {name: self.origins[name] for name in ids if name in self.origins}
        return type(self)(points, self.labels[index], ids, self.class_names, origins)

    def sample(self, seed: int, limit: int | None) -> Self:
        """The clouds in a seeded order, cut at `limit`. A larger limit extends a smaller one."""
        order = sorted(range(len(self)), key=lambda i: derive_seed("sample", seed, self.ids[i]))
        return self.select(order[:limit])

    def labelled_for(self, classes: int, class_names: Sequence[str] | None) -> Self:
        """These clouds with a model's class numbers, matched by name where both have names."""
        if class_names is None or self.class_names is None:
            _check_labels(self.labels, self.ids, classes, "the model")
            return self
        # An exact name goes first, in case two classes differ only in their spelling.
        number = {class_key(name): index for index, name in enumerate(class_names)}
        number |= {name: index for index, name in enumerate(class_names)}
        used = [
            name if name in number else class_key(name) for name in (self.class_names[i] for i in self.labels)
        ]
        if missing := sorted(set(used) - set(number)):
            raise InputError(f"the model was not trained on the classes {', '.join(missing)}")
        return replace(self, labels=np.array([number[name] for name in used]), class_names=class_names)


def fingerprint(cloud: np.ndarray) -> str:
    return digest_arrays([cloud[:, :3].astype(np.float32)])[:FINGERPRINT_LENGTH]


def class_key(name: str) -> str:
    """The same for `Night Stand`, `night-stand` and `night_stand`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def _as_array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be an array of numbers, not of {array.dtype}")
    return array


def is_channels_first(shape: Sequence[int]) -> bool:
    """Whether a cloud of this shape is (channels, points)."""
    return len(shape) == 2 and shape[0] in (3, 6) and shape[1] > 16


def _checked_cloud(cloud: Any, name: str) -> np.ndarray:
    array = _as_array(cloud, f"cloud {name}")
    if array.ndim != 2 or array.shape[1] < 3 or not len(array):
        raise InputError(f"cloud {name} has shape {array.shape}; each cloud must be (points, 3)")
    if is_channels_first(array.shape):
        raise InputError(f"cloud {name} has shape {array.shape}; transpose the clouds to (points, 3)")
    if len(array) > MAX_POINTS:
        raise InputError(f"cloud {name} has {len(array):,} points; the limit is {MAX_POINTS:,}")
    finite = np.isfinite(array).all(1)
    if not finite.all():
        raise InputError(f"cloud {name} has a NaN or infinite value at point {finite.argmin()}")
    if (array[:, :3] == array[0, :3]).all():
        raise InputError(f"cloud {name} has no extent: all its points are equal")
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


def _check_labels(labels: np.ndarray, ids: Sequence[str], classes: int | None, owner: str) -> None:
    invalid = ~np.isfinite(labels) | (labels < 0) | (labels != np.floor(labels))
    if invalid.any():
        first = int(invalid.argmax())
        raise InputError(f"cloud {ids[first]} has label {labels[first]}; labels are whole numbers from 0")
    if classes is not None and labels.max() >= classes:
        first = int(labels.argmax())
        raise InputError(
            f"cloud {ids[first]} has label {labels[first]}, out of range: "
            f"{owner} has {classes} classes, 0 to {classes - 1}"
        )
