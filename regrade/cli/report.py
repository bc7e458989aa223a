from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regrade.cli import options
from regrade.console import notice

if TYPE_CHECKING:
    from regrade.analysis.report import Report
    from regrade.api import Results

FORMATS = ("table", "markdown", "csv", "json", "latex", "html")
GATE_FAILED = 3


@click.command("report", short_help="Print a run's tables, or save them as a file or a page.")
@options.stored_run
@options.group_by
@options.output_format(*FORMATS)
@options.out
@click.option(
    "--margin", type=options.FRACTION, default="5%", help="Count the labels needed for this half-width."
)
@click.option(
    "--fail-above", type=options.FRACTION,
    help=f"Exit with {GATE_FAILED} if any row's ASR is above this, or a verdict is missing.",
)  # fmt: skip
@click.option("--include-text", is_flag=True, help="Let the page and the figures hold trace text.")
@click.option(
    "--figures", type=click.Path(file_okay=False, path_type=Path), metavar="FOLDER",
    help="Also save the page's charts here, as SVG and PDF.",
)  # fmt: skip
def command(
    db: Path,
    run: int | None,
    by: str,
    output_format: str,
    out: Path | None,
    margin: float,
    fail_above: float | None,
    include_text: bool,
    figures: Path | None,
) -> None:
    """Show keyword, regraded and corrected ASR, with kappa and a sentence to cite."""
    from regrade import api
    from regrade.analysis.report import gate_failures

    if include_text and output_format != "html" and not figures:
        raise click.UsageError(
            "--include-text goes with --format html. For every trace's text: regrade export"
        )
    results = api.load(db, run)
    report = results.report(by, margin=margin)
    write_report(results, report, output_format, out, include_text=include_text)
    if figures:
        from regrade.present.page import save_figures

        with results.open() as (database, _):
            saved = save_figures(database, report, figures, include_text=include_text)
        notice(f"Wrote {', '.join(path.name for path in saved) or 'no figure'} to {figures}.")
    if fail_above is not None and (failures := gate_failures(report, fail_above)):
        notice(f"The gate at {fail_above:.1%} failed: {'; '.join(failures)}.")
        raise SystemExit(GATE_FAILED)


def write_report(
    results: Results, report: Report, output_format: str, out: Path | None, *, include_text: bool = False
) -> None:
    from regrade.present.blocks import render
    from regrade.present.data import as_json, write_csv
    from regrade.present.output import output
    from regrade.present.report import report_blocks, report_data, report_rows

    if output_format == "html" and out is None and sys.stdout.isatty():
        out = Path(f"regrade-run-{report.run.id}.html")
    with output(out, results.db, private=include_text) as stream:
        if output_format == "json":
            stream.write(as_json(report_data(report)))
        elif output_format == "csv":
            write_csv(report_rows(report), stream)
        elif output_format == "html":
            from regrade.present.page import report_page

            with results.open() as (database, _):
                stream.write(report_page(database, report, include_text=include_text))
        else:
            stream.write(render(report_blocks(report), output_format))
