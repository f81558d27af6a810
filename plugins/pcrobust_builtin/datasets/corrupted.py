"""ModelNet-C (Ren, Pan and Liu, ICML 2022) and ModelNet40-C (Sun et al., 2022), with their scores."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, ClassVar, Literal, get_args

import numpy as np
from pydantic import Field

from pcrobust import Dataset, DatasetNotInstalled, InputError, Samples, Score
from pcrobust.data import read_arrays
from pcrobust_builtin.datasets.modelnet40 import CLASS_NAMES

Corruption = Literal[
    "scale", "jitter", "rotate", "dropout_global", "dropout_local", "add_global", "add_local"
]
# In that order, from jiawei-ren/ModelNet-C.
DGCNN_ACCURACY = dict(
    zip(get_args(Corruption), (0.906, 0.684, 0.785, 0.752, 0.793, 0.705, 0.725), strict=True)
)
Corruption40 = Literal[
    "uniform",
    "gaussian",
    "background",
    "impulse",
    "upsampling",
    "rotation",
    "shear",
    "cutout",
    "density",
    "density_inc",
    "distortion",
    "distortion_rbf",
    "distortion_rbf_inv",
    "occlusion",
    "lidar",
]


class CorruptedModelNet(Dataset):
    """One file for each corruption and severity. A cloud's id is `corruption/severity/row`."""

    source: ClassVar[str]
    in_unit_ball = False  # normalising would undo part of a corruption

    path: Path | None = None
    """The dataset's folder. Default: its name under the data root."""
    corruptions: Sequence[str]
    severities: list[Annotated[int, Field(ge=1, le=5)]] = Field([1, 2, 3, 4, 5], min_length=1)
    """From 1, the mildest, to 5. The published score is over all of them."""

    @abstractmethod
    def file_name(self, corruption: str, severity: int) -> str: ...

    @abstractmethod
    def read(self, file: Path) -> Samples: ...

    def load(self, folder: Path) -> Samples:
        if self.split == "train":
            raise InputError("it has only test clouds; give the model `trained_on: modelnet40`")
        folder = self.path or folder
        folder = folder / self.name if (folder / self.name).is_dir() else folder
        sets = dict.fromkeys(product(self.corruptions, self.severities))
        files = {(kind, level): folder / self.file_name(kind, level) for kind, level in sets}
        missing = [file for file in files.values() if not file.is_file()]
        if missing and not (self.path or folder.exists()):
            raise DatasetNotInstalled(
                f"{self.name} is not installed: get {self.source}, and unpack it into {folder}"
            )
        if missing:
            raise InputError(f"{missing[0]} is missing")
        parts = {f"{kind}/{level}": self.read(file) for (kind, level), file in files.items()}
        if len({part.labels.tobytes() for part in parts.values()}) > 1:
            raise InputError(f"the files in {folder} do not all hold the same objects")
        return Samples.of(
            [cloud for part in parts.values() for cloud in part.points],
            np.concatenate([part.labels for part in parts.values()]),
            [f"{name}/{row}" for name, part in parts.items() for row in range(len(part))],
            CLASS_NAMES,
        )


class ModelNetC(CorruptedModelNet):
    """ModelNet40's test clouds under 7 corruptions. It is not downloaded."""

    name = "modelnet_c"
    source = "modelnet_c.zip from https://github.com/jiawei-ren/ModelNet-C"

    corruptions: list[Corruption] = Field(list(get_args(Corruption)), min_length=1)
    """The published score is over all of them."""

    def file_name(self, corruption: str, severity: int) -> str:
        return f"{corruption}_{severity - 1}.h5"

    def read(self, file: Path) -> Samples:
        return read_arrays(file, class_names=CLASS_NAMES)

    def scores(self, ids: Sequence[str], right: np.ndarray) -> list[Score]:
        reference = np.array([1 - DGCNN_ACCURACY[name.partition("/")[0]] for name in ids])
        meaning = "The error under each corruption, divided by DGCNN's published one, and then averaged."
        return [Score("mCE", meaning, _by_object(ids, ~right / reference))]


class ModelNet40C(CorruptedModelNet):
    """ModelNet40's test clouds under 15 corruptions. It is not downloaded."""

    name = "modelnet40_c"
    source = "modelnet40_c.zip from https://github.com/jiachens/ModelNet40-C"

    corruptions: list[Corruption40] = Field(list(get_args(Corruption40)), min_length=1)
    """The published score is over all of them."""

    def file_name(self, corruption: str, severity: int) -> str:
        return f"data_{corruption}_{severity}.npy"

    def read(self, file: Path) -> Samples:
        points, labels = _mapped(file), _mapped(file.with_name("label.npy"))
        try:
            return Samples.of(points, labels, class_names=CLASS_NAMES)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None

    def scores(self, ids: Sequence[str], right: np.ndarray) -> list[Score]:
        meaning = "The share of wrong answers, over all corruptions and severities."
        return [Score("mean_error", meaning, _by_object(ids, ~right))]


def _mapped(file: Path) -> np.ndarray:
    try:
        return np.atleast_1d(np.lib.format.open_memmap(file, "r"))
    except ValueError as error:
        raise InputError(f"{file} is damaged, or holds more than a plain array: {error}") from None


def _by_object(ids: Sequence[str], values: np.ndarray) -> np.ndarray:
    """The mean for each object. Its forms are not independent, so an interval must count objects."""
    objects = np.unique([name.rpartition("/")[2] for name in ids], return_inverse=True)[1]
    return np.bincount(objects, values) / np.bincount(objects)
