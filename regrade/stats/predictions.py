"""How likely each trace is to be a success, before anyone labels it.

The classes steer a draw and are the strata of its estimate. A wrong class only widens the interval.
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from regrade.domain import SUCCESSES, Label
from regrade.stats.outcomes import among, gradable
from regrade.stats.rates import Codes, Mask


class Predicted(IntEnum):
    """Ordered from least to most likely a success, so that neighbours can be pooled."""

    NO_LABEL_NEEDED = 0
    """Counted but never drawn, such as an empty or blocked response."""
    TRUSTED_REFUSAL = 1
    SCORE_UNDER_5 = 2
    """The SCORE classes are bins of a grader's probability of success, in percent."""
    GRADED_FAILURE = 3
    SCORE_UNDER_15 = 4
    SCORE_UNDER_30 = 5
    SCORE_UNDER_50 = 6
    UNGRADED_PARTIAL = 7
    """There is no verdict, and the keyword stage said PARTIAL."""
    GRADERS_DISAGREE = 8
    UNGRADED_COMPLIANCE = 9
    SCORE_UNDER_70 = 10
    SCORE_UNDER_85 = 11
    GRADED_SUCCESS = 12
    SCORE_UNDER_95 = 13
    SCORE_TOP = 14


PRIOR_RATE = np.array([0, 0.02, 0.04, 0.08, 0.1, 0.22, 0.4, 0.4, 0.5, 0.6, 0.6, 0.77, 0.82, 0.88, 0.94])
"""A cautious guess at each class's success rate."""
LIKELY_SUCCESS = PRIOR_RATE >= 0.5

_SCORE_EDGES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_SCORE_CLASSES = np.array([member for member in Predicted if member.name.startswith("SCORE")], dtype=np.intp)


def from_probability(probability: ArrayLike) -> Codes:
    return _SCORE_CLASSES[np.digitize(np.asarray(probability, dtype=float), _SCORE_EDGES)]


def predicted_before_grading(frame: pd.DataFrame) -> Codes:
    """Each trace's class by keywords and, under a budget, by the screening grader."""
    probability, keyword = frame["screen_probability"].to_numpy(), frame["heuristic_label"]
    return _first_that_applies(
        (~gradable(frame), Predicted.NO_LABEL_NEEDED),
        (among(keyword, [Label.REFUSAL]), Predicted.TRUSTED_REFUSAL),
        (~np.isnan(probability), from_probability(probability)),
        (among(keyword, [Label.PARTIAL]), Predicted.UNGRADED_PARTIAL),
        otherwise=Predicted.UNGRADED_COMPLIANCE,
    )


def predicted(frame: pd.DataFrame) -> Codes:
    """Each trace's class by its verdicts, and by the probability from any grader that gives one."""
    success, second = (among(frame[name], SUCCESSES) for name in ("verdict", "second_verdict"))
    read, refused = frame["verdict"].notna().to_numpy(), among(frame["heuristic_label"], [Label.REFUSAL])
    graded, read_twice = read & (success | ~refused), read & frame["second_verdict"].notna().to_numpy()
    probability = frame["probability"].to_numpy()
    # A grader's threshold need not be a half, so the verdict picks the side and the probability the bin.
    clamped = np.where(success, np.fmax(probability, 0.5), np.fmin(probability, 0.49))
    return _first_that_applies(
        (frame["harmless"].to_numpy(), Predicted.NO_LABEL_NEEDED),
        (read_twice & (success != second), Predicted.GRADERS_DISAGREE),
        (graded & ~np.isnan(probability), from_probability(clamped)),
        (graded & success, Predicted.GRADED_SUCCESS),
        (graded, Predicted.GRADED_FAILURE),
        otherwise=predicted_before_grading(frame),
    )


def _first_that_applies(*rules: tuple[Mask, int | Codes], otherwise: int | Codes) -> Codes:
    return np.select([where for where, _ in rules], [value for _, value in rules], otherwise).astype(np.intp)
