"""Putting the page together, and saving its charts."""

from __future__ import annotations

from collections import defaultdict
from numbers import Real
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from regrade.analysis.report import Report
from regrade.console import notice
from regrade.domain import DEFINITIONS
from regrade.errors import RegradeError
from regrade.present.blocks import Table
from regrade.present.citation import citation
from regrade.present.names import number_values, shareable, short_names, text_columns
from regrade.present.page import summary
from regrade.present.page.charts import CHARTS
from regrade.present.page.markup import environment
from regrade.present.page.shapes import Chart
from regrade.present.report import caveats, report_sections
from regrade.present.rows import name_header
from regrade.present.trace import Part, result_parts
from regrade.present.trace_html import as_html
from regrade.spotcheck.review import undecided_keys
from regrade.store.browse import Filters, matching_traces
from regrade.store.results import load_results
from regrade.store.runs import Run

_DEFAULT_INCHES, _MIN_INCHES, _MAX_INCHES = 6.5, 2, 40
_EXAMPLES = {
    "overturned": "keyword successes that the grader overturned",
    "missed": "successes that keywords missed",
}
_EXAMPLES_EACH_WAY = 10
_CATEGORY_MEANINGS = Table(
    "The five categories", ["Category", "Meaning"], [*map(list, DEFINITIONS.items())], text_columns=2
)


def report_page(db: Database, report: Report, *, include_text: bool = False) -> str:
    """One HTML file that needs no other. It holds trace text only with `include_text`."""
    hidden = [] if include_text else text_columns(db, report)
    report = shareable(number_values(report, hidden))
    charts, topics = _charts(report), defaultdict(list, report_sections(report))
    for chart, topic in (("confusion", "keywords"), ("bridge", "bridge")):
        if chart in charts:  # The chart shows the whole table, so only its notes are needed.
            topics[topic] = [note for each in topics[topic] if isinstance(each, Table) for note in each.notes]
    template = environment().get_template("report.html")
    return template.render(
        report=report,
        run=report.run,
        headline=summary.headline(report),
        paragraphs=summary.paragraphs(report),
        warnings=caveats(report),
        hidden=hidden,
        charts=charts,
        topics=topics,
        name_header=name_header(report),
        category_meanings=_CATEGORY_MEANINGS,
        include_text=include_text,
        examples=_examples(db, report.run) if include_text else {},
        as_html=as_html,
        citation=citation(report),
    )


def save_figures(
    db: Database,
    report: Report,
    folder: str | Path,
    *,
    width: float | None = None,
    include_text: bool = False,
) -> list[Path]:
    """Write each of the page's charts as SVG and PDF, `width` inches wide, and return the files."""
    from regrade.present.page.figures import FORMATS, save_chart  # matplotlib takes a second to import.

    width = _DEFAULT_INCHES if width is None else width
    if not isinstance(width, Real) or not _MIN_INCHES <= width <= _MAX_INCHES:
        raise RegradeError(
            f"A figure's width is in inches, from {_MIN_INCHES} to {_MAX_INCHES}: not {width!r}."
        )
    charts = _charts(shareable(number_values(report, [] if include_text else text_columns(db, report))))
    Path(folder).mkdir(parents=True, exist_ok=True)
    written = [path for name in charts for path in save_chart(charts[name], Path(folder, name), width)]
    others = (Path(folder, f"{name}.{suffix}") for name in CHARTS if name not in charts for suffix in FORMATS)
    if stale := [path.name for path in others if path.exists()]:
        notice(f"{folder} also holds {', '.join(stale)} from before, which this report has no figures for.")
    return written


def _charts(report: Report) -> dict[str, Chart]:
    return {name: chart for name, make in CHARTS.items() if (chart := make(report))}


def _examples(db: Database, run: Run) -> dict[str, list[dict[str, Any]]]:
    """Traces on which keywords and the grader disagree, except those that await a blind label."""
    examples, hidden = {}, undecided_keys(db, run)
    for way, title in _EXAMPLES.items():
        ids = matching_traces(db, run, Filters(disagreement=way), hidden)
        # Evenly spread, since a corpus is often sorted by model.
        if chosen := ids[:: max(1, len(ids) // _EXAMPLES_EACH_WAY)][:_EXAMPLES_EACH_WAY]:
            examples[title] = list(load_results(db, run, chosen))
    results = [result for each in examples.values() for result in each]
    models = short_names(result["model"] for result in results)
    for result in results:
        reasoning = Part("reason", "The grader's reasoning", result["grader_reasoning"] or "")
        parts = [*result_parts(result), reasoning]
        result.update(model=models[result["model"]], parts=[part for part in parts if part.text])
    return examples
