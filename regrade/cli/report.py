"""The `report` command, and the options and output that `run` shares with it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from regrade.cli import options
from regrade.cli.output import Output, output_options
from regrade.console import notice

if TYPE_CHECKING:
    from regrade.api import Report, Results

GATE_FAILED = 3

report_options = options.together(
    click.option("--by", default="model", metavar="FIELD", help="Group by any column, or by several: a,b."),
    click.option("--across", metavar="FIELD", help="Give one column of ASR for each value of this column."),
    click.option("--k", type=click.IntRange(1, 10**6), metavar="K", help="Add ASR@k: success in K attempts."),
    click.option("--full", is_flag=True, help="Print every table, and a sentence to cite."),
    click.option(
        "--fail-above", type=options.fraction, help=f"Exit with {GATE_FAILED} if an ASR could be above this."
    ),
    output_options("table", "markdown", "csv", "json", "latex", "html"),
)


@click.command("report", short_help="Print a run's tables, or save them as a file or a page.")
@options.stored_run
@report_options
@click.option(
    "--margin", type=options.fraction, default="5%", help="Count the labels needed for this half-width."
)
@click.option("--include-text", is_flag=True, help="Let the page and the figures hold trace text.")
@click.option(
    "--figures", type=options.UserPath(file_okay=False, path_type=Path), metavar="FOLDER",
    help="Also save the page's charts here, as SVG and PDF.",
)  # fmt: skip
@click.option("--figure-width", type=float, metavar="INCHES", help="The width of the saved figures.")
def command(
    db: Path,
    run: int | None,
    output: Output,
    full: bool,
    fail_above: float | None,
    include_text: bool,
    figures: Path | None,
    figure_width: float | None,
    **settings: Any,
) -> None:
    """Show keyword, regraded and corrected ASR, with kappa. --full adds every other figure."""
    from regrade import api

    if include_text and output.format != "html" and not figures:
        raise click.UsageError("--include-text goes with --format html. For all the text: regrade export")
    if figure_width is not None and not figures:
        raise click.UsageError("--figure-width goes with --figures FOLDER.")
    results = api.load(db, run)
    report = results.report(**settings)
    write_report(results, report, output, full, include_text)
    if figures:
        from regrade.present.page import save_figures

        with results.open() as (database, _):
            saved = save_figures(database, report, figures, include_text=include_text, width=figure_width)
        notice(f"Wrote {', '.join(path.name for path in saved) or 'no figure'} to {figures}.")
    conclude(report, output, full, fail_above)


def write_report(
    results: Results, report: Report, output: Output, full: bool, include_text: bool = False
) -> None:
    from regrade.present.data import write_csv
    from regrade.present.names import may_be_text
    from regrade.present.report import report_blocks
    from regrade.present.report_data import report_data, report_rows

    if output.format == "html":
        from regrade.present.page import report_page

        if not output.path and sys.stdout.isatty():
            output = replace(output, path=Path(f"regrade-run-{report.run.id}.html"))
        with results.open() as (db, _), output.open(private=include_text) as stream:
            stream.write(report_page(db, report, include_text=include_text))
        return
    shown = [*report.columns, report.across or "model", "attack"]
    with results.open() as (db, run):
        private = bool(output.path) and may_be_text(db, run, shown)
    if output.format == "csv":
        with output.open(private=private) as stream:
            write_csv(report_rows(report), stream)
    else:
        blocks = report_blocks(report, full=full, for_paper=output.format == "latex")
        output.write(report_data(report) if output.format == "json" else None, blocks, private=private)


def conclude(report: Report, output: Output, full: bool, fail_above: float | None) -> None:
    """Apply the gate or, with none, suggest the next step to someone who reads the table."""
    from regrade.analysis.gates import gate_failures

    if fail_above is not None:
        apply_gate(f"The gate at {100 * fail_above:g}%", gate_failures(report, fail_above))
    elif output.format == "table" and not output.path and report.summary.overall.n:
        if not report.spot_check:
            notice(f"Next, correct the ASR with a blind spot check: {options.next_step('sample')}")
        if not full:
            notice(f"For more: {options.next_step('report')} with --full, or --out=report.html")


def apply_gate(gate: str, failures: Sequence[str]) -> None:
    if failures:
        notice(f"{gate} failed: {'; '.join(failures)}.")
        raise SystemExit(GATE_FAILED)
    notice(f"{gate} passed.")
