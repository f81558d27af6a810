"""The page, tables and figures that a run leaves beside its results."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pcrobust.errors import StorageError
from pcrobust.reports.export import FIGURE_ENDINGS, curve_files, earlier_exports, file_name
from pcrobust.reports.formats import as_csv, as_latex, as_markdown, as_text
from pcrobust.reports.page import as_html
from pcrobust.reports.verdict import as_junit, as_summary
from pcrobust.results.results import RESULTS_NAME, Results, stored_runs
from pcrobust.support.owned_files import OwnedFiles

FORMATS = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
    "html": as_html,
    "summary": as_summary,
    "junit": as_junit,
}


# These always speak of the latest run: a stale pass would be worse than none.
_VERDICTS = {"junit.xml": "junit", "summary.md": "summary", "report.html": "html"}
# These go with results.json.
_TABLES = {"tables.md": "markdown", "tables.tex": "latex", "tables.csv": "csv"}
_FIGURE_FORMS = ("png", "pdf")
_PAGE = rb"<!doctype html>.*?<title>pcrobust report"
_LOOKS = {
    "junit.xml": rb'<testsuites>\s*<testsuite name="pcrobust"',
    "summary.md": rb"# Robustness\. ",
    "report.html": _PAGE,
    "report.incomplete.html": _PAGE,
    "tables.md": rb"## .*\nBrackets are 95% intervals\.\s",
    "tables.tex": rb"% Needs \\usepackage\{booktabs\}\. Brackets",
    "tables.csv": rb"\xef\xbb\xbfid,experiment,dataset,",
}


class ReportFiles:
    def __init__(self, folder: Path) -> None:
        self._files = OwnedFiles(folder, lambda: _recognised(folder))

    @property
    def show_a_verdict(self) -> bool:
        return bool(self._files.owned().keys() & _VERDICTS)

    def check(self, plotted_experiments: Iterable[str]) -> None:
        """Refuse to start a run whose reports would replace a file of the user's."""
        figures = (
            f"figures/{file_name(name)}{ending}.{form}"
            for name in plotted_experiments
            for ending in FIGURE_ENDINGS
            for form in _FIGURE_FORMS
        )
        self._files.check([*_VERDICTS, *_TABLES, *figures])

    def write(self, results: Results) -> None:
        complete = results.path.name == RESULTS_NAME
        files = {
            name: _rendered(results, form)
            for name, form in ((_TABLES if complete else {}) | _VERDICTS).items()
        }
        if complete:
            plots = curve_files(results, _FIGURE_FORMS, every_experiment=False)
            files = {f"figures/{file.name}": file.content for file in plots} | files
        for name, content in files.items():
            self._files.write(name, content)
        for name in self._files.owned().keys() - files.keys() if complete else ():
            self._files.remove(name)

    def write_stop(self, reason: str) -> None:
        """In place of an earlier run's verdict. If there is no room for that, the verdict just goes."""
        stopped = Results(self._files.folder / RESULTS_NAME, [], [], stopped=reason)
        for name in self._files.owned().keys() & _VERDICTS:
            try:
                self._files.write(name, _rendered(stopped, _VERDICTS[name]))
            except StorageError:
                self._files.remove(name)


def _rendered(results: Results, form: str) -> bytes:
    # Without the mark, spreadsheets guess another encoding.
    return (FORMATS[form](results, False) + "\n").encode(
        "utf-8-sig" if form == "csv" else "utf-8", "backslashreplace"
    )


def _recognised(folder: Path) -> Iterator[Path]:
    if runs := stored_runs(folder):
        for name, looks in _LOOKS.items():
            if (folder / name).is_file() and re.match(looks, (folder / name).read_bytes(), re.DOTALL):
                yield folder / name
        yield from earlier_exports(runs, folder / "figures")
