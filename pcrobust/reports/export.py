"""Adversarial clouds and figures as files for other programs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pcrobust.errors import InputError
from pcrobust.geometry.matching import match_rows
from pcrobust.reports.examples import examples
from pcrobust.reports.tables import with_worst_cases
from pcrobust.results.groups import Row
from pcrobust.results.results import Results
from pcrobust.suites.schema import PLOTS
from pcrobust.support.files import replacing, write_bytes
from pcrobust.support.hashing import digest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXPORT_FORMAT = 1
PICTURED = 4  # clouds per row
_GREY, _RED = (138, 147, 158), (213, 40, 27)


def export(results: Results, form: str, folder: Path, row_ids: Sequence[str] = ()) -> list[Path]:
    """`form` is ply, npz, png or pdf. Returns the files."""
    rows = [results.finished(name) for name in row_ids] or results.rows
    written = export_curves(results, folder, [form], every_experiment=True) if form in ("png", "pdf") else []
    for row in (row for row in rows if row["successes"]):
        if not row["clean_files"]:
            raise InputError(f"row {row['id']} has no stored clean clouds; run the suite again")
        place = folder / _file_name(row["id"])
        if form == "ply":
            written += _write_plys(results, row, place)
        elif form == "npz":
            written.append(_write_npz(results, row, place.with_suffix(".npz")))
        else:
            from pcrobust.reports.plots import picture

            written.append(
                _save(picture(list(examples(results, row, PICTURED))), place.with_suffix(f".{form}"))
            )
    return written


def export_curves(results: Results, folder: Path, forms: Sequence[str], every_experiment: bool) -> list[Path]:
    written = []
    for name, rows in with_worst_cases(results).items():
        attacked = [row for row in rows if row["attacked"] and row["robust_curve"]]
        if attacked and (every_experiment or rows[0]["show"] in PLOTS):
            from pcrobust.reports.plots import plot

            figure = plot(attacked, results)
            written += [_save(figure, folder / f"{_file_name(name)}.{form}") for form in forms]
    return written


def _save(figure: Figure, path: Path) -> Path:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:], dpi=120)
    return path


def _write_npz(results: Results, row: Row, path: Path) -> Path:
    records = results.records(row["id"])
    records = {column: values[records["success"]] for column, values in records.items()}
    _, cleans, clouds = zip(*results.pairs(row["id"], set(records["id"])), strict=True)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(
            file,
            format=EXPORT_FORMAT,
            id=records["id"].astype(str),
            label=records["label"],
            prediction=records["prediction"],
            lengths=list(map(len, clouds)),
            points=np.concatenate(clouds),
            changed=np.concatenate([match_rows(*pair) < 0 for pair in zip(cleans, clouds, strict=True)]),
        )
    return path


def _write_plys(results: Results, row: Row, folder: Path) -> list[Path]:
    records, paths = results.records(row["id"]), []
    for name, clean, cloud in results.pairs(row["id"], set(records["id"][records["success"]])):
        # Not through trimesh, which would round large coordinates to float32.
        kind = "double" if cloud.dtype == np.float64 else "float"
        vertices = np.empty(len(cloud), [("xyz", cloud.dtype.newbyteorder("<"), 3), ("colour", "u1", 3)])
        vertices["xyz"] = cloud[:, :3]
        vertices["colour"] = np.where(match_rows(clean, cloud)[:, None] < 0, _RED, _GREY)
        header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
        header += [f"property {kind} {axis}" for axis in "xyz"]
        header += [f"property uchar {colour}" for colour in ("red", "green", "blue")]
        paths.append(folder / f"{_file_name(name)}.ply")
        write_bytes(paths[-1], "\n".join([*header, "end_header\n"]).encode() + vertices.tobytes())
    return paths


def _file_name(name: str) -> str:
    safe = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:60]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}"
