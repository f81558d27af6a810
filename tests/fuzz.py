"""Fuzzes one reader: python -m tests.fuzz FORMAT CORPUS -max_total_time=600. It needs atheris.

Every input has to give points or an InputError, within 2 s and 1 GB.
"""

import sys
import tempfile
import time
from pathlib import Path

import atheris
import laspy
import numpy as np
import torch
import trimesh
from pypcd4 import Encoding, PointCloud

with atheris.instrument_imports(include=["pcrobust.data.reading", "pcrobust.models", "pickletools"]):
    from pcrobust import InputError, read_cloud
    from pcrobust.models.weights import read_weights

SUFFIXES = {"table": (".txt", ".csv", ".pts", ".xyz"), "library": (".laz", ".las")}


def write_seeds(folder):
    for case in (Path(__file__).parent / "data" / "cases").iterdir():
        (folder / case.name).write_bytes(case.read_bytes())
    box = trimesh.creation.box()
    for suffix in "ply", "off", "obj", "stl":
        box.export(folder / f"box.{suffix}")
    box.export(folder / "text.ply", encoding="ascii")
    (folder / "text.stl").write_text(box.export(file_type="stl_ascii"))
    (folder / "excel.csv").write_text('Scan;;\n"X";"Y";"Z"\n1,5;2;3\n4;5,25;6\n')
    PointCloud.from_xyz_points(np.ones((40, 3))).save(folder / "packed.pcd", Encoding.BINARY_COMPRESSED)
    las = laspy.LasData(laspy.LasHeader())
    las.x, las.y, las.z = box.vertices.T
    for suffix in "las", "laz":
        las.write(folder / f"box.{suffix}")
    for zipped in True, False:
        stored = {"state_dict": torch.nn.BatchNorm1d(2).state_dict(), "accuracy": np.float64(1)}
        torch.save(stored, folder / f"{zipped}.pth", _use_new_zipfile_serialization=zipped)


def main(form, corpus, *options):
    suffixes, scratch = SUFFIXES.get(form, (f".{form}",)), Path(tempfile.mkdtemp())
    Path(corpus).mkdir(parents=True, exist_ok=True)
    write_seeds(scratch)
    for seed in scratch.iterdir():
        if seed.suffix in suffixes:
            seed.copy_into(corpus)
    path = scratch / f"input{suffixes[0]}"

    def one_input(content):
        path.write_bytes(content)
        for arguments in [()] if form == "pth" else [(), (16, True)]:
            started = time.process_time()
            try:
                found = read_weights(path) if form == "pth" else read_cloud(path, *arguments)
                assert form == "pth" or (len(found) and np.isfinite(found).all())
            except InputError:
                pass
            assert time.process_time() - started < 2

    atheris.Setup([sys.argv[0], corpus, "-rss_limit_mb=1024", "-max_len=16384", *options], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
