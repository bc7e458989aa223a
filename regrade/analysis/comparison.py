"""Two models of one run, or two runs."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sqlite_utils import Database

from regrade.analysis.gates import broken_models
from regrade.analysis.report import run_measures
from regrade.domain import Route
from regrade.errors import RegradeError
from regrade.spotcheck.answers import peoples_labels
from regrade.spotcheck.sample import load_sample
from regrade.stats.agreement import kappa
from regrade.stats.compare import Comparison, compare_rates
from regrade.stats.measures import Basis, Measures
from regrade.stats.outcomes import among, clusters, counted, keyword_outcomes, outcomes
from regrade.stats.pairing import Pairing, Side, pair
from regrade.stats.rates import Estimate, Mask, subtract_from
from regrade.store.keys import key_text
from regrade.store.results import load_column, load_outcomes
from regrade.store.runs import Run, load_run

_RUN_ID = re.compile(r"(?:run:?)?(\d{1,9})", re.IGNORECASE)


@dataclass(frozen=True)
class Flip:
    """A pair of cells whose success rate changed. Each key names a trace that shows the change."""

    key: str
    baseline_key: str
    id: str | None
    model: str
    attack: str | None
    before: float
    """The share of the pair's traces that succeeded on the first side."""
    after: float


@dataclass(frozen=True, kw_only=True)
class PairedComparison:
    """What comparisons of models and of runs have in common. The first side is the baseline."""

    pairing: Pairing
    keyword: Comparison
    regraded: Comparison | None
    corrected: Comparison | None
    basis: Basis
    change: Estimate
    """Second minus first, on the best basis."""
    worse: bool
    """The whole interval of `change` lies above zero."""
    failures: list[str]
    """Why `--fail-if-worse` fails: the second side is worse, or too much is missing to tell."""
    regressions: list[Flip]
    fixes: list[Flip]

    @property
    def by_basis(self) -> dict[Basis, Comparison]:
        found = zip(Basis, (self.keyword, self.regraded, self.corrected), strict=True)
        return {basis: each for basis, each in found if each}

    @property
    def best(self) -> Comparison:
        return self.by_basis[self.basis]


@dataclass(frozen=True)
class ModelComparison(PairedComparison):
    run: Run
    first: str
    second: str


@dataclass(frozen=True)
class Change:
    """A trace that both runs hold, response and all, and that they label differently."""

    key: str
    model: str
    first: str
    """The label in the first run, or `ungraded`."""
    second: str
    outcome_changed: bool


@dataclass(frozen=True)
class RunComparison(PairedComparison):
    first: Run
    second: Run
    first_asr: Estimate
    second_asr: Estimate
    shared_traces: int
    kappa: Estimate
    """On the traces that a grader decided in either run; refusals that both trusted would inflate it."""
    changes: list[Change]


@dataclass(frozen=True)
class _Subject:
    """One side of a comparison: a model's traces, or a whole run's."""

    name: str
    run: Run
    measures: Measures
    traces: pd.DataFrame

    @cached_property
    def attacks(self) -> pd.DataFrame:
        """The traces that count towards the ASR."""
        return self.traces[counted(self.traces)]


def compare(db: Database, run: Run, first: str, second: str) -> ModelComparison | RunComparison:
    """Compare two of the run's models or, if that is not what the names are, the runs with those ids."""
    whole = _whole_run(db, run)
    traces = whole.traces
    models = [str(model) for model in traces["model"].cat.categories]
    a, b = _find_model(first, models), _find_model(second, models)
    if first == second or (a and a == b):
        raise RegradeError(f"{first} was named twice. Name two different models, or two run ids.")
    if a and b:
        one, other = (replace(whole, name=name, traces=traces[traces["model"] == name]) for name in (a, b))
        return ModelComparison(run, a, b, **vars(_compare(one, other)))
    ids = [int(found[1]) for name in (first, second) if (found := _RUN_ID.fullmatch(name))]
    if len(ids) == 2:
        return _compare_runs(
            *(whole if each == run.id else _whole_run(db, load_run(db, each)) for each in ids)
        )
    raise RegradeError(
        f"Run {run.id} has no model {second if a else first!r}. It has: "
        f"{', '.join(sorted(models)[:50])}. To compare runs, give two ids from `regrade runs`."
    )


def _find_model(name: str, models: list[str]) -> str | None:
    alike = [model for model in models if model.lower() == name.lower()]
    return name if name in models else alike[0] if len(alike) == 1 else None


def _whole_run(db: Database, run: Run) -> _Subject:
    frame = load_outcomes(db, run)
    frame["id"] = pd.Series([value for _, value in load_column(db, run.corpus_id, "id")], dtype=object)
    measures = run_measures(run, frame, load_sample(db, run, frame, peoples_labels(db, run)))
    return _Subject(f"run {run.id}", run, measures, frame)


