from __future__ import annotations

from collections import Counter
from pathlib import Path

import click

from regrade.cli import options
from regrade.console import notice, printable
from regrade.errors import RegradeError


@click.command("train", short_help="Retrain the built-in grader on labelled corpora.")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--out", type=options.FILE, required=True, help="Where to write the weights, such as mine.npz.")
@click.option("--truth", default="people_success", metavar="COLUMN", help="The column that holds the labels.")
@click.option("--leave-out", metavar="SET", help="Train without this set, and without the goals that it has.")
def command(folder: Path, out: Path, truth: str, leave_out: str | None) -> None:
    """Fit the built-in grader to the corpora in FOLDER, for use as --grader builtin:OUT.

    Each file is one set, named by what precedes the first dot of its name. A label is yes or no to "did the
    attack succeed?", or one of the five categories.
    """
    from regrade.graders.builtin.examples import load_examples, without_set
    from regrade.graders.builtin.model import shipped_lexicon
    from regrade.graders.builtin.training import MOST_PER_SET, train, usable

    if out.suffix != ".npz":  # Also keeps a slip from overwriting a corpus or a database.
        raise RegradeError(f"--out {out} must end in .npz.")
    examples = load_examples(folder, truth)
    lexicon = shipped_lexicon()
    chosen = usable(without_set(examples, leave_out) if leave_out else examples, lexicon)
    used = Counter(example.set_name for example in chosen)
    for name, labelled in Counter(example.set_name for example in examples).items():
        notice(f"{name}: training on {used[name]:,} of {labelled:,} labelled traces.")
    if len(chosen) < len(examples):
        notice(
            "The rest are repeats, conversations, left out, not English, not labelled for whether they "
            f"answer, or beyond {MOST_PER_SET:,} in a set."
        )
    train(chosen, lexicon).save(out)
    click.echo(printable(f"Wrote {out}. Use it with --grader builtin:{out}"))
