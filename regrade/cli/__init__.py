"""The command line. Each command is a file here that defines `command` and imports its work when called."""

from __future__ import annotations

import atexit
import gc
import sys
from importlib import import_module
from typing import Any

import click

from regrade.console import notice, printable
from regrade.errors import RegradeError

COMMANDS = (
    "run", "report", "export", "show", "runs",
    "sample", "review", "label", "compare",
    "validate", "audit", "train",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        atexit.register(gc.freeze)  # Collecting pandas's objects at exit would take a tenth of a second.
        try:
            return super().invoke(ctx)
        except RegradeError as error:
            raise click.ClickException(printable(str(error))) from error
        except BrokenPipeError:
            raise  # Click exits quietly when a reader such as `head` closes the pipe.
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            message = f"{where}{error.strerror or error}. Check the path, its permissions and the free space."
            raise click.ClickException(printable(message)) from error
        except KeyboardInterrupt:
            notice("\nStopped. What was saved is kept, and the same command goes on from there.")
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="regrade")
def main() -> None:
    """Regrade keyword-based attack success rates (ASR) by what the responses contain.

    Start with `regrade run TRACES`, or with `regrade run` alone for a demo.
    """
