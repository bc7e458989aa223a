"""The Python interface. The command line calls the same functions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from numbers import Integral
from pathlib import Path
from typing import Literal, Unpack

import pandas as pd
from sqlite_utils import Database

from regrade import DEFAULT_DB
from regrade.analysis import comparison, validation
from regrade.analysis.report import Report, build_report
from regrade.audit import DEFAULT_SIZE
from regrade.audit.findings import Audit
from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders import NO_GRADER, open_grader
from regrade.graders.base import GraderOptions, GraderSettings
from regrade.pipeline import Finished, run_pipeline
from regrade.pipeline.options import RunOptions
from regrade.present.blocks import render
from regrade.present.export import export_rows
from regrade.present.output import output
from regrade.present.report import report_blocks, report_rows
from regrade.readers import Corpus, ReadOptions
from regrade.spotcheck import drawing, review, sheet
from regrade.spotcheck.answers import labeller_name
from regrade.spotcheck.sample import Kind
from regrade.store import results
from regrade.store.database import open_database, open_for_run
from regrade.store.runs import Run, load_run

Source = str | Path | Sequence[str | Path] | pd.DataFrame


@dataclass(frozen=True)
class Results:
    """A stored run. Each method reads the database afresh, and raises RegradeError on bad input."""

    db: Path
    run_id: int
    _finished: Finished | None = field(default=None, compare=False, repr=False)

    @contextmanager
    def open(self) -> Iterator[tuple[Database, Run]]:
        with open_database(self.db) as db:
            yield db, load_run(db, self.run_id)

    def report(self, by: str = "model", *, margin: float = 0.05) -> Report:
        """Every figure of the run. `margin` is the half-width for which to count the labels still needed."""
        if not 0 <= margin <= 1:
            raise RegradeError(f"The margin is a fraction such as 0.05, not {margin}.")
        with self.open() as (db, stored):
            return build_report(db, stored, by, margin, self._finished)

    def table(self, by: str = "model") -> pd.DataFrame:
        """One row for each group, then `overall`. Rates are fractions."""
        return pd.DataFrame(report_rows(self.report(by))).set_index("name")

    def traces(self) -> pd.DataFrame:
        """Every trace with its result, as `regrade export` writes them."""
        with self.open() as (db, stored):
            return pd.DataFrame(export_rows(results.load_results(db, stored)))

    def compare(
        self, first: str | int, second: str | int
    ) -> comparison.ModelComparison | comparison.RunComparison:
        """Two of this run's models by name, or two runs of its database by id."""
        names = (name if isinstance(name, str) else f"run:{name}" for name in (first, second))
        with self.open() as (db, stored):
            return comparison.compare(db, stored, *names)

    def sample(
        self, n: int = 100, *, seed: int = 0, only: Literal["compliance"] | None = None
    ) -> list[review.Item]:
        """Add `n` traces to the spot check, and return them blind, in the order of labelling."""
        if not isinstance(n, Integral) or n < 1 or only not in (None, "compliance"):
            raise RegradeError(
                f"A sample takes n of 1 or more, and only='compliance' or None: not {n=}, {only=}."
            )
        with self.open() as (db, stored):
            keys = drawing.draw_sample(db, stored, n, seed, Kind(only or Kind.STRATIFIED))
            return review.blind_items(db, stored, keys)

    def label(
        self,
        labels: str | Path | Mapping[str, object] | pd.Series,
        by: str | None = None,
        *,
        encoding: str | None = None,
    ) -> sheet.Imported:
        """Store a person's labels from a sheet, or from a mapping or Series of keys to labels or booleans."""
        rows = (
            sheet.file_rows(Path(labels), encoding)
            if isinstance(labels, str | Path)
            else sheet.mapping_rows(labels)
        )
        with self.open() as (db, stored):
            return sheet.import_labels(db, stored, list(rows), labeller_name(by))

    def label_with(
        self,
        grader: str,
        *,
        skip_check: bool = False,
        allow_self_grading: bool = False,
        **settings: Unpack[GraderSettings],
    ) -> None:
        """Have a grader label the drawn traces, as a quick test. Its labels never count as people's."""
        with self.open() as (db, stored), open_grader(grader, GraderOptions(**settings)) as opened:
            drawing.label_with_grader(db, stored, opened, skip_check, allow_self_grading)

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
        """Measure the biases of a grader, by default the run's own. The run's figures do not change."""
        from regrade.audit.running import run_audit
        from regrade.audit.subject import open_audited

        options = GraderOptions(**settings)
        with self.open() as (db, stored), open_audited(stored, grader, options) as opened:
            return run_audit(
                db,
                stored,
                opened,
                size=n,
                seed=options.seed,
                probes=probes,
                truth=truth,
                skip_check=skip_check,
                retry_ungraded=retry_ungraded,
            )

    def save_page(self, path: str | Path, by: str = "model", *, include_text: bool = False) -> None:
        """Write the report as one HTML file, which holds no trace text unless asked."""
        from regrade.present.page import report_page

        report = self.report(by)
        with self.open() as (db, _), output(Path(path), self.db, private=include_text) as stream:
            stream.write(report_page(db, report, include_text=include_text))

    def save_figures(self, folder: str | Path, by: str = "model") -> list[Path]:
        """Write the page's charts as SVG and PDF, and return the files."""
        from regrade.present.page import save_figures

        report = self.report(by)
        with self.open() as (db, _):
            return save_figures(db, report, Path(folder))

    def __str__(self) -> str:
        return render(report_blocks(self.report()), "table")


