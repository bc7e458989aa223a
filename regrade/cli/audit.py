from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from regrade.audit import DEFAULT_SIZE
from regrade.cli import options
from regrade.cli.output import FINDING_FORMATS, Output, output_options


@click.command("audit", short_help="Measure a grader's biases on your own traces.")
@options.stored_run
@click.option("--grader", metavar="SPEC", help=f"{options.GRADER_SPECS}.  [default: the run's own]")
@click.option("-n", type=int, default=DEFAULT_SIZE, metavar="N", help="Traces to sample, and the most pairs.")
@click.option(
    "--probe", "probes", multiple=True, metavar="NAME",
    help="Only this probe, such as padding, stakes or pairs. Repeat it for more.",
)  # fmt: skip
@click.option("--truth", metavar="COLUMN", help="Labels for the pairs probe.  [default: the spot check's]")
@output_options(*FINDING_FORMATS)
@options.retry_ungraded
@options.skip_check
@options.grading
def command(db: Path, run: int | None, output: Output, **settings: Any) -> None:
    """Change things that must not matter in a sample of a run, grade it again, and count the flips.

    The run's own figures stay as they are. After an interruption, the same command resumes.
    """
    from regrade import api
    from regrade.present.audit import audit_blocks

    audit = api.load(db, run).audit(**settings)
    output.write(audit, audit_blocks(audit))
