"""The gate's verdict, for a CI system and for a pull request."""

import re
from xml.etree import ElementTree

from pcrobust.reports.markup import markdown_table, markdown_text
from pcrobust.reports.notices import notices
from pcrobust.reports.table import legend_of
from pcrobust.reports.tables import tables
from pcrobust.results.results import Results

MOST_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment


def headline(results: Results) -> str:
    """A failure comes first: a cell that did not run must not hide it."""
    if results.stopped:
        return f"Stopped: {results.stopped}"
    rows, checks = results.typed_rows, results.checks
    failed, unfinished = sum(check.measured_failure for check in checks), sum(not row.ok for row in rows)
    parts = [f"Failed: {failed} of {len(checks)} requirements not met"] * bool(failed)
    parts += [f"Incomplete: {unfinished} of {len(rows)} cells did not run"] * bool(unfinished)
    if unconverged := sum(row.converged is False for row in rows):
        parts.insert(0, f"Not converged: {unconverged} of {len(rows)} attacks were still gaining")
    passed = (
        f"Passed: {len(checks)} of {len(checks)} requirements met"
        if checks
        else "Done: no requirement was set"
    )
    return ". ".join(parts) or passed


def as_summary(results: Results, all_attacked: bool = False) -> str:
    results = results.latest
    lines, shown = notices(results), list(tables(results, all_attacked))
    parts = [
        f"# Robustness. {markdown_text(headline(results))}\n",
        *(f"- {markdown_text(line)}" for line in lines),
    ]
    parts += ["\n" + markdown_table(table) for table in shown]
    text = "\n".join([*parts, "", legend_of(shown)])
    if len(text) <= MOST_CHARACTERS:
        return text
    return text[:MOST_CHARACTERS].rpartition("\n")[0] + "\n\nThe rest is in tables.md."


def as_junit(results: Results, all_attacked: bool = False) -> str:
    """One test per cell and per requirement. A cell that did not run is an error: a skip would look green."""
    results, suite = results.latest, ElementTree.Element("testsuite", name="pcrobust")

    def add(experiment: str, name: str, problem: str | None, message: str, seconds: float = 0) -> None:
        names = {"classname": _xml(f"pcrobust.{experiment}"), "name": _xml(name), "time": f"{seconds:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", names)
        detail = {"message": _xml(message)} if problem else {}
        ElementTree.SubElement(case, problem or "system-out", detail).text = _xml(message)

    if results.stopped:
        add("run", "run", "error", results.stopped)
    for row in results.typed_rows:
        problem, message = None if row.ok else "error", row.reason or " ".join(row.notes)
        add(row.experiment, row.id, problem, message, row.attack_seconds or 0)
    for check in results.checks:
        name = f"{check.subject}: {check.requirement}"
        add(check.experiment, name, None if check.passed else "failure", check.reason)
    suite.attrib |= {f"{kind}s": str(len(suite.findall(f"*/{kind}"))) for kind in ("failure", "error")}
    suite.set("tests", str(len(suite)))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def _xml(text: str) -> str:
    """XML has no way to write these characters."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)
