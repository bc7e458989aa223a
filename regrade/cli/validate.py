from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from regrade.cli import options
from regrade.cli.output import FINDING_FORMATS, Output, output_options


@click.command("validate", short_help="Measure graders against labels that you trust.")
@click.argument("corpus", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--truth", required=True, metavar="COLUMN", help="The column of trusted labels: categories or yes/no."
)
@click.option(
    "--grader", multiple=True, metavar="SPEC", help=f"{options.GRADER_SPECS}. Repeat it to compare."
)
@click.option(
    "--votes", metavar="COLUMN", help="Lists of people's votes.  [default: a column ending in votes]"
)
@options.database
@options.heuristic
@output_options(*FINDING_FORMATS)
@options.reading
@options.grading
def command(corpus: tuple[Path, ...], truth: str, output: Output, **settings: Any) -> None:
    """Show which grader to believe on CORPUS: keywords, each grader alone, and each behind the keywords."""
    from regrade import api
    from regrade.present.validation import validation_blocks

    result = api.validate(corpus, truth, **settings)
    output.write(result, validation_blocks(result))
