from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from regrade.cli import options
from regrade.cli.output import write_findings
from regrade.errors import RegradeError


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
@options.output_format(*options.FINDING_FORMATS)
@options.out
@options.reading
@options.grading
def command(
    corpus: tuple[Path, ...], truth: str, output_format: str, out: Path | None, **settings: Any
) -> None:
    """Show which grader to believe on CORPUS: keywords, each grader alone, and each behind the keywords."""
    from regrade import api
    from regrade.present.validation import validation_blocks

    if out and out.resolve() in {path.resolve() for path in corpus}:
        raise RegradeError(f"{out} holds the traces. Name another file to write.")
    result = api.validate(corpus, truth, **settings)
    write_findings(result, validation_blocks(result), output_format, out, settings["db"])
