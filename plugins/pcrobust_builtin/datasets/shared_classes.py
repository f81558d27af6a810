"""The classes that CAD datasets share with ScanObjectNN, as in MetaSets (Huang et al., CVPR 2021)."""

from dataclasses import replace
from typing import Literal

import numpy as np

from pcrobust import InputError, Samples
from pcrobust.data import class_key

Benchmark = Literal["modelnet11", "shapenet9"]

# Each class, and the other names under which datasets hold it. The numbers are ShapeNet's synsets.
_CLASSES: dict[Benchmark, dict[str, tuple[str, ...]]] = {
    "modelnet11": {
        "bed": (),
        "cabinet": ("dresser", "wardrobe"),
        "chair": ("bench", "stool"),
        "desk": (),
        "display": ("monitor",),
        "door": (),
        "shelf": ("bookshelf",),
        "sink": (),
        "sofa": (),
        "table": (),
        "toilet": (),
    },
    "shapenet9": {
        "bag": ("02773838",),
        "bed": ("02818832",),
        "cabinet": ("02933112",),
        "chair": ("03001627",),
        "display": ("03211117",),
        "pillow": ("03938244",),
        "shelf": ("02871439", "bookshelf"),
        "sofa": ("04256520",),
        "table": ("04379243",),
    },
}


def shared_label(benchmark: Benchmark, class_name: str) -> int | None:
    classes, key = _CLASSES[benchmark].items(), class_key(class_name)
    return next((label for label, (name, others) in enumerate(classes) if key in (name, *others)), None)


def only_shared(benchmark: Benchmark, samples: Samples) -> Samples:
    names = list(_CLASSES[benchmark])
    labels = [shared_label(benchmark, name) for name in samples.class_names or ()]
    if missing := [name for label, name in enumerate(names) if label not in labels]:
        raise InputError(f"it lacks these classes of {benchmark}: {', '.join(missing)}")
    kept = samples.select(index for index, label in enumerate(samples.labels) if labels[label] is not None)
    return replace(kept, labels=np.array([labels[label] for label in kept.labels]), class_names=names)
