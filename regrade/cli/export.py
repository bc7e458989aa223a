from __future__ import annotations

from pathlib import Path

import click

from regrade.cli import options
from regrade.cli.output import Output, output_options


@click.command("export", short_help="Write every trace with its result.")
@options.stored_run
@output_options("jsonl", "csv", export=True)
def command(db: Path, run: int | None, output: Output) -> None:
    """Write one row a trace: its key, status, labels, text and the grader's reasoning."""
    from regrade import api
    from regrade.present.data import write_csv, write_jsonl
    from regrade.present.export import export_rows

    as_csv = output.format == "csv"
    with api.load(db, run).open() as (database, stored), output.open(private=True) as stream:
        rows = export_rows(database, stored, same_columns=as_csv)
        (write_csv if as_csv else write_jsonl)(rows, stream)
