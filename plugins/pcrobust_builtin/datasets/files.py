"""The user's own clouds: class folders, HDF5 or NPZ."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from pcrobust import Dataset, InputError, Samples, read_cloud
from pcrobust.data import array_files
from pcrobust.data.object_files import ObjectFile, read_objects
from pcrobust.data.reading.cloud import thinned
from pcrobust.data.samples import MAX_POINTS
from pcrobust.geometry.frame import UpAxis, to_unit_ball, y_up
from pcrobust.support.hashing import derive_seed
from pcrobust_builtin.datasets.class_folders import class_files, entries
from pcrobust_builtin.datasets.folders import joined


class Files(Dataset):
    """Your own clouds or meshes: one folder per class, or HDF5 or NPZ files."""

    name = "files"

    path: Path
    """A folder of class folders, an HDF5 or NPZ file, or a folder of such files."""
    holdout: float | None = Field(None, gt=0, lt=1)
    """If the files have no split: the share of each class that is `test`. Default: all, and no `train`."""
    up: UpAxis = "y"
    """The files' up axis, which is turned to y. Leave it at y to keep the axes as they are."""
    points: int | Literal["all"] = 1024
    """A larger cloud is thinned to this many at random, and a mesh is sampled by area."""
    repeat: bool = False
    """Whether a smaller cloud repeats its points, for a model that takes only one number."""
    normalise: bool = True
    """Whether to centre each cloud and scale it to the unit ball."""
    normals: bool = False
    """Whether to carry normals as three more channels."""

    def load(self, folder: Path) -> Samples:
        if self._count is not None and not 2 <= self._count <= MAX_POINTS:
            raise InputError(f"points must be from 2 to {MAX_POINTS:,}, or all")
        if not self.path.exists():
            raise InputError(f"the path {self.path} does not exist")
        candidates = entries(self.path) if self.path.is_dir() else [self.path]
        packed = [path for path in candidates if path.suffix.lower() in array_files.SUFFIXES]
        if not packed and not self.path.is_dir():
            raise InputError(f"{self.path} is neither a folder nor one of {', '.join(array_files.SUFFIXES)}")
        samples = self._packed(packed) if packed else self._folders()
        return replace(samples, points=[self._prepared(cloud) for cloud in samples.points])

    @property
    def _count(self) -> int | None:
        return None if self.points == "all" else self.points

    def _packed(self, files: list[Path]) -> Samples:
        splits = [re.search("train|test", file.stem.lower()) for file in files]
        has_split = len(files) > 1 and any(splits)
        if has_split:
            files = [
                file for file, split in zip(files, splits, strict=True) if split and split[0] == self.split
            ]
        if not files:
            raise InputError(f"no file in {self.path} has {self.split} in its name")
        parts = [array_files.read_arrays(file, self.normals) for file in files]
        if any(part.class_names != parts[0].class_names for part in parts):
            raise InputError(f"the files in {self.path} differ in their class names")
        samples = joined(parts)
        samples = samples.select(self._members(list(samples.ids), samples.labels.tolist(), has_split))
        randoms = (np.random.default_rng(derive_seed(name)) for name in samples.ids)
        pairs = zip(samples.points, randoms, strict=True)
        return replace(samples, points=[thinned(cloud, self._count, random) for cloud, random in pairs])

    def _folders(self) -> Samples:
        files, class_names, has_split = class_files(self.path, self.split)
        members = self._members([file.id for file in files], [file.class_name for file in files], has_split)
        samples = read_objects(
            [files[i] for i in members], class_names, self._read, (self.points, self.normals)
        )
        if all(name.isdecimal() for name in class_names):  # numbers, which a model's names need not match
            return Samples.of(samples.points, np.array(class_names, int)[samples.labels], samples.ids)
        return samples

    def _read(self, file: ObjectFile) -> np.ndarray:
        return read_cloud(file.path, self._count, self.normals, derive_seed(file.id))

    def _members(self, ids: list[str], classes: list[str] | list[int], has_split: bool) -> list[int]:
        """The clouds in this split. The holdout depends on the ids alone, so every run and seed shares it."""
        if has_split and self.holdout:
            raise InputError(f"{self.path} has its own train and test parts; remove holdout")
        if not self.holdout:
            if self.split == "train" and not has_split:
                raise InputError(f"{self.path} has no train part; set holdout, such as 0.2, to make one")
            return list(range(len(ids)))
        by_class: dict[object, list[int]] = {}
        for index in sorted(range(len(ids)), key=lambda i: derive_seed("holdout", ids[i])):
            by_class.setdefault(classes[index], []).append(index)
        held = {i for group in by_class.values() for i in group[: max(1, round(self.holdout * len(group)))]}
        return [index for index in range(len(ids)) if (index in held) == (self.split == "test")]

    def _prepared(self, cloud: np.ndarray) -> np.ndarray:
        cloud = y_up(cloud, self.up)
        cloud = to_unit_ball(cloud) if self.normalise else cloud
        return np.resize(cloud, (self._count, cloud.shape[1])) if self.repeat and self._count else cloud
