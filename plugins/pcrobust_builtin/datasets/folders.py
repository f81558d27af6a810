"""What the datasets that live in a folder share."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from pcrobust import Dataset, DatasetNotInstalled, InputError, Samples
from pcrobust.data import (
    MAX_POINTS,
    ObjectFile,
    first_points,
    read_arrays,
    read_objects,
    read_text,
    to_unit_ball,
)
from pcrobust_builtin.datasets.sampling import candidates, sampled
from pcrobust_builtin.datasets.shared_classes import Benchmark, only_shared, shared_label


class FolderDataset(Dataset):
    source: ClassVar[str]  # where to get the files
    archive_folders: ClassVar[tuple[str, ...]]  # what unpacking may leave between the folder and the files

    path: Path | None = None
    """The dataset's folder. Default: its name under the data root."""
    points: int = Field(1024, ge=2, le=MAX_POINTS)
    """Points per cloud."""
    sampling: Literal["first", "random", "farthest"] = "first"
    """Which of the stored points to keep. `farthest` spreads them evenly."""
    classes: Benchmark | None = None
    """`modelnet11` or `shapenet9`: only the classes of that sim-to-real benchmark, under its names."""

    @abstractmethod
    def read(self, folder: Path) -> Samples | None:
        """The split, or None if the folder holds no known layout."""

    def load(self, folder: Path) -> Samples:
        folder = self.path or folder
        for candidate in folder, *(folder / name for name in self.archive_folders):
            if samples := self.read(candidate):
                samples = only_shared(self.classes, samples) if self.classes else samples
                return replace(samples, points=[to_unit_ball(cloud) for cloud in samples.points])
        if not self.path:
            raise DatasetNotInstalled(
                f"{self.name} is not installed: get {self.source}, and unpack it into {folder}"
            )
        problem = f"holds no {self.split} split in a known layout" if folder.is_dir() else "is not a folder"
        raise InputError(f"the path {folder} {problem}")

    def read_files(self, files: Sequence[ObjectFile], class_names: Sequence[str]) -> Samples:
        if self.classes:  # parsing the others would take most of the time
            files = [file for file in files if shared_label(self.classes, file.class_name) is not None]
        settings = self.points, self.sampling, self.with_normals
        return read_objects(files, class_names, self._read_file, settings)

    def read_hdf5(self, file: Path, class_names: Sequence[str], ids: Sequence[str] | None = None) -> Samples:
        samples = read_arrays(file, self.with_normals, ids, class_names)
        if (size := len(samples.points[0])) < self.points:
            raise InputError(f"{file}: its clouds have {size} points, not {self.points} or more")
        named = zip(samples.points, samples.ids, strict=True)
        return replace(samples, points=[sampled(cloud, self.points, self.sampling, n) for cloud, n in named])

    @property
    def with_normals(self) -> bool:
        return False

    def _read_file(self, file: ObjectFile) -> np.ndarray:
        cloud = first_points(file, candidates(self.points, self.sampling, "first"), self.with_normals)
        return np.resize(sampled(cloud, self.points, self.sampling, file.id), (self.points, cloud.shape[1]))


def read_lines(path: Path) -> list[str]:
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty")
    return lines


def read_json_list(path: Path, kind: type) -> list[Any]:
    try:
        values = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
        raise InputError(f"{path} is not a list of {kind.__name__} values")
    return values
