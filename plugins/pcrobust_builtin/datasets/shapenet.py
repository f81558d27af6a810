"""ShapeNet (Chang et al., 2015): the meshes of ShapeNetCore, or the clouds of ShapeNetPart."""

from pathlib import Path, PurePosixPath

from pcrobust import InputError, Samples
from pcrobust.data import ObjectFile, derive_seed
from pcrobust_builtin.datasets.folders import FolderDataset, read_json_list, read_lines

SYNSET = "[0-9]" * 8


class ShapeNet(FolderDataset):
    """CAD models: ShapeNetCore v2 or ShapeNetPart, whichever is in the folder. Access needs approval."""

    name = "shapenet"
    source = "ShapeNetCore from https://huggingface.co/datasets/ShapeNet/ShapeNetCore, which needs approval"
    archive_folders = ("ShapeNetCore.v2", "shapenetcore_partanno_segmentation_benchmark_v0_normal")

    def read(self, folder: Path) -> Samples | None:
        return self._read_part(folder) or self._read_core(folder)

    def _read_part(self, folder: Path) -> Samples | None:
        categories = folder / "synsetoffset2category.txt"
        if not categories.exists():
            return None
        pairs = [line.split() for line in read_lines(categories)]
        if any(len(pair) != 2 for pair in pairs):
            raise InputError(f"each line of {categories} must be a name and a synset id")
        names = {synset: name.lower() for name, synset in pairs}
        listing = folder / "train_test_split" / f"shuffled_{self.split}_file_list.json"
        files = []
        for entry in map(PurePosixPath, read_json_list(listing, str)):
            synset, name = entry.parent.name, f"{entry.parent.name}/{entry.name}"
            files.append(ObjectFile(name, names.get(synset, synset), folder / f"{name}.txt"))
        return self.read_files(files, list(names.values()))

    def _read_core(self, folder: Path) -> Samples | None:
        meshes = sorted(folder.glob(f"{SYNSET}/*/models/model_normalized.obj"))
        if not meshes:
            return None
        taxonomy = folder / "taxonomy.json"
        entries = read_json_list(taxonomy, dict) if taxonomy.exists() else []
        known = {
            entry.get("synsetId"): str(entry["name"]).split(",")[0] for entry in entries if "name" in entry
        }
        names = {mesh.parts[-4]: known.get(mesh.parts[-4], mesh.parts[-4]) for mesh in meshes}
        # The meshes come with no split. Hashing the model's id keeps one that two classes share on one side.
        files = [
            ObjectFile("/".join(mesh.parts[-4:-2]), names[mesh.parts[-4]], mesh)
            for mesh in meshes
            if (derive_seed(mesh.parts[-3]) % 5 == 0) == (self.split == "test")
        ]
        return self.read_files(files, list(dict.fromkeys(names.values())))
