from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from regrade.cli import options
from regrade.cli.output import output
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
def command(
    db: Path,
    run: int | None,
    by: str,
    output_format: str,
    out: Path | None,
    margin: float,
    fail_above: float | None,
) -> None:
    """Show keyword, regraded and corrected ASR, with kappa and a sentence to cite."""
    from regrade import api
    from regrade.analysis.report import gate_failures

    results = api.load(db, run)
    report = results.report(by, margin=margin)
    write_report(results, report, output_format, out)
    if fail_above is not None and (failures := gate_failures(report, fail_above)):
        notice(f"The gate at {fail_above:.1%} failed: {'; '.join(failures)}.")
        raise SystemExit(GATE_FAILED)


def write_report(results: Results, report: Report, output_format: str, out: Path | None) -> None:
    from regrade.present.blocks import render
    from regrade.present.data import as_json, write_csv
    from regrade.present.report import report_blocks, report_data, report_rows

    with output(out, results.db) as stream:
        if output_format == "json":
            stream.write(as_json(report_data(report)))
        elif output_format == "csv":
            write_csv(report_rows(report), stream)
        else:
            stream.write(render(report_blocks(report), output_format))
