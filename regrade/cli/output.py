"""The options --format, --out and --force, for every command that writes a result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from regrade.cli import options

if TYPE_CHECKING:
    from regrade.present.blocks import Block

Command = Callable[..., Any]

FINDING_FORMATS = ("table", "markdown", "json", "latex")
_FORMAT_OF_ENDING = {"md": "markdown", "tex": "latex", "htm": "html"}
_BINARY_ENDINGS = ("xlsx", "xls", "ods", "docx", "pdf", "parquet", "gz")


@dataclass(frozen=True)
class Output:
    path: Path | None
    """None for standard output."""
    format: str
    force: bool
    db: Path
    export: bool

    def open(self, *, private: bool = False) -> AbstractContextManager[IO[str]]:
        from regrade.present.output import output

        return output(self.path, self.db, private=private, force=self.force, export=self.export)

    def write(self, data: object, blocks: Sequence[Block], *, private: bool = False) -> None:
        """Write the data as JSON, or the blocks in any other format."""
        from regrade.present.data import as_json
        from regrade.present.formats import render
        from regrade.present.output import signed

        if self.format == "json":
            text = as_json(data)
        else:
            text = render(blocks, self.format)
            text = signed(text, self.format) if self.path else text
        with self.open(private=private) as stream:
            stream.write(text)


def output_options(
    *formats: str, export: bool = False, out_help: str = "Write to this file instead of standard output."
) -> Callable[[Command], Command]:
    """Add the options to a command that has --db. It receives them as one argument, `output`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_output(out: Path | None, force: bool, output_format: str | None = None, **rest: Any) -> Any:
            from regrade.present.output import check_replaceable

            ending = out.suffix.lower().lstrip(".") if out else ""
            if ending in _BINARY_ENDINGS:
                message = f"regrade writes text, not .{ending}. For a spreadsheet, end it in .csv."
                raise click.BadParameter(message, param_hint="--out")
            check_replaceable(out, rest["db"], force=force, export=export)  # Before any long work.
            implied = _FORMAT_OF_ENDING.get(ending, ending)
            chosen = output_format or (implied if implied in formats or not formats else formats[0])
            return command(output=Output(out, chosen, force, rest["db"], export), **rest)

        added = [
            click.option("--out", type=options.FILE, help=out_help),
            click.option("--force", is_flag=True, help="Let --out replace a file that holds other work."),
        ]
        if formats:
            choice = click.Choice(formats, case_sensitive=False)
            default = f"[default: by the ending of --out, else {formats[0]}]"
            added.insert(0, click.option("--format", "output_format", type=choice, help=default))
        return options.together(*added)(with_output)

    return decorate
