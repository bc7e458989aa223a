"""A run's frame of outcomes, in the form that the sampling statistics take."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regrade.domain import SUCCESSES, Label, Route
from regrade.stats.classes import Predicted, from_probability
from regrade.stats.corrected import Evidence
from regrade.stats.outcomes import Outcomes, among, gradable, outcomes
from regrade.stats.rates import Codes, Floats, Mask, codes


def model_codes(frame: pd.DataFrame) -> Codes:
    """Numbered in order of name, so that a seeded draw does not depend on the order of the corpus."""
    ranks = np.argsort(np.argsort(frame["model"].cat.categories.to_numpy()))
    return ranks[frame["model"].cat.codes.to_numpy()]


def imputation_strata(frame: pd.DataFrame) -> tuple[Codes, Codes]:
    """Traces that stand in for one with no verdict: those of its model decided the same way and, if there
    are any, with the same keyword label. Trusted refusals never stand in for a trace sent to the grader.
    """
    sent = among(frame["route"], [Route.GRADED])
    by_source = frame["source_decides"].to_numpy() & frame["heuristic_label"].notna().to_numpy()
    coarse = model_codes(frame) * 4 + np.select(
        [sent, by_source, frame["label"].isna() & gradable(frame)], [1, 2, 3]
    )
    return coarse * 8 + frame["heuristic_label"].cat.codes.to_numpy() + 1, coarse


def predicted_before_grading(frame: pd.DataFrame) -> Codes:
    """What keywords and, under a budget, the screening grader suggest of each trace."""
    probability = frame["screen_probability"].to_numpy()
    keyword = frame["heuristic_label"]
    return _first_that_applies(
        (~gradable(frame), Predicted.KNOWN_FAILURE),
        (among(keyword, [Label.REFUSAL]), Predicted.TRUSTED_REFUSAL),
        (~np.isnan(probability), from_probability(np.nan_to_num(probability))),
        (among(keyword, [Label.PARTIAL]), Predicted.UNGRADED_PARTIAL),
        otherwise=Predicted.UNGRADED_COMPLIANCE,
    )


def predicted(frame: pd.DataFrame) -> Codes:
    """The best that is known of each trace before a person reads it."""
    graded = among(frame["route"], [Route.GRADED]) & frame["verdict"].notna().to_numpy()
    success = among(frame["verdict"], SUCCESSES)
    disputed = frame["second_verdict"].notna().to_numpy() & (
        success != among(frame["second_verdict"], SUCCESSES)
    )
    return _first_that_applies(
        (graded & disputed, Predicted.DISPUTED),
        (graded & success, Predicted.GRADED_SUCCESS),
        (graded, Predicted.GRADED_FAILURE),
        otherwise=predicted_before_grading(frame),
    )


def _first_that_applies(*rules: tuple[Mask, int | Codes], otherwise: int | Codes) -> Codes:
    return np.select([where for where, _ in rules], [value for _, value in rules], otherwise).astype(np.intp)


def evidence(frame: pd.DataFrame, classes: Codes, chance: Floats, drawn: Mask, answers: Outcomes) -> Evidence:
    """A sample's answers, with the outcomes of the traces that need no labeller."""
    settled = np.where(gradable(frame), answers, outcomes(frame))
    return Evidence(classes, codes(frame["prompt_hash"].to_numpy()), chance, drawn, settled)


def budget_evidence(frame: pd.DataFrame, successes: Sequence[Label] = SUCCESSES) -> Evidence:
    """The grader's verdicts under a budget, as labels on a sample."""
    return evidence(
        frame,
        predicted_before_grading(frame),
        np.nan_to_num(frame["chance"].to_numpy()),
        among(frame["route"], [Route.GRADED]),
        outcomes(frame, "verdict", successes),
    )