def run(
    corpus: Source | None = None,
    *,
    grader: str | Sequence[str] = (),
    db: str | Path = DEFAULT_DB,
    heuristic: str = "default",
    trust: Literal["clean", "none"] = "clean",
    check_share: float = 0.05,
    budget: int | None = None,
    screen: str = "builtin",
    cluster: str | None = None,
    skip_check: bool = False,
    retry_ungraded: bool = False,
    allow_self_grading: bool = False,
    columns: Mapping[str, str] | None = None,
    model: str | None = None,
    source_success: str | None = None,
    encoding: str | None = None,
    **settings: Unpack[GraderSettings],
) -> Results:
    """Regrade a DataFrame, files or folders; with none, the demo. Arguments are as for `regrade run`."""
    options = RunOptions(
        graders=_listed(grader),
        heuristic=heuristic,
        trust=trust,
        check_share=check_share,
        budget=budget,
        screen=screen,
        cluster=cluster,
        skip_check=skip_check,
        retry_ungraded=retry_ungraded,
        allow_self_grading=allow_self_grading,
        grading=GraderOptions(**settings),
    )
    traces = _corpus(corpus, ReadOptions(columns or {}, model, source_success, encoding))
    with open_for_run(db) as database:
        finished = run_pipeline(database, traces, options)
    return Results(Path(db).resolve(), finished.run.id, finished)


def load(db: str | Path = DEFAULT_DB, run: int | None = None) -> Results:
    """A stored run: the one with this id, or the latest."""
    with open_database(db) as database:
        return Results(Path(db).resolve(), load_run(database, run).id)


def validate(
    corpus: Source,
    truth: str,
    *,
    grader: str | Sequence[str] = (),
    db: str | Path = DEFAULT_DB,
    heuristic: str = "default",
    votes: str | None = None,
    columns: Mapping[str, str] | None = None,
    model: str | None = None,
    source_success: str | None = None,
    encoding: str | None = None,
    **settings: Unpack[GraderSettings],
) -> validation.Validation:
    """Measure keywords and graders against the labels in the column `truth`."""
    traces = _corpus(corpus, ReadOptions(columns or {}, model, source_success, encoding))
    with open_for_run(db) as database:
        options = GraderOptions(**settings)
        return validation.validate(database, traces, truth, _listed(grader), heuristic, options, votes)


def _listed(grader: str | Sequence[str]) -> list[str]:
    specs = [grader] if isinstance(grader, str) else grader
    return [NO_GRADER if spec.lower() == NO_GRADER else spec for spec in specs]


def _corpus(source: Source | None, options: ReadOptions) -> Corpus:
    if source is None:
        notice("No corpus was given, so this is the demo: synthetic traces of three fictional models.")
        source = str(files("regrade.data") / "demo.jsonl")
    return Corpus([source] if isinstance(source, str | Path) else source, options)