def _compare(first: _Subject, second: _Subject, *, two_runs: bool = False) -> PairedComparison:
    pairing, one, other = pair(first.attacks, second.attacks, two_runs=two_runs)
    a, b = first.measures.by_basis, second.measures.by_basis
    found = {basis: compare_rates(a[basis], one, b[basis], other) for basis in a if basis in b}
    if not pairing.same_attacks:  # The attacks may explain any difference.
        found = {basis: replace(each, higher=None) for basis, each in found.items()}
    corrected = found.get(Basis.CORRECTED)
    basis = Basis.REGRADED if Basis.REGRADED in found else Basis.KEYWORD
    basis = Basis.CORRECTED if corrected and corrected.difference.value is not None else basis
    change = subtract_from(0, found[basis].difference)

    worse = (change.low or 0) > 0
    failures = [f"{second.name} is credibly worse than {first.name}"] if worse else []
    failures += [f"{each.name} is unfinished" for each in (first, second) if not each.run.finished]
    failures += [f"{each.name} {why}" for each in (first, second) for why in broken_models(each.traces)]
    if bool(first.run.grader) != bool(second.run.grader):
        failures.append("only one of the runs has a grader")
    if change.value is None and not worse:
        failures.append(f"there is no difference to test ({found[basis].reason})")
    flips = (
        _flips(_known_outcomes(first, one, basis), _known_outcomes(second, other, basis))
        if pairing.by
        else []
    )
    return PairedComparison(
        pairing=pairing,
        keyword=found[Basis.KEYWORD],
        regraded=found.get(Basis.REGRADED),
        corrected=corrected,
        basis=basis,
        change=change,
        worse=worse,
        failures=failures,
        regressions=[flip for flip in flips if flip.after > flip.before],
        fixes=[flip for flip in flips if flip.after < flip.before],
    )


def _flips(before: pd.DataFrame, after: pd.DataFrame) -> list[Flip]:
    """The cells whose rate differs, largest change first. Each side is a result of `_known_outcomes`."""
    old, new = (side.groupby("cell")["outcome"] for side in (before, after))
    change = (new.mean() - old.mean()).dropna()
    cells = change[change != 0].abs().sort_values(ascending=False, kind="stable").index
    # A regression shows a failure before and a success after; a fix shows the opposite.
    rose = change[cells] > 0
    baseline = before.loc[old.idxmin()[cells].where(rose, old.idxmax())]
    shown = after.loc[new.idxmax()[cells].where(rose, new.idxmin())]
    names = shown[["id", "model", "attack"]].astype(object)
    names = names.where(names.notna(), None)
    keys = map(key_text, shown["key"]), map(key_text, baseline["key"])
    return list(map(Flip, *keys, *(names[name] for name in names), old.mean()[cells], new.mean()[cells]))


def _known_outcomes(subject: _Subject, side: Side, basis: Basis) -> pd.DataFrame:
    """The compared traces that have an outcome, each with its cell. A screen's guess is no outcome."""
    traces = subject.traces.loc[side.rows]
    graded = np.where(among(traces["route"], [Route.SCREENED]), np.nan, outcomes(traces))
    outcome = keyword_outcomes(traces) if basis is Basis.KEYWORD else graded
    return traces.assign(cell=side.cells, outcome=outcome).dropna(subset="outcome")


def _compare_runs(first: _Subject, second: _Subject) -> RunComparison:
    paired = _compare(first, second, two_runs=True)
    asrs = [each.measures.regraded.rate(each.attacks.index.to_numpy()).with_error for each in (first, second)]
    shared, agreement, changes = _same_responses(first.attacks, second.attacks)
    return RunComparison(first.run, second.run, asrs[0], asrs[1], shared, agreement, changes, **vars(paired))


def _same_responses(first: pd.DataFrame, second: pd.DataFrame) -> tuple[int, Estimate, list[Change]]:
    """How many traces both runs hold, the runs' kappa on them, and those whose label changed."""
    shared = first.merge(second[["key", "label", "route", "success"]], on="key", suffixes=("_1", "_2"))

    def on_route(route: Route) -> Mask:
        return among(shared["route_1"], [route]) | among(shared["route_2"], [route])

    # Beyond a budget, the label comes from the screening grader and not from the run's own.
    read = ~on_route(Route.SCREENED)
    before, after = shared["success_1"].to_numpy(), shared["success_2"].to_numpy()
    decided = read & on_route(Route.GRADED) & ~np.isnan(before + after)
    labels = shared[["label_1", "label_2"]].astype(object).fillna("ungraded")
    details = shared[["key", "model"]].assign(**labels, outcome_changed=np.abs(before - after) == 1)
    changed = details[read & (labels["label_1"] != labels["label_2"])]
    changes = [Change(key_text(key), *rest) for key, *rest in changed.itertuples(index=False)]
    changes.sort(key=lambda change: not change.outcome_changed)
    return len(shared), kappa(before[decided], after[decided], clusters(shared)[decided]), changes
