"""The page, tables and figures that a run leaves beside its results."""

from pathlib import Path

from pcrobust.reports.export import export_curves
from pcrobust.reports.formats import as_csv, as_latex, as_markdown, as_text, report_name
from pcrobust.reports.page import as_html
from pcrobust.reports.verdict import as_junit, as_summary
from pcrobust.results.results import RESULTS_NAME, Results
from pcrobust.support.files import replacing

FORMATS = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
    "html": as_html,
    "summary": as_summary,
    "junit": as_junit,
}


def write_reports(results: Results, folder: Path) -> None:
    # The gate's files always speak of the latest run: a stale pass would be worse than none.
    files = {"junit.xml": "junit", "summary.md": "summary", report_name(results, "report.html"): "html"}
    if complete := results.path.name == RESULTS_NAME:
        files |= {"tables.md": "markdown", "tables.tex": "latex", "tables.csv": "csv"}
    for name, form in files.items():
        with replacing(folder / name) as scratch:
            # Without the mark, spreadsheets guess another encoding.
            scratch.write_text(
                FORMATS[form](results, False) + "\n", encoding="utf-8-sig" if form == "csv" else "utf-8"
            )
    if complete:
        (folder / "report.incomplete.html").unlink(missing_ok=True)
        export_curves(results, folder / "figures", ("png", "pdf"), every_experiment=False)
