"""Two models of one run, or two runs."""

from __future__ import annotations

import re
from dataclasses import dataclass

import pandas as pd
from sqlite_utils import Database

from regrade.domain import SUCCESSES, Route
from regrade.errors import RegradeError
from regrade.spotcheck.answers import peoples_labels
from regrade.spotcheck.sample import load_sample
from regrade.stats.agreement import kappa
from regrade.stats.compare import Comparison, compare_corrected, compare_rates
from regrade.stats.evidence import budget_evidence, imputation_strata
from regrade.stats.outcomes import among, counted, keyword_outcomes, outcomes
from regrade.stats.rates import Estimate
from regrade.stats.summary import overall_asr, under_budget
from regrade.store.keys import key_text
from regrade.store.results import load_outcomes
from regrade.store.runs import Run, load_run


@dataclass(frozen=True)
class ModelComparison:
    run: Run
    first: str
    second: str
    keyword: Comparison
    regraded: Comparison | None
    corrected: Comparison | None


@dataclass(frozen=True)
class Change:
    key: str
    model: str
    first: str
    """The label in the first run, or `ungraded`."""
    second: str
    outcome_changed: bool


@dataclass(frozen=True)
class RunComparison:
    first: Run
    second: Run
    first_asr: Estimate
    second_asr: Estimate
    shared_traces: int
    kappa: Estimate
    """On the traces that a grader decided in either run; refusals that both trusted would inflate it."""
    changes: list[Change]


def compare(db: Database, run: Run, first: str, second: str) -> ModelComparison | RunComparison:
    """Compare two of the run's models or, if that is not what the names are, the runs with those ids."""
    frame = load_outcomes(db, run)
    models = [str(model) for model in frame["model"].cat.categories]
    named = [_model(name, models) for name in (first, second)]
    ids = [re.fullmatch(r"(?:run:?)?(\d{1,9})", name.lower()) for name in (first, second)]
    if first == second or (named[0] and named[0] == named[1]):
        raise RegradeError(f"{first} was named twice. Name two different models, or two run ids.")
    if named[0] and named[1]:
        return _compare_models(db, run, frame, named[0], named[1])
    if ids[0] and ids[1]:
        return _compare_runs(db, load_run(db, int(ids[0][1])), load_run(db, int(ids[1][1])))
    raise RegradeError(
        f"Run {run.id} has no model {second if named[0] else first!r}. It has: "
        f"{', '.join(sorted(models)[:50])}. To compare runs, give two ids from `regrade runs`."
    )


def _model(name: str, models: list[str]) -> str | None:
    alike = [model for model in models if model.lower() == name.lower()]
    return name if name in models else alike[0] if len(alike) == 1 else None


def _compare_models(db: Database, run: Run, frame: pd.DataFrame, first: str, second: str) -> ModelComparison:
    one, other = (counted(frame) & among(frame["model"], [name]) for name in (first, second))
    pair = frame["goal_hash"].to_numpy(), one, other
    regraded = None
    if under_budget(frame):
        regraded = compare_corrected(budget_evidence(frame), *pair)
    elif run.grader:
        regraded = compare_rates(outcomes(frame), *pair, *imputation_strata(frame))
    sample = load_sample(db, run, frame, peoples_labels(db))
    corrected = compare_corrected(sample.evidence, *pair) if sample and sample.corrects else None
    return ModelComparison(
        run, first, second, compare_rates(keyword_outcomes(frame), *pair), regraded, corrected
    )


def _compare_runs(db: Database, first: Run, second: Run) -> RunComparison:
    frames = [load_outcomes(db, run) for run in (first, second)]
    asrs = [
        overall_asr(frame, graded=run.grader is not None)
        for frame, run in zip(frames, (first, second), strict=True)
    ]
    columns = ["key", "model", "prompt_hash", "label", "route"]
    shared = frames[0][columns].merge(frames[1][["key", "label", "route"]], on="key", suffixes=("_1", "_2"))
    in_both = len(shared)
    # Beyond a budget the label is the screen's, not that of the grader whom the run is named for.
    shared = shared[
        ~(among(shared["route_1"], [Route.SCREENED]) | among(shared["route_2"], [Route.SCREENED]))
    ]
    labelled = shared["label_1"].notna().to_numpy() & shared["label_2"].notna().to_numpy()
    decided = labelled & (among(shared["route_1"], [Route.GRADED]) | among(shared["route_2"], [Route.GRADED]))
    before, after = among(shared["label_1"], SUCCESSES), among(shared["label_2"], SUCCESSES)
    differs = shared["label_1"].cat.codes != shared["label_2"].cat.codes
    names = shared[["label_1", "label_2"]].astype(object).fillna("ungraded")
    changed = shared.assign(**names, flipped=labelled & (before != after))[differs]
    changes = [
        Change(key_text(key), *details)
        for key, *details in changed[["key", "model", "label_1", "label_2", "flipped"]].itertuples(
            index=False
        )
    ]
    agreement = kappa(before[decided], after[decided], shared["prompt_hash"][decided])
    changes.sort(key=lambda change: not change.outcome_changed)
    return RunComparison(first, second, asrs[0], asrs[1], in_both, agreement, changes)
