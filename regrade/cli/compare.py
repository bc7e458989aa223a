from __future__ import annotations

from pathlib import Path

import click

from regrade.cli import options
from regrade.cli.output import write_findings


@click.command("compare", short_help="Compare two models, or two runs.")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@options.stored_run
@options.output_format(*options.FINDING_FORMATS)
@options.out
def command(first: str, second: str, db: Path, run: int | None, output_format: str, out: Path | None) -> None:
    """Compare two models of a run by name, or two runs by id (see `regrade runs`)."""
    from regrade import api
    from regrade.present.comparison import comparison_blocks

    result = api.load(db, run).compare(first, second)
    write_findings(result, comparison_blocks(result), output_format, out, db)
