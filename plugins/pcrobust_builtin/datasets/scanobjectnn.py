"""ScanObjectNN (Uy et al., ICCV 2019), from its h5_files.zip."""

from pathlib import Path
from typing import Literal

from pcrobust import Samples
from pcrobust_builtin.datasets.folders import FolderDataset

CLASS_NAMES = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door"),
    *("shelf", "table", "bed", "pillow", "sink", "sofa", "toilet"),
)
FILES = {
    "OBJ_BG": "main_split/{}_objectdataset.h5",
    "OBJ_ONLY": "main_split_nobg/{}_objectdataset.h5",
    "PB_T25": "main_split/{}_objectdataset_augmented25_norot.h5",
    "PB_T25_R": "main_split/{}_objectdataset_augmented25rot.h5",
    "PB_T50_R": "main_split/{}_objectdataset_augmentedrot.h5",
    "PB_T50_RS": "main_split/{}_objectdataset_augmentedrot_scale75.h5",
}


class ScanObjectNN(FolderDataset):
    """Real indoor scans of 15 classes. Its authors ask you to accept their terms, so it is not downloaded."""

    name = "scanobjectnn"
    source = "h5_files.zip from https://hkust-vgd.github.io/scanobjectnn/ after accepting its terms"
    archive_folders = ("h5_files",)

    variant: Literal["OBJ_BG", "OBJ_ONLY", "PB_T25", "PB_T25_R", "PB_T50_R", "PB_T50_RS"] = "OBJ_BG"
    """With or without background, or with shifted (T), rotated (R) and scaled (S) bounding boxes."""

    def read(self, folder: Path) -> Samples | None:
        file = folder / FILES[self.variant].format("training" if self.split == "train" else "test")
        return self.read_hdf5(file, CLASS_NAMES) if file.exists() else None
