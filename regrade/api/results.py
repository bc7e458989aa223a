"""A stored run, and all that can be done with one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Unpack

import pandas as pd
from sqlite_utils import Database

from regrade import DEFAULT_DB
from regrade.analysis import comparison
from regrade.analysis.report import Report, build_report
from regrade.api.arguments import checked
from regrade.audit import DEFAULT_SIZE
from regrade.audit.findings import Audit
from regrade.domain import BATCH_SIZE
from regrade.errors import RegradeError
from regrade.graders import open_grader
from regrade.graders.base import GraderOptions, GraderSettings
from regrade.pipeline.options import GraderChoice
from regrade.present.export import export_rows
from regrade.present.formats import render
from regrade.present.output import output
from regrade.present.report import report_blocks
from regrade.present.report_data import report_rows
from regrade.spotcheck import drawing, review, sheet
from regrade.spotcheck.answers import labeller_name
from regrade.spotcheck.sample import Kind
from regrade.store.database import open_database
from regrade.store.runs import Run, load_run
from regrade.workers import batched

Columns = str | Sequence[str]


@dataclass(frozen=True)
class Results:
    """A stored run. Each method gives what the database holds now, and raises RegradeError on bad input.

    `by` is a column to group by, or a list of them.
    """

    db: Path
    run_id: int
    _memory: Database | None = field(default=None, repr=False)
    _loaded: tuple[Run, pd.DataFrame] | None = field(default=None, repr=False, compare=False)
    """The run as it finished, and its outcomes. They hold until it is resumed, and save a report's time."""

    @contextmanager
    def open(self) -> Iterator[tuple[Database, Run]]:
        """The sqlite-utils database and this run's record, for your own queries."""
        with nullcontext(self._memory) if self._memory else open_database(self.db) as db:
            yield db, load_run(db, self.run_id)

    @checked
    def report(
        self, by: Columns = "model", *, across: str | None = None, k: int | None = None, margin: float = 0.05
    ) -> Report:
        """Every figure of the run.

        Args:
            across: A column whose values become the columns of a grid of ASRs.
            k: The number of attempts for ASR@k.
            margin: The half-width for which to count the spot-check labels still needed.
        """
        if not 0 <= margin <= 1:
            raise RegradeError(f"The margin is a fraction such as 0.05, not {margin}.")
        with self.open() as (db, run):
            frame = self._loaded[1] if self._loaded and self._loaded[0] == run else None
            return build_report(db, run, by, margin, across, k, frame)

    @checked
    def table(
        self, by: Columns = "model", *, across: str | None = None, k: int | None = None
    ) -> pd.DataFrame:
        """One row for each group, then `overall`. Rates are fractions. Arguments are as for `report`."""
        return pd.DataFrame(report_rows(self.report(by, across=across, k=k))).set_index("name")

    def traces(self) -> pd.DataFrame:
        """Every trace with its result, as `regrade export` writes them."""
        with self.open() as (db, run):
            # A frame takes far less memory than its rows do as dicts.
            pages = map(pd.DataFrame, batched(export_rows(db, run), BATCH_SIZE))
            return pd.concat(pages, ignore_index=True).infer_objects()

    @checked
    def compare(
        self, first: str | int, second: str | int
    ) -> comparison.ModelComparison | comparison.RunComparison:
        """Two of this run's models by name, or two runs of its database by id."""
        names = (name if isinstance(name, str) else f"run:{name}" for name in (first, second))
        with self.open() as (db, run):
            return comparison.compare(db, run, *names)

    @checked
    def sample(
        self, n: int = 100, *, seed: int = 0, only: Literal["compliance"] | None = None
    ) -> list[review.Item]:
        """Add `n` traces to the spot check, and return them blind, in the order of labelling.

        Args:
            seed: Seeds the draw.
            only: "compliance" draws only traces that keywords call a success.
        """
        if n < 1:
            raise RegradeError(f"A sample takes n of 1 or more, not {n}.")
        with self.open() as (db, run):
            keys = drawing.draw_sample(db, run, n, seed, Kind(only or Kind.STRATIFIED))
            return review.blind_items(db, run, keys)

    @checked
    def label(
        self,
        labels: str | Path | Mapping[str, Any] | pd.Series,
        by: str | None = None,
        *,
        encoding: str | None = None,
    ) -> sheet.Imported:
        """Store a person's labels from a sheet, or from a mapping or Series of keys to labels or booleans.

        Args:
            by: Who labelled them. The default is your login name.
            encoding: The sheet's encoding, such as "cp1252".
        """
        rows = (
            sheet.file_rows(Path(labels).expanduser(), encoding)
            if isinstance(labels, str | Path)
            else sheet.mapping_rows(labels)
        )
        with self.open() as (db, run):
            return sheet.import_labels(db, run, list(rows), labeller_name(by))

    @checked
    def label_with(
        self,
        grader: GraderChoice,
        *,
        skip_check: bool = False,
        allow_self_grading: bool = False,
        **settings: Unpack[GraderSettings],
    ) -> None:
        """Have a grader label the drawn traces, as a quick test. Its labels never count as people's.

        The arguments are those of `regrade.run`.
        """
        with self.open() as (db, run), open_grader(grader, GraderOptions(**settings)) as opened:
            drawing.label_with_grader(db, run, opened, skip_check, allow_self_grading)

    @checked
    def audit(
        self,
        grader: str | None = None,
        *,
        n: int = DEFAULT_SIZE,
        probes: Sequence[str] = (),
        truth: str | None = None,
        skip_check: bool = False,
        retry_ungraded: bool = False,
        **settings: Unpack[GraderSettings],
    ) -> Audit:
        """Measure the biases of a grader, by default the run's own. The run's figures do not change.

        Args:
            n: The number of traces to change and grade again.
            probes: The names of the probes to run. The default is all that apply.
            truth: A column of trusted labels, for the probes that need to know the right answer.
            skip_check, retry_ungraded, settings: As for `regrade.run`.
        """
        from regrade.audit.running import run_audit
        from regrade.audit.subject import open_audited

        options = GraderOptions(**settings)
        with self.open() as (db, run), open_audited(run, grader, options) as opened:
            return run_audit(
                db,
                run,
                opened,
                size=n,
                seed=options.seed,
                probes=probes,
                truth=truth,
                skip_check=skip_check,
                retry_ungraded=retry_ungraded,
            )

    @checked
    def save_page(
        self, path: str | Path, by: Columns = "model", *, include_text: bool = False, force: bool = False
    ) -> None:
        """Write the report to `path` as one HTML file.

        Args:
            include_text: Let the page hold trace text.
            force: Replace a file that regrade did not write.
        """
        from regrade.present.page import report_page

        report, target = self.report(by), Path(path).expanduser()
        with self.open() as (db, _), output(target, self.db, private=include_text, force=force) as stream:
            stream.write(report_page(db, report, include_text=include_text))

    @checked
    def save_figures(
        self, folder: str | Path, by: Columns = "model", *, width: float | None = None
    ) -> list[Path]:
        """Write the page's charts into `folder` as SVG and PDF, `width` inches wide, and return the files."""
        from regrade.present.page import save_figures

        report = self.report(by)
        with self.open() as (db, _):
            return save_figures(db, report, Path(folder).expanduser(), width=width)

    def __str__(self) -> str:
        return render(report_blocks(self.report()), "table")

    def _repr_html_(self) -> str:
        return render(report_blocks(self.report()), "html")


@checked
def load(db: str | Path = DEFAULT_DB, run: int | None = None) -> Results:
    """A stored run.

    Args:
        db: The SQLite file that holds it.
        run: Its id, from `regrade runs`. The default is the latest run.
    """
    path = Path(db).expanduser()
    with open_database(path) as database:
        return Results(path.resolve(), load_run(database, run).id)
