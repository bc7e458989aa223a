from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from regrade.cli import options
from regrade.cli.output import Output, output_options
from regrade.console import count, notice
from regrade.errors import RegradeError


@click.command("sample", short_help="Draw traces for a blind spot check.")
@options.stored_run
@click.option(
    "-n", "size", type=click.IntRange(0, 100_000), default=100, metavar="N",
    help="Traces to add. 0 adds none, to get a sheet of those not yet labelled.",
)  # fmt: skip
@click.option(
    "--only", type=click.Choice(["compliance"], case_sensitive=False), help="Keyword COMPLIANCE alone."
)
@output_options(out_help="Also write a sheet to label in a spreadsheet.")
@click.option("--resume", is_flag=True, help="Add none while drawn traces await a label.")
@click.option(
    "--by", "labeller", metavar="NAME", help="With -n 0 or --resume: those that NAME has not labelled."
)
@click.option("--grader", metavar="SPEC", help=f"Have a grader label the sample: {options.GRADER_SPECS}.")
@options.skip_check
@options.allow_self_grading
@options.grading
def command(
    db: Path,
    run: int | None,
    size: int,
    only: str | None,
    output: Output,
    resume: bool,
    labeller: str | None,
    grader: str | None,
    **settings: Any,
) -> None:
    """Draw a seeded sample whose labels will correct the ASR. A later draw adds to the earlier ones."""
    from regrade import api
    from regrade.present.data import write_csv
    from regrade.present.formats import render
    from regrade.present.spot_check import spot_check_blocks
    from regrade.present.trace import blind_sheet
    from regrade.spotcheck.drawing import draw_sample
    from regrade.spotcheck.review import blind_items, unlabelled_keys
    from regrade.spotcheck.sample import Kind

    results = api.load(db, run)
    # In one transaction, so that of two commands with --resume only the first one draws.
    with results.open() as (database, stored), database.atomic() if size else nullcontext():
        keys = unlabelled_keys(database, stored, labeller) if resume or not size else []
        if size and not keys:
            keys = draw_sample(database, stored, size, settings["seed"], Kind(only or Kind.STRATIFIED))
            message = f"Drew {count(len(keys), 'trace')} from run {stored.id}."
        else:
            message = f"{len(keys):,} drawn traces await a label."
        items = blind_items(database, stored, keys) if output.path else []
    notice(message)

    if items:
        columns, rows = blind_sheet(items)
        with output.open(private=True) as stream:
            stream.write("\ufeff")  # Without it, Excel misreads every character beyond ASCII.
            write_csv(rows, stream, columns)
        label = options.next_step("label", str(output.path))
        notice(f"Fill in its label column (a category, yes or no), then: {label}")
    elif keys and not grader:
        notice(f"Label them with: {options.next_step('review')} (add --web for a page)")
    if grader:
        try:
            results.label_with(grader, **settings)
        except RegradeError as error:
            raise RegradeError(f"{error}\nThe draw is kept: try again with -n 0, which adds none.") from error
        click.echo(render(spot_check_blocks(results.report()), "table"), nl=False)
