"""report.html: one offline page with the verdict, tables, curves, classes and a viewer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup

from pcrobust.reports.charts import COLOURS, points_chart, sweep_chart
from pcrobust.reports.classes import class_grids
from pcrobust.reports.experiments import with_worst_cases
from pcrobust.reports.notices import notices
from pcrobust.reports.overview import overview, verdict
from pcrobust.reports.repeating import facts, hashes
from pcrobust.reports.table import Table
from pcrobust.reports.tables import tables
from pcrobust.reports.terms import WORDS, Term, terms_in
from pcrobust.reports.viewer import REACH, packed_examples
from pcrobust.results.results import Results
from pcrobust.results.row import Row
from pcrobust.suites.schema import PLOTS

# In bytes. With a suite's text, the page stays under 15 MB.
SECTIONS_BUDGET, VIEWER_BUDGET, NOTICES_BUDGET = 5_000_000, 6_000_000, 500_000
MOST_LINES, MOST_CURVES = 1000, 14  # per table and chart
MOST_MODELS = 200


class _Explained:
    """Numbers the terms as the page uses them, so that each explanation is written once."""

    def __init__(self) -> None:
        self.numbers: dict[Term, int] = {}

    def __call__(self, term: Term) -> Markup:
        number = self.numbers.setdefault(term, len(self.numbers))
        return Markup('<button class="term" popovertarget="term-{}">{}</button>').format(number, term.text)


def as_html(results: Results, all_attacked: bool = False) -> str:
    results, explained = results.latest, _Explained()
    loader = FileSystemLoader(Path(__file__).with_name("assets"))
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.globals |= {"explained": explained, "terms_of": _terms_of, "colours": COLOURS, "words": WORDS}
    experiments = zip(with_worst_cases(results).values(), tables(results, all_attacked), strict=True)
    section = templates.get_template("section.html")
    sections = _within(
        SECTIONS_BUDGET,
        (section.render(_section(results, *pair), number=n) for n, pair in enumerate(experiments)),
    )
    sentence, lines, models = verdict(results), notices(results), overview(results)
    return templates.get_template("page.html").render(
        verdict=sentence,
        status="failed" if results.exit_status else "passed" if results.checks else "done",
        verdict_terms=terms_in([sentence, *lines]),
        overview=models and replace(models, body=models.body[:MOST_MODELS]),
        more_models=max(0, len(models.body) - MOST_MODELS) if models else 0,
        notices=_within(NOTICES_BUDGET, (Markup("<li>{}</li>").format(line) for line in lines)),
        titles=[rows[0].title or name for name, rows in with_worst_cases(results).items()][: len(sections)],
        sections=sections,
        examples=Markup(",").join(_within(VIEWER_BUDGET, packed_examples(results, VIEWER_BUDGET), "null")),
        reach=REACH,
        results=results,
        facts=facts(results),
        hashes=hashes(results)[:MOST_LINES],
    )


def _within(
    budget: int, parts: Iterable[str], ending: str = "<p>The rest is left out for size; see tables.md.</p>"
) -> list[Markup]:
    """The escaped `parts` that fit, and `ending` if some do not."""
    kept: list[Markup] = []
    for part in parts:
        if (budget := budget - len(part.encode()) - 1) < 0:
            return [*kept, Markup(ending)]
        kept.append(Markup(part))
    return kept


def _section(results: Results, rows: Sequence[Row], table: Table) -> dict[str, Any]:
    show, charts = rows[0].show, [sweep_chart(rows)]
    if show in PLOTS or not (charts[0] or show == "matrix"):
        charts.append(points_chart(rows, results))
    return {
        "table": replace(table, body=table.body[:MOST_LINES]),
        "omitted": max(0, len(table.body) - MOST_LINES),
        "matrix": show == "matrix",
        "charts": [chart for chart in charts if chart],
        "most_curves": MOST_CURVES,
        "grids": list(class_grids(results, rows)),
    }


def _terms_of(table: Table) -> list[Term]:
    """The words in it that its headers do not explain."""
    headers = [term.text for term in table.figure_headers]
    labels = [label for labels, _ in table.body for label in labels]
    seeds = ["seeds" for _, figures in table.body for lines in figures if "±" in lines[0]]
    return terms_in(["interval", table.caption, *headers, *labels, *seeds[:1]])
