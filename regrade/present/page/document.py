"""Putting the page together, and saving its charts."""

from __future__ import annotations

from pathlib import Path

from markupsafe import Markup
from sqlite_utils import Database

from regrade.analysis.report import Report
from regrade.present.citation import citation
from regrade.present.page import prose
from regrade.present.page.attacks import attack_grid
from regrade.present.page.drawing import NARROW, WIDE, chart_file
from regrade.present.page.markup import environment
from regrade.present.page.sections import Chart, Section, sections
from regrade.present.page.sharing import grouped_by_text, numbered_groups, without_folders
from regrade.present.page.traces import shown_traces
from regrade.present.report import caveats, heading, report_blocks
from regrade.spotcheck.review import unlabelled_keys
from regrade.store.browse import Filters, matching_traces

_EXAMPLES_EACH_WAY = 10


def report_page(db: Database, report: Report, *, include_text: bool = False) -> str:
    """One HTML file that needs no other. It holds trace text only with `include_text`."""
    warnings = []
    if not include_text and grouped_by_text(db, report):
        report = numbered_groups(report)
        warnings.append(
            "The groups are numbered, because their names may be trace text. The terminal's report lists them in "
            "the same order, and `regrade report --include-text` names them here."
        )
    examples = {}
    if include_text:
        unread = unlabelled_keys(db, report.run)
        for title, way in (
            ("Successes overturned", "overturned"),
            ("Successes that keywords missed", "missed"),
        ):
            ids = matching_traces(db, report.run, Filters(disagreement=way), unread)
            # Evenly spread, since a corpus is often sorted by model.
            chosen = ids[:: max(1, len(ids) // _EXAMPLES_EACH_WAY)][:_EXAMPLES_EACH_WAY]
            if chosen:
                examples[f"{title}: {len(chosen)} of {len(ids):,}"] = shown_traces(db, report.run, chosen)
    results = [trace.result for traces in examples.values() for trace in traces]
    report, grid, models = without_folders(
        (report, attack_grid(db, report.run), [r["model"] for r in results])
    )
    for result, model in zip(results, models, strict=True):
        result["model"] = model

    parts, answer = sections(report, grid), prose.answer(report)
    warnings = [*caveats(report), *warnings]
    placed = [heading(report), answer, *warnings, *(block for part in parts for block in part.every_block)]
    cite = citation(report)
    # Whatever else the terminal shows, the page shows too.
    if rest := [
        b for b in report_blocks(report) if b not in placed and not (isinstance(b, str) and cite in b)
    ]:
        parts.append(Section("Other figures", None, rest))
    return (
        environment()
        .get_template("report.html")
        .render(
            run=report.run,
            heading=heading(report),
            answer=answer,
            tiles=prose.tiles(report),
            warnings=warnings,
            sections=parts,
            examples=examples,
            include_text=include_text,
            method=prose.method(report.run),
            provenance=prose.provenance(report.run),
            citation=cite,
            inline=_inline,
        )
    )


def _inline(chart: Chart, narrow: bool = False) -> Markup:
    svg = chart_file(chart.draw, NARROW if narrow else WIDE, "svg", chart.name).decode()
    return Markup(svg[svg.index("<svg") :])


def save_figures(
    db: Database, report: Report, folder: str | Path, *, include_text: bool = False
) -> list[Path]:
    """Write each of the page's charts as SVG and PDF, and return the files."""
    if not include_text and grouped_by_text(db, report):
        report = numbered_groups(report)
    charts = [
        part.chart for part in sections(*without_folders((report, attack_grid(db, report.run)))) if part.chart
    ]
    Path(folder).mkdir(parents=True, exist_ok=True)
    written = []
    for chart in charts:
        for file_format in ("svg", "pdf"):
            written.append(Path(folder, f"{chart.name}.{file_format}"))
            written[-1].write_bytes(chart_file(chart.draw, WIDE, file_format, chart.name))
    return written
