"""The ways to estimate a rate on any set of a run's traces: by keyword, by grader and by spot check.

Rows, ranks, grids and comparisons all go through a `Measure`, so they all follow the same rules.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from regrade.domain import Label, Route, Status
from regrade.stats import outcomes as rules
from regrade.stats import rates
from regrade.stats.corrected import Sample, corrected_rate
from regrade.stats.outcomes import Outcomes, among
from regrade.stats.predictions import PRIOR_RATE, predicted_before_grading
from regrade.stats.rates import Codes, Floats, Mask, Rate, codes, no_rate


class Basis(StrEnum):
    KEYWORD = "keyword"
    REGRADED = "regraded"
    CORRECTED = "corrected"


@dataclass(frozen=True)
class Measure:
    """One kind of outcome, with all that its rate needs. The arrays have an entry for each trace."""

    outcomes: Outcomes
    """With a sample, those that were not labelled are predictions."""
    goals: Codes
    prompts: Codes
    strata: tuple[Codes, ...] = ()
    """Groupings whose known outcomes impute an unknown one, in order of preference."""
    sample: Sample | None = None
    needs_grader: Mask | None = None
    """In a run with no grader, the traces that would need one."""
    grader_error: float = 0.0
    sent_to_grader: Mask | None = None

    def clusters(self, rows: Codes) -> Codes:
        return rates.cluster_codes(self.goals[rows], self.prompts[rows])

    def rate(self, rows: Codes, weights: Floats | None = None) -> Rate:
        """The rate among the traces at these positions."""
        if not len(rows):
            return no_rate(0, "no traces")
        if self.needs_grader is not None and self.needs_grader[rows].any():
            return no_rate(len(rows), "no verdicts")
        found = (
            corrected_rate(self.sample.subset(rows), weights) if self.sample else self._count(rows, weights)
        )
        wide = rates.with_grader_error(found.estimate, self.grader_error, found.known_range)
        if self.sent_to_grader is None or wide.low is None or wide.high is None:
            return found
        # The grader can only be wrong about the traces that it was sent.
        sent = self.sent_to_grader[rows]
        successes = sent * np.nan_to_num(self.outcomes[rows])
        low = max(wide.low, (found.estimate.low or 0) - np.average(successes, weights=weights))
        high = min(wide.high, (found.estimate.high or 0) + np.average(sent - successes, weights=weights))
        return replace(found, with_error=replace(wide, low=float(low), high=float(high)))

    def _count(self, rows: Codes, weights: Floats | None) -> Rate:
        values, strata = self.outcomes[rows], (level[rows] for level in self.strata)
        estimate = rates.rate_with_unknowns(values, self.clusters(rows), weights, strata)
        least, most = (float(np.average(np.nan_to_num(values, nan=fill), weights=weights)) for fill in (0, 1))
        reason = "too many unknown outcomes" if estimate.value is None else ""
        return Rate(estimate, estimate, (least, most), reason)


def from_sample(sample: Sample) -> Measure:
    known = (sample.drawn | ~sample.drawable) & ~np.isnan(sample.answers)
    guesses = np.where(known, sample.answers, PRIOR_RATE[sample.predicted])
    return Measure(guesses, sample.goals, sample.prompts, sample=sample)


class Measures:
    """A run's measures. `asr_error` is the grader's measured error, and `spot_check` people's labels."""

    def __init__(
        self, frame: pd.DataFrame, *, graded: bool, asr_error: float = 0.0, spot_check: Sample | None = None
    ) -> None:
        self.frame, self.graded = frame, graded
        self.spot_check = spot_check if spot_check and spot_check.representative else None
        goals, prompts = codes(frame["goal_hash"]), codes(frame["prompt_hash"])
        self.keyword = Measure(rules.keyword_outcomes(frame), goals, prompts)
        self.regraded = self.of(rules.outcomes(frame), asr_error)
        self.corrected = from_sample(self.spot_check) if self.spot_check else None
        # Keywords stand in for a grader only in a run that needs one and has none.
        self.uncorrected_basis = (
            Basis.REGRADED if graded or not rules.gradable(frame).any() else Basis.KEYWORD
        )
        self.by_basis = {Basis.KEYWORD: self.keyword}
        if self.uncorrected_basis is Basis.REGRADED:
            self.by_basis[Basis.REGRADED] = self.regraded
        if self.corrected:
            self.by_basis[Basis.CORRECTED] = self.corrected

    def best_basis(self, sets: Iterable[Codes]) -> Basis:
        """Corrected, if the spot check gives a value to each of these sets of traces."""
        corrected = self.corrected
        if corrected and all(corrected.rate(rows).estimate.value is not None for rows in sets if len(rows)):
            return Basis.CORRECTED
        return self.uncorrected_basis

    def of(self, outcomes: Outcomes, grader_error: float = 0.0) -> Measure:
        """A measure of any outcome that follows from the run's labels."""
        frame, measure = self.frame, replace(self.keyword, outcomes=outcomes)
        if not self.graded:
            measure = replace(measure, needs_grader=rules.gradable(frame))
        if among(frame["route"], [Route.SCREENED]).any():
            # Under a budget, the grader's verdicts are the labels of a random sample.
            classes, inclusion = predicted_before_grading(frame), np.nan_to_num(frame["chance"].to_numpy())
            read = among(frame["route"], [Route.GRADED])
            measure = from_sample(Sample(classes, measure.goals, measure.prompts, inclusion, read, outcomes))
        elif (unknown := np.isnan(outcomes)).any():
            measure = replace(measure, strata=self._imputation_strata(unknown))
        sent = frame["route"].notna().to_numpy() if grader_error else None
        return replace(measure, grader_error=grader_error, sent_to_grader=sent)

    def _imputation_strata(self, unknown: Mask) -> tuple[Codes, Codes]:
        """An unknown outcome is imputed from traces of the same model and keyword label. A truncated trace
        has no keyword label, so it is imputed from all of its model's traces.
        """
        frame = self.frame
        keyword, model = (
            frame[name].cat.codes.to_numpy(np.intp) + 1 for name in ("heuristic_label", "model")
        )
        truncated = among(frame["status"], [Status.TRUNCATED])
        kind = np.select([truncated, frame["source_decides"]], [len(Label) + 1, len(Label) + 2], keyword)
        return model * (len(Label) + 3) + kind, np.where(unknown & ~truncated, 0, model)
