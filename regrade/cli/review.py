from __future__ import annotations

import sys
from pathlib import Path

import click

from regrade.cli import options
from regrade.errors import RegradeError


@click.command("review", short_help="Label the drawn traces blind, in the terminal or a page.")
@options.labeller
@click.option("--skipped", is_flag=True, help="Go back to the traces that you skipped.")
@options.stored_run
def command(labeller: str | None, skipped: bool, db: Path, run: int | None) -> None:
    """Label the spot check with one key a trace. Each label is saved at once, so stop whenever you like."""
    from regrade import api
    from regrade.present.blocks import render
    from regrade.present.spot_check import spot_check_blocks
    from regrade.present.terminal_review import review_in_terminal
    from regrade.spotcheck.answers import labeller_name
    from regrade.spotcheck.review import Review

    results = api.load(db, run)
    with results.open() as (database, stored):
        review = Review(database, stored, labeller_name(labeller))
        if not review.progress()[1]:
            raise RegradeError(f"Nothing has been drawn to review. Start with: {options.next_step('sample')}")
        if not sys.stdin.isatty():
            sheet = options.next_step("sample", "-n0", "--out=sheet.csv")
            raise RegradeError(f"The review needs a terminal. Use --web, or get a sheet with: {sheet}")
        if skipped:
            review.reopen_skipped()
        review_in_terminal(review)
    click.echo(f"\n{render(spot_check_blocks(results.report()), 'table')}", nl=False)
