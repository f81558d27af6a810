"""ModelNet40 (Wu et al., CVPR 2015) as HDF5 files, as resampled text or as the raw meshes."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath

from pcrobust import InputError, Samples
from pcrobust.data import Archive, ObjectFile, y_up
from pcrobust_builtin.datasets.folders import FolderDataset, read_json_list, read_lines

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


class ModelNet40(FolderDataset):
    """CAD models of 40 classes, for academic research only. Downloaded on first use (435 MB)."""

    name = "modelnet40"
    source = ARCHIVE.mirrors[0]
    archive_folders = (RELEASE, "modelnet40_normal_resampled", "ModelNet40")

    download: bool = True
    """Whether to download the files if they are absent."""
    normals: bool = False
    """Whether to carry normals as three more channels. Files without them are refused."""

    @property
    def with_normals(self) -> bool:
        return self.normals

    def install(self, folder: Path) -> None:
        if self.download:
            ARCHIVE.unpack_into(folder)

    def read(self, folder: Path) -> Samples | None:
        return self._read_packed(folder) or self._read_resampled(folder) or self._read_meshes(folder)

    def _read_packed(self, folder: Path) -> Samples | None:
        listing, names_file = folder / f"{self.split}_files.txt", folder / "shape_names.txt"
        files = sorted(folder.glob(f"ply_data_{self.split}*.h5"))
        if listing.exists():
            # The lines name the folder that the authors used, wherever this one lies.
            files = [folder / PureWindowsPath(line).name for line in read_lines(listing)]
        if not files:
            return None
        if missing := next((file for file in files if not file.is_file()), None):
            raise InputError(f"{missing} is missing, though {listing.name} lists it")
        class_names = read_lines(names_file) if names_file.exists() else CLASS_NAMES
        return Samples.joined([self.read_hdf5(file, class_names, self._ids(file)) for file in files])

    def _ids(self, file: Path) -> list[str] | None:
        number = file.stem.removeprefix(f"ply_data_{self.split}")
        listing = file.with_name(f"ply_data_{self.split}_{number}_id2file.json")
        return (
            [PureWindowsPath(name).stem for name in read_json_list(listing, str)]
            if listing.exists()
            else None
        )

    def _read_resampled(self, folder: Path) -> Samples | None:
        listing = folder / f"modelnet40_{self.split}.txt"
        if not listing.exists():
            return None
        objects = [(name, name.rpartition("_")[0]) for name in read_lines(listing)]
        files = [ObjectFile(name, kind, folder / kind / f"{name}.txt") for name, kind in objects]
        return self.read_files(files, CLASS_NAMES)

    def _read_meshes(self, folder: Path) -> Samples | None:
        meshes = sorted(folder.glob(f"*/{self.split}/[!.]*.[oO][fF][fF]"))
        if not meshes:
            return None
        files = [ObjectFile(mesh.stem, mesh.parts[-3], mesh) for mesh in meshes]
        z_up = self.read_files(files, CLASS_NAMES)
        return replace(z_up, points=[y_up(cloud, "z") for cloud in z_up.points])
