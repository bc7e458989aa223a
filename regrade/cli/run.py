from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from regrade import DEFAULT_SCREEN
from regrade.cli import options
from regrade.cli.output import Output
from regrade.cli.report import conclude, report_options, write_report


@click.command("run", short_help="Regrade traces and print the comparison table.")
@click.argument("corpus", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--grader", multiple=True, metavar="SPEC",
    help=f"{options.GRADER_SPECS}, or none. Give two for a second opinion.  "
    "[default: ollama:deepseek-r1:8b where there is Ollama, else builtin]",
)  # fmt: skip
@options.database
@options.heuristic
@report_options
@options.reading
@click.option(
    "--repeats", is_flag=True, help="Pool files that answer the same prompts under one model's name."
)
@click.option(
    "--trust", type=click.Choice(["clean", "none"]), default="clean", help="Which refusals go ungraded."
)
@click.option("--check-share", type=options.fraction, default="5%", help="Trusted refusals to grade anyway.")
@click.option(
    "--budget", type=click.IntRange(1, 10**9), metavar="N", help="Have the grader read at most N traces."
)
@click.option(
    "--screen", default=DEFAULT_SCREEN, metavar="SPEC", help="Under --budget, the grader that scores all."
)
@click.option("--cluster", metavar="ADDRESS", help="Grade on the workers of this Dask scheduler.")
@options.retry_ungraded
@options.skip_check
@options.allow_self_grading
@options.grading
def command(
    corpus: tuple[Path, ...], output: Output, full: bool, fail_above: float | None, **settings: Any
) -> None:
    """Regrade the traces in CORPUS (files or folders), store the verdicts and print the comparison table.

    With no CORPUS it runs the demo. After an interruption, the same command resumes.
    """
    from regrade import api

    grouping = {name: settings.pop(name) for name in ("by", "across", "k")}
    results = api.run(corpus or None, **settings)
    report = results.report(**grouping)
    write_report(results, report, output, full)
    conclude(report, output, full, fail_above)
