"""The user's own clouds: class folders, HDF5 or NPZ."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from pcrobust import Dataset, InputError, Samples, read_cloud
from pcrobust.attacks import normal_channels
from pcrobust.data import (
    ARRAY_SUFFIXES,
    MAX_POINTS,
    ObjectFile,
    UpAxis,
    derive_seed,
    read_arrays,
    read_objects,
    to_unit_ball,
    y_up,
)
from pcrobust_builtin.datasets.class_folders import class_files, entries
from pcrobust_builtin.datasets.sampling import candidates, sampled
from pcrobust_builtin.datasets.split_names import in_split, split_named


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
    """A larger cloud is thinned to this many, and a mesh is sampled by area."""
    sampling: Literal["random", "farthest"] = "random"
    """Which points to keep. `farthest` spreads them evenly."""
    repeat: bool = False
    """Whether a smaller cloud repeats its points, for a model that takes only one number."""
    normalise: bool = True
    """Whether to centre each cloud and scale it to the unit ball."""
    normals: bool = False
    """Whether to carry normals as three more channels."""
    columns: list[NonNegativeInt | str] | None = None
    """In text files: x, y and z, then any normals, by name or by place from 0. Default: by the header."""
    delimiter: str | None = None
    """In text files: the character between two values. Default: a semicolon, tab, comma or white space."""

    def load(self, folder: Path) -> Samples:
        if self._count is not None and not 2 <= self._count <= MAX_POINTS:
            raise InputError(f"points must be from 2 to {MAX_POINTS:,}, or all")
        if not self.path.exists():
            raise InputError(f"the path {self.path} does not exist")
        candidates = entries(self.path) if self.path.is_dir() else [self.path]
        packed = [path for path in candidates if path.suffix.lower() in ARRAY_SUFFIXES]
        if not packed and not self.path.is_dir():
            raise InputError(f"{self.path} is neither a folder nor one of {', '.join(ARRAY_SUFFIXES)}")
        samples = self._packed(packed) if packed else self._folders()
        return replace(samples, points=[self._prepared(cloud) for cloud in samples.points])

    @property
    def _count(self) -> int | None:
        return None if self.points == "all" else self.points

    def _packed(self, files: list[Path]) -> Samples:
        splits = [(file, split_named(file.stem)) for file in files]
        chosen = in_split(self.path, splits, self.split, bool(self.holdout))
        parts = [read_arrays(files[index], self.normals) for index in chosen]
        if any(part.class_names != parts[0].class_names for part in parts):
            raise InputError(f"the files in {self.path} differ in their class names")
        samples = Samples.joined(parts)
        samples = samples.select(self._held(list(samples.ids), samples.labels.tolist()))
        named = zip(samples.points, samples.ids, strict=True)
        return replace(samples, points=[sampled(cloud, self._count, self.sampling, n) for cloud, n in named])

    def _folders(self) -> Samples:
        found, class_names = class_files(self.path)
        named = [(file.path, split) for file, split in found]
        files = [found[index][0] for index in in_split(self.path, named, self.split, bool(self.holdout))]
        members = self._held([file.id for file in files], [file.class_name for file in files])
        settings = self.points, self.sampling, self.normals, self.columns, self.delimiter
        samples = read_objects([files[index] for index in members], class_names, self._read, settings)
        if all(name.isdecimal() for name in class_names):  # numbers, which a model's names need not match
            return replace(samples, labels=np.array(class_names, int)[samples.labels], class_names=None)
        return samples

    def _read(self, file: ObjectFile) -> np.ndarray:
        count = self._count and candidates(self._count, self.sampling, "random")
        cloud = read_cloud(
            file.path,
            count,
            self.normals,
            derive_seed(file.id),
            columns=self.columns,
            delimiter=self.delimiter,
        )
        return sampled(cloud, self._count, self.sampling, file.id)

    def _held(self, ids: list[str], classes: list[str] | list[int]) -> list[int]:
        """This split's share under `holdout`. It depends on the ids alone, so every run has the same."""
        if not self.holdout:
            return list(range(len(ids)))
        by_class: dict[object, list[int]] = {}
        for index in sorted(range(len(ids)), key=lambda i: derive_seed("holdout", ids[i])):
            by_class.setdefault(classes[index], []).append(index)
        held = {i for group in by_class.values() for i in group[: max(1, round(self.holdout * len(group)))]}
        return [index for index in range(len(ids)) if (index in held) == (self.split == "test")]

    def _prepared(self, cloud: np.ndarray) -> np.ndarray:
        cloud = y_up(cloud, self.up)
        if self.normalise:
            cloud = to_unit_ball(cloud)
            if self.normals and not normal_channels(cloud):
                cloud[:, 3:] /= np.linalg.norm(cloud[:, 3:], axis=1, keepdims=True).clip(1e-30)
        return np.resize(cloud, (self._count, cloud.shape[1])) if self.repeat and self._count else cloud
