"""The gate's verdict, for a CI system and for a pull request."""

import re
from xml.etree import ElementTree

from pcrobust.reports.formats import markdown_table, markdown_text, problems, verdicts
from pcrobust.reports.tables import LEGEND, tables
from pcrobust.results.results import Results

MOST_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment


def headline(results: Results) -> str:
    checks = results.requirements
    if unfinished := sum(row["status"] != "ok" for row in results.rows):
        return f"Incomplete: {unfinished} of {len(results.rows)} cells did not run"
    if failed := sum(not check["passed"] for check in checks):
        return f"Failed: {failed} of {len(checks)} requirements not met"
    return (
        f"Passed: {len(checks)} of {len(checks)} requirements met"
        if checks
        else "Done: no requirement was set"
    )


def as_summary(results: Results, all_attacked: bool = False) -> str:
    lines = sorted(verdicts(results), key=lambda line: line.startswith("Met")) + problems(results)
    parts = [f"# Robustness. {headline(results)}\n", *(f"- {markdown_text(line)}" for line in lines)]
    parts += ["\n" + markdown_table(table) for table in tables(results, all_attacked)]
    text = "\n".join([*parts, "", LEGEND])
    if len(text) <= MOST_CHARACTERS:
        return text
    return text[:MOST_CHARACTERS].rpartition("\n")[0] + "\n\nThe rest is in tables.md."


def as_junit(results: Results, all_attacked: bool = False) -> str:
    """One test per cell and per requirement. A cell that did not run is an error: a skip would look green."""
    suite = ElementTree.Element("testsuite", name="pcrobust")

    def add(experiment: str, name: str, problem: str | None, message: str, seconds: float = 0) -> None:
        names = {"classname": _xml(f"pcrobust.{experiment}"), "name": _xml(name), "time": f"{seconds:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", names)
        detail = {"message": _xml(message)} if problem else {}
        ElementTree.SubElement(case, problem or "system-out", detail).text = _xml(message)

    for row in results.rows:
        problem, message = None if row["status"] == "ok" else "error", row["reason"] or " ".join(row["notes"])
        add(row["experiment"], row["id"], problem, message, row.get("attack_seconds", 0))
    for check in results.requirements:
        name = f"{check['subject']}: {check['requirement']}"
        add(check["experiment"], name, None if check["passed"] else "failure", check["reason"])
    suite.attrib |= {f"{kind}s": str(len(suite.findall(f"*/{kind}"))) for kind in ("failure", "error")}
    suite.set("tests", str(len(suite)))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def _xml(text: str) -> str:
    """XML has no way to write these characters."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)
