"""ModelNet40 (Wu et al., CVPR 2015) in the HDF5 layout of `modelnet40_ply_hdf5_2048`."""

import json
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np
from pydantic import Field

from pcrobust import Dataset, InputError, Samples
from pcrobust.downloads import Archive
from pcrobust.errors import DatasetNotInstalled
from pcrobust.files import read_text
from pcrobust.geometry.frame import to_unit_ball

CLASS_NAMES = (
    *("airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone"),
    *("cup", "curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard", "lamp"),
    *(
        "laptop",
        "mantel",
        "monitor",
        "night_stand",
        "person",
        "piano",
        "plant",
        "radio",
        "range_hood",
        "sink",
    ),
    *("sofa", "stairs", "stool", "table", "tent", "toilet", "tv_stand", "vase", "wardrobe", "xbox"),
)
RELEASE = "modelnet40_ply_hdf5_2048"
ARCHIVE = Archive(
    mirrors=(
        f"https://huggingface.co/datasets/Msun/modelnet40/resolve/main/{RELEASE}.zip",
        f"https://github.com/ma-xu/pointMLP-pytorch/releases/download/Modenet40_dataset/{RELEASE}.zip",
        f"https://shapenet.cs.stanford.edu/media/{RELEASE}.zip",
    ),
    md5={
        "ply_data_train0.h5": "3176385ffc31a7b6b5af22191fd920d1",
        "ply_data_train1.h5": "e3f613fb500559403b34925112754dc4",
        "ply_data_train2.h5": "0c56e233a090ff87c3049d4ce08e7d8b",
        "ply_data_train3.h5": "9d2af465adfa33a3285c369f3ca66c45",
        "ply_data_train4.h5": "dff38de489b2c41bfaeded86c2208984",
        "ply_data_test0.h5": "e9732e6d83b09e79e9a7617df058adee",
        "ply_data_test1.h5": "aba4b12a67c34391cc3c015a6f08ed4b",
    },
    companions=("*_id2file.json", "*_files.txt"),
)


class ModelNet40(Dataset):
    """CAD models of 40 classes, for academic research only. Downloaded on first use (435 MB)."""

    name = "modelnet40"

    path: Path | None = None
    """A folder with the ply_data_*.h5 files. Default: modelnet40 under the data root."""
    points: int = Field(1024, ge=2)
    """How many of each cloud's points to use, from the first."""
    download: bool = True
    """Whether to download the files if they are absent."""

    def load(self, folder: Path) -> Samples:
        folder = self.path or folder
        if (folder / RELEASE).is_dir():
            folder = folder / RELEASE
        files = self._files(folder)
        if not files and self.path:
            problem = f"holds no ply_data_{self.split}*.h5 files" if folder.is_dir() else "is not a folder"
            raise InputError(f"the path {folder} {problem}")
        if not files:
            raise DatasetNotInstalled(
                f"ModelNet40 is not installed: unpack {ARCHIVE.mirrors[0]} into {folder}"
            )
        names_file = folder / "shape_names.txt"
        class_names = _lines(names_file) if names_file.exists() else CLASS_NAMES
        parts = [self._read(file, class_names) for file in files]
        return Samples.of(
            [cloud for part in parts for cloud in part.points],
            np.concatenate([part.labels for part in parts]),
            [name for part in parts for name in part.ids],
            class_names,
        )

    def install(self, folder: Path) -> None:
        if self.download:
            ARCHIVE.unpack_into(folder)

    def _files(self, folder: Path) -> list[Path]:
        listing = folder / f"{self.split}_files.txt"
        if not listing.exists():
            return sorted(folder.glob(f"ply_data_{self.split}*.h5"))
        # The lines name the folder that the authors used, wherever this one lies.
        return [folder / PureWindowsPath(line).name for line in _lines(listing)]

    def _read(self, file: Path, class_names: list[str] | tuple[str, ...]) -> Samples:
        if not file.is_file():
            raise InputError(f"{file} is missing, though {self.split}_files.txt lists it")
        try:
            with h5py.File(file, "r") as stored:
                data, labels = stored["data"], stored["label"][()]
                if data.ndim != 3 or data.shape[2] < 3 or data.shape[1] < self.points:
                    raise InputError(f"data has shape {data.shape}, not (clouds, {self.points} or more, 3)")
                clouds = data[:, : self.points, :3]
            samples = Samples.of(clouds, labels, self._ids(file, len(clouds)), class_names)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        except (OSError, KeyError, AttributeError) as error:
            raise InputError(f"{file} is damaged, or is not HDF5 with data and label: {error}") from None
        return replace(samples, points=[to_unit_ball(cloud) for cloud in samples.points])

    def _ids(self, file: Path, count: int) -> list[str]:
        number = file.stem.removeprefix(f"ply_data_{self.split}")
        names_file = file.with_name(f"ply_data_{self.split}_{number}_id2file.json")
        if not names_file.exists():
            return [f"{file.stem}:{row}" for row in range(count)]
        try:
            return [PureWindowsPath(name).stem for name in json.loads(read_text(names_file))]
        except (json.JSONDecodeError, TypeError) as error:
            raise InputError(f"{names_file.name} is not a JSON list of names: {error}") from None


def _lines(path: Path) -> list[str]:
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty")
    return lines
