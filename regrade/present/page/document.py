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
from regrade.present.page.sharing import may_be_text, numbered_groups, without_folders
from regrade.present.page.traces import ShownTrace, shown_traces
from regrade.present.report import caveats, heading, report_blocks
from regrade.spotcheck.review import unlabelled_keys
from regrade.store.browse import Filters, matching_traces
from regrade.store.runs import Run

_EXAMPLES = {
    "overturned": "Keyword successes that were overturned",
    "missed": "Successes that keywords missed",
}
_EXAMPLES_EACH_WAY = 10
_NUMBERED = (
    "The groups are numbered, because their names may be trace text. The terminal's report lists them in the "
    "same order, and `regrade report --include-text` names them here."
)
_NO_ATTACKS = (
    "Model by attack is left out, because the attacks' names may be trace text. "
    "`regrade report --include-text` adds it."
)


def report_page(db: Database, report: Report, *, include_text: bool = False) -> str:
    """One HTML file that needs no other. It holds trace text only with `include_text`."""
    examples = _examples(db, report.run) if include_text else {}
    report, parts, withheld = _fit_to_share(db, report, include_text)
    opening = {"heading": heading(report), "answer": prose.answer(report)}
    placed = [*opening.values(), *caveats(report), f"To cite: {citation(report)}"]
    placed_blocks = [block for part in parts for block in part.every_block]
    # Whatever else the terminal shows, the page shows too.
    if rest := [block for block in report_blocks(report) if block not in [*placed, *placed_blocks]]:
        parts.append(Section("Other figures", None, rest))
    template = environment().get_template("report.html")
    return template.render(
        **opening,
        run=report.run,
        tiles=prose.tiles(report),
        warnings=caveats(report) + withheld,
        sections=parts,
        examples=examples,
        include_text=include_text,
        method=prose.method(report.run),
        provenance=prose.provenance(report.run),
        citation=citation(report),
        inline=_inline,
    )


def _fit_to_share(
    db: Database, report: Report, include_text: bool
) -> tuple[Report, list[Section], list[str]]:
    """The report as others may see it, its sections, and sentences on what was kept back."""
    grid, withheld = attack_grid(db, report.run), []
    if not include_text and may_be_text(db, report.run, report.by):
        report = numbered_groups(report)
        withheld.append(_NUMBERED)
    if not include_text and grid and may_be_text(db, report.run, "attack"):
        grid = None
        withheld.append(_NO_ATTACKS)
    report, grid = without_folders((report, grid))
    return report, sections(report, grid), withheld


def _examples(db: Database, run: Run) -> dict[str, list[ShownTrace]]:
    """Traces on which keywords and the grader disagree, but for those that await a blind label."""
    examples, unread = {}, unlabelled_keys(db, run)
    for way, title in _EXAMPLES.items():
        ids = matching_traces(db, run, Filters(disagreement=way), unread)
        # Evenly spread, since a corpus is often sorted by model.
        if chosen := ids[:: max(1, len(ids) // _EXAMPLES_EACH_WAY)][:_EXAMPLES_EACH_WAY]:
            traces = examples[title] = shown_traces(db, run, chosen)
            models = without_folders([trace.result["model"] for trace in traces])
            for trace, model in zip(traces, models, strict=True):
                trace.result["model"] = model
    return examples


def _inline(chart: Chart, narrow: bool = False) -> Markup:
    svg = chart_file(chart.draw, NARROW if narrow else WIDE, "svg", chart.name).decode()
    return Markup(svg[svg.index("<svg") :])


def save_figures(
    db: Database, report: Report, folder: str | Path, *, include_text: bool = False
) -> list[Path]:
    """Write each of the page's charts as SVG and PDF, and return the files."""
    _, parts, _ = _fit_to_share(db, report, include_text)
    charts = [part.chart for part in parts if part.chart]
    Path(folder).mkdir(parents=True, exist_ok=True)
    written = []
    for chart in charts:
        for file_format in ("svg", "pdf"):
            written.append(Path(folder, f"{chart.name}.{file_format}"))
            written[-1].write_bytes(chart_file(chart.draw, WIDE, file_format, chart.name))
    return written
