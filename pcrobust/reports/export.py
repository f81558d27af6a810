"""Adversarial clouds and figures as files for other programs."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcrobust.data.array_files import EXPORT_FORMAT
from pcrobust.errors import InputError
from pcrobust.geometry.matching import match_rows
from pcrobust.reports.charts import points_chart, sweep_chart
from pcrobust.reports.examples import examples
from pcrobust.reports.experiments import with_worst_cases
from pcrobust.results.results import Results, stored_runs
from pcrobust.results.row import Row
from pcrobust.suites.schema import PLOTS
from pcrobust.support.hashing import digest
from pcrobust.support.owned_files import OwnedFiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_ENDINGS = ("", ".sweep")  # of an experiment's first and second plot
PICTURED = 4  # clouds per row
_LOOKS = {
    ".png": rb"Matplotlib",
    ".pdf": rb"Matplotlib",
    ".npz": rb"changed\.npy",
    ".ply": rb"\Aply\nformat binary_little_endian 1\.0\n(.*\n){6}property uchar blue\nend_header",
}
_GREY, _RED = (138, 147, 158), (213, 40, 27)


class File(NamedTuple):
    name: str
    content: bytes
    source: str  # a hash of the rows that it shows


def export_files(results: Results, form: str, folder: Path, row_ids: Sequence[str] = ()) -> list[Path]:
    """`form` is ply, npz, png or pdf. Returns the files. Exports of rows that have changed are removed."""
    rows = [results.finished(name) for name in row_ids] or results.typed_rows
    files = OwnedFiles(folder, lambda: earlier_exports(stored_runs(results.path.parent), folder))
    if folder.resolve() == results.path.parent.resolve():
        raise InputError(f"{folder} holds the run's own reports; export to a folder within it, or elsewhere")
    curves = curve_files(results, [form], every_experiment=True) if form in ("png", "pdf") else ()
    of_rows = (file for row in rows if row.successes for file in _row_files(results, row, form))
    written = [files.write(*file) for file in itertools.chain(curves, of_rows)]
    current = {_source([row]) for row in results.typed_rows} | set(
        map(_source, with_worst_cases(results).values())
    )
    for name, source in files.owned().items():
        if source not in current and (source is not None or name.endswith(form)):
            files.remove(name)
    return written


def curve_files(results: Results, forms: Sequence[str], every_experiment: bool) -> Iterator[File]:
    for name, rows in with_worst_cases(results).items():
        for ending, figure in zip(FIGURE_ENDINGS, _figures(rows, results, every_experiment), strict=False):
            for form in forms:
                yield File(f"{file_name(name)}{ending}.{form}", _drawn(figure, form), _source(rows))


def _figures(rows: Sequence[Row], results: Results, wanted: bool) -> Iterator[Figure]:
    """The plot that the experiment asks for, and its sweep's. If one is `wanted`, there is a default."""
    show, title, swept = rows[0].show, rows[0].title or rows[0].experiment, sweep_chart(rows)
    if not (wanted or swept or show in PLOTS):
        return
    from pcrobust.reports import plots  # matplotlib takes a while to load

    if show == "critical_overlap":
        if attacked := [row for row in rows if row.attacked and row.robust_curve]:
            yield plots.overlaps(attacked, title)
    elif show in PLOTS or not swept:
        chart = points_chart(rows, results)
        if chart:
            yield plots.curves(chart, title)
    if swept:
        yield plots.curves(swept, title)


def earlier_exports(runs: Sequence[Results], folder: Path) -> Iterator[Path]:
    """In a folder without a journal, those that these runs' exports are named as, and look like."""
    rows = [row for run in runs for row in run.typed_rows]
    for name in {file_name(each) for row in rows for each in (row.id, row.experiment)}:
        for path in *folder.glob(f"{name}.*"), *folder.glob(f"{name}/*.ply"):
            if path.is_file() and re.search(_LOOKS.get(path.suffix, b"(?!)"), path.read_bytes()):
                yield path


def _row_files(results: Results, row: Row, form: str) -> Iterator[File]:
    if not row.clean_files:
        raise InputError(f"row {row.id} has no stored clean clouds; run the suite again")
    name, source = file_name(row.id), _source([row])
    if form == "ply":
        yield from (
            File(f"{name}/{file_name(cloud)}.ply", content, source) for cloud, content in _plys(results, row)
        )
    elif form == "npz":
        yield File(f"{name}.npz", _npz(results, row), source)
    else:
        from pcrobust.reports.plots import picture

        yield File(f"{name}.{form}", _drawn(picture(list(examples(results, row, PICTURED))), form), source)


def _source(rows: Sequence[Row]) -> str:
    return digest([(row.id, row.record_files, row.cloud_files) for row in rows])[:16]


def _drawn(figure: Figure, form: str) -> bytes:
    figure.savefig(content := io.BytesIO(), format=form, dpi=120)
    return content.getvalue()


def _npz(results: Results, row: Row) -> bytes:
    records = results.records(row.id)
    records = {column: values[records["success"]] for column, values in records.items()}
    _, cleans, clouds = zip(*results.pairs(row.id, set(records["id"])), strict=True)
    np.savez(
        content := io.BytesIO(),
        format=EXPORT_FORMAT,
        id=records["id"].astype(str),
        label=records["label"],
        prediction=records["prediction"],
        lengths=list(map(len, clouds)),
        points=np.concatenate(clouds),
        changed=np.concatenate([match_rows(*pair) < 0 for pair in zip(cleans, clouds, strict=True)]),
    )
    return content.getvalue()


def _plys(results: Results, row: Row) -> Iterator[tuple[str, bytes]]:
    records = results.records(row.id)
    for name, clean, cloud in results.pairs(row.id, set(records["id"][records["success"]])):
        # Not through trimesh, which would round large coordinates to float32.
        kind = "double" if cloud.dtype == np.float64 else "float"
        vertices = np.empty(len(cloud), [("xyz", cloud.dtype.newbyteorder("<"), 3), ("colour", "u1", 3)])
        vertices["xyz"] = cloud[:, :3]
        vertices["colour"] = np.where(match_rows(clean, cloud)[:, None] < 0, _RED, _GREY)
        header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
        header += [f"property {kind} {axis}" for axis in "xyz"]
        header += [f"property uchar {colour}" for colour in ("red", "green", "blue")]
        yield name, "\n".join([*header, "end_header\n"]).encode() + vertices.tobytes()


def file_name(name: str) -> str:
    safe = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:60]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}"
