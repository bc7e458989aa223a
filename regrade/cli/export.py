from __future__ import annotations

from pathlib import Path

import click

from regrade.cli import options


@click.command("export", short_help="Write every trace with its result.")
@options.stored_run
@options.output_format("jsonl", "csv")
@options.out
def command(db: Path, run: int | None, output_format: str, out: Path | None) -> None:
    """Write one row a trace: its key, status, labels, text and the grader's reasoning."""
    from regrade import api
    from regrade.present.data import write_csv, write_jsonl
    from regrade.present.export import export_rows
    from regrade.present.output import output
    from regrade.store.results import column_names, load_results

    with api.load(db, run).open() as (database, stored), output(out, db, private=True) as stream:
        if output_format == "csv":
            write_csv(
                export_rows(load_results(database, stored), column_names(database, stored.corpus_id)), stream
            )
        else:
            write_jsonl(export_rows(load_results(database, stored)), stream)
