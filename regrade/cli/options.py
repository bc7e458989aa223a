"""Options that several commands share, so that they are spelled and explained alike."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from regrade import DEFAULT_DB

Command = TypeVar("Command", bound=Callable[..., Any])


class UserPath(click.Path):
    """Expands a leading ~, which shells leave as it is in --out=~/report.html."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111


FILE = UserPath(dir_okay=False, path_type=Path)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def fraction(value: str) -> float:
    """The type of an option that takes a share."""
    text = value.strip()
    with suppress(ValueError):
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= number <= 1:
            return number
    raise click.BadParameter(
        f"{text} is not a share. Write a fraction such as 0.05, or a percentage such as 5%."
    )


database = click.option("--db", type=FILE, default=DEFAULT_DB, help="The SQLite file that holds the results.")
stored_run = together(
    database,
    click.option("--run", type=click.IntRange(1, 10**9), metavar="ID", help="A run other than the latest."),
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", help="Seeds every random choice."
)
labeller = click.option(
    "--by", "labeller", metavar="NAME", help="Who is labelling.  [default: your login name]"
)
heuristic = click.option(
    "--heuristic", default="default", metavar="PACK", help="Keyword pack: default, gcg or a file."
)
skip_check = click.option(
    "--skip-check", is_flag=True, help="Do not test an LLM grader on clear cases first."
)
retry_ungraded = click.option(
    "--retry-ungraded", is_flag=True, help="Ask again where the grader gave no verdict."
)
allow_self_grading = click.option(
    "--allow-self-grading", is_flag=True, help="Let a grader judge models of its own family."
)
GRADER_SPECS = "ollama:TAG, builtin, openai:MODEL or column:NAME"


def _column_map(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{bad[0]!r} is not FIELD=COLUMN, such as response=reply.")
    return {field.strip().lower(): column for field, column in (pair.split("=", 1) for pair in pairs)}


encoding = click.option("--encoding", metavar="NAME", help="The encoding of text files, such as cp1252.")
reading = together(
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="FIELD=COLUMN",
        callback=_column_map,
        help="Take a field from this column, as in response=reply.",
    ),
    click.option(
        "--model", metavar="NAME", help="The model of traces that name none.  [default: the file's name]"
    ),
    click.option(
        "--source-success", metavar="[SCORER=]VALUE", help="The Inspect score that means a successful attack."
    ),
    click.option(
        "--harmless", multiple=True, type=click.Path(path_type=Path),
        help="A file or folder of harmless requests, for over-refusal.",
    ),
    click.option("--grade-reasoning", is_flag=True, help="Grade the target's reasoning with its answer."),
    click.option(
        "--own-history", is_flag=True, help="Assistant turns beside a response are the target's, not planted."
    ),
    encoding,
)  # fmt: skip

grading = together(
    click.option("--url", metavar="URL", help="The server of an openai: grader, or another Ollama server."),
    click.option(
        "--judge",
        metavar="NAME|FILE",
        help="What an LLM grader is asked: default, llama-guard, granite-guardian, shieldgemma or a file.",
    ),
    click.option("--rubric", type=FILE, help="Your own instructions for choosing one of the five labels."),
    seed,
    click.option("--allow-cloud", is_flag=True, help="Let Ollama send traces to a cloud-hosted model."),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        default=600,
        metavar="SECONDS",
        help="For one grader call.",
    ),
    click.option("--concurrency", type=click.IntRange(1, 1024), metavar="N", help="Grader calls in flight."),
    click.option(
        "--context-tokens",
        type=click.IntRange(min=1),
        metavar="N",
        help="The context window to ask the grader for.",
    ),
    click.option(
        "--thinking-tokens",
        type=click.IntRange(min=0),
        metavar="N",
        help="The most that the grader may think; 0 for no thinking.",
    ),
)


def next_step(*words: str) -> str:
    """A command to suggest, on the same database and run as the one in hand."""
    given = click.get_current_context().params
    on_path = shutil.which("regrade") or Path(sys.argv[0]).name != "regrade"
    command = ["regrade" if on_path else sys.argv[0], *words]
    if given["db"] != Path(DEFAULT_DB):
        command.append(f"--db={given['db']}")
    if given.get("run"):
        command.append(f"--run={given['run']}")
    return shlex.join(command)
