"""The tables and figures that a run leaves beside its results."""

import re
from pathlib import Path

from pcrobust.files import replacing
from pcrobust.hashing import digest
from pcrobust.reports.formats import as_csv, as_latex, as_markdown
from pcrobust.reports.tables import by_experiment
from pcrobust.running.results import Results


def write_reports(results: Results, folder: Path) -> None:
    for suffix, form in ("md", as_markdown), ("tex", as_latex), ("csv", as_csv):
        with replacing(folder / f"tables.{suffix}") as scratch:
            # Without the mark, spreadsheets guess another encoding.
            scratch.write_text(form(results) + "\n", encoding="utf-8-sig" if suffix == "csv" else "utf-8")
    for name, rows in by_experiment(results).items():
        attacked = [row for row in rows if row["attacked"]]
        if attacked and rows[0]["show"] in ("success_curve", "critical_overlap"):
            from pcrobust.reports.figures import plot  # matplotlib takes a while to load

            figure = plot(attacked, results)
            for suffix in "png", "pdf":
                with replacing(folder / "figures" / f"{_file_name(name)}.{suffix}") as scratch:
                    figure.savefig(scratch, format=suffix, dpi=120)


def _file_name(name: str) -> str:
    safe = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:60]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}"
