from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from regrade.cli import options
from regrade.cli.report import FORMATS, write_report
from regrade.console import notice


@click.command("run", short_help="Regrade traces and print the comparison table.")
@click.argument("corpus", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--grader", multiple=True, metavar="SPEC",
    help=f"{options.GRADER_SPECS}, or none. Give two for a second opinion.  "
    "[default: ollama:deepseek-r1:8b where there is Ollama, else builtin]",
)  # fmt: skip
@options.database
@options.heuristic
@options.group_by
@options.output_format(*FORMATS)
@options.out
@options.reading
@click.option(
    "--trust", type=click.Choice(["clean", "none"]), default="clean", help="Which refusals go ungraded."
)
@click.option("--check-share", type=options.FRACTION, default="5%", help="Trusted refusals to grade anyway.")
@click.option(
    "--budget", type=click.IntRange(1, 10**9), metavar="N", help="Have the grader read at most N traces."
)
@click.option(
    "--screen", default="builtin", metavar="SPEC", help="Under --budget, the grader that scores all."
)
@click.option("--cluster", metavar="ADDRESS", help="Grade on the workers of this Dask scheduler.")
@click.option("--retry-ungraded", is_flag=True, help="Ask again where the grader gave no verdict.")
@options.skip_check
@options.allow_self_grading
@options.grading
def command(corpus: tuple[Path, ...], by: str, output_format: str, out: Path | None, **settings: Any) -> None:
    """Regrade the traces in CORPUS (files or folders), store the verdicts and print the tables.

    With no CORPUS it runs the demo. After an interruption, the same command resumes.
    """
    from regrade import api
    from regrade.present.report import one_line

    results = api.run(corpus or None, **settings)
    report = results.report(by)
    write_report(results, report, output_format, out)
    if output_format == "table" and report.summary.overall.n:
        # The first table has scrolled away by now.
        notice(f"\n{one_line(report)}")
        if not report.spot_check:
            notice(f"To correct it with a blind spot check: {options.next_step('sample')}")
        notice(f"For a page to share: {options.next_step('report', '--out=report.html')}")
