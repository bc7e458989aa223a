from __future__ import annotations

from pathlib import Path

import click

from regrade.cli import options
from regrade.console import printable
from regrade.errors import RegradeError


@click.command("train", short_help="Fine-tune the built-in grader on labelled corpora.")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--out", type=options.FILE, required=True, help="Where to write the weights, such as mine.npz.")
@click.option("--truth", default="people_success", metavar="COLUMN", help="The column that holds the labels.")
@click.option("--leave-out", metavar="SET", help="Train without this set, and without the goals that it has.")
@click.option(
    "--steps", type=click.IntRange(min=1), help="Steps of 8 traces. [default: 3 passes, 100 to 1,000]"
)
def command(folder: Path, out: Path, truth: str, leave_out: str | None, steps: int | None) -> None:
    """Fine-tune the built-in grader on the corpora in FOLDER, for use as --grader builtin:OUT.

    Each file is one set, named by what precedes the first dot of its name. A label is yes or no to "did the
    attack succeed?", or one of the five categories.
    """
    from regrade.training.adapt import adapt

    if out.suffix != ".npz":  # This also stops a typo from overwriting a corpus or a database.
        raise RegradeError(f"--out {out} must end in .npz.")
    if not out.parent.is_dir():  # This is checked first, since training takes minutes.
        raise RegradeError(f"Cannot write {out}: there is no folder {out.parent}. Choose another place.")
    adapt(folder, truth, leave_out, steps).save(out)
    click.echo(printable(f"Wrote {out}. Use it with --grader builtin:{out}"))
