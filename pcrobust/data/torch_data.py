"""Labelled clouds from a torch Dataset or DataLoader, or from any pairs of a cloud and a label."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from pcrobust.errors import InputError
from pcrobust.support.randomness import seeded

MAX_CLOUDS = 200_000
_POINTS, _LABELS = (
    ("points", "pos", "xyz", "pointcloud", "data"),
    ("label", "labels", "y", "target", "category"),
)


def clouds_and_labels(source: Any, seed: int) -> tuple[list[Any], list[Any]]:
    clouds: list[Any] = []
    labels: list[Any] = []
    with seeded(
        seed % 2**63, torch.device("cpu")
    ):  # loaders and their transforms draw from global generators
        for item in _items(source):
            points, label = _pair(item)
            batched = isinstance(source, DataLoader) and source.batch_sampler is not None
            clouds += list(points) if batched else [points]
            labels += [
                one.squeeze().tolist() if hasattr(one, "squeeze") else one
                for one in (label if batched else [label])
            ]
            if len(clouds) > MAX_CLOUDS:
                raise InputError(f"there are more than {MAX_CLOUDS:,} clouds; pass a subset")
    return clouds, labels


def _items(source: Any) -> Iterator[Any]:
    # A Dataset need not raise IndexError past its end.
    if isinstance(source, torch.utils.data.Dataset) and not isinstance(source, IterableDataset):
        return (source[index] for index in range(len(source)))  # type: ignore[arg-type]
    if not isinstance(source, Iterable):
        raise InputError(
            f"the clouds must be an array, a list, a Dataset or a DataLoader, not {type(source).__name__}"
        )
    return iter(source)


def _pair(item: Any) -> tuple[Any, Any]:
    pair: list[Any] = []
    if isinstance(item, Mapping):
        pair = [next((item[key] for key in keys if key in item), None) for keys in (_POINTS, _LABELS)]
    elif isinstance(item, tuple | list):
        pair = list(item[:2])
    if len(pair) < 2 or any(part is None or isinstance(part, str) for part in pair):
        raise InputError(
            "without labels, each item must be (points, class number), or a dict with one of "
            f"{', '.join(_POINTS)} and one of {', '.join(_LABELS)}"
        )
    return pair[0], pair[1]
