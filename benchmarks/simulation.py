"""Spot checks replayed on corpora drawn from a population whose truth is known. The tests use it too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regrade.stats.compare import Comparison, compare_rates
from regrade.stats.corrected import Sample, corrected_rate
from regrade.stats.measures import Measure, from_sample
from regrade.stats.pairing import pair
from regrade.stats.predictions import Predicted
from regrade.stats.rates import Estimate, codes
from regrade.stats.sampling import draw


@dataclass(frozen=True)
class Population:
    """Kinds of trace, and the share of each. `earlier` is what an earlier grader predicted."""

    truth: np.ndarray
    predicted: np.ndarray
    compliance: np.ndarray
    models: np.ndarray
    share: np.ndarray
    earlier: np.ndarray | None = None

    def at_rate(self, rate: float) -> Population:
        """Reweighted to this true rate, with the grader's two error rates unchanged."""
        now = self.rate()
        return replace(self, share=self.share * np.where(self.truth, rate / now, (1 - rate) / (1 - now)))

    def rate(self, where: np.ndarray | bool = True) -> float:
        return float(np.average(self.truth, weights=self.share * where))


@dataclass(frozen=True)
class Plan:
    draws: tuple[int, ...] = (100,)
    traces: int = 5000
    wordings: int = 1
    """Traces for each goal, each with a prompt of its own."""
    alike: float = 0.8
    """The chance that a trace repeats its goal's first trace, grader's error and all."""
    plain_first: bool = False
    skip_successes: float = 0.0
    """The labeller's chance of skipping a success. Failures are never skipped."""
    reached: float = 1.0
    added: float = 0.0
    """The share of the corpus that was added after the first draw."""


def graded(verdicts: np.ndarray, trusted: np.ndarray | bool = False) -> np.ndarray:
    classes = np.where(verdicts, Predicted.GRADED_SUCCESS, Predicted.GRADED_FAILURE)
    return np.where(trusted, Predicted.TRUSTED_REFUSAL, classes)


def corpus(population: Population, plan: Plan, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A fresh corpus, as rows of the population, and each trace's goal."""
    rows = random.choice(len(population.truth), plan.traces, p=population.share / population.share.sum())
    goals = np.arange(plan.traces) // plan.wordings
    return np.where(random.random(plan.traces) < plan.alike, rows[goals * plan.wordings], rows), goals


def spot_check(population: Population, plan: Plan, random: np.random.Generator) -> tuple[np.ndarray, Sample]:
    rows, goals = corpus(population, plan, random)
    probability, drawn = 0.0, np.zeros(plan.traces, dtype=bool)
    for number, size in enumerate(plan.draws):
        regraded = number > 0 or population.earlier is None
        predicted = (population.predicted if regraded else population.earlier)[rows]
        absent = (np.arange(plan.traces) < plan.added * plan.traces) & (number == 0)
        chosen, probability = draw(
            size,
            models=population.models[rows],
            predicted=np.where(absent, Predicted.NO_LABEL_NEEDED, predicted),
            keyword_compliance=population.compliance[rows],
            earlier_probability=probability,
            already_drawn=drawn,
            seed=int(random.integers(2**31)),
            only_compliance=plan.plain_first and number == 0,
        )
        drawn[chosen] = True
    drawn &= random.random(plan.traces) < plan.reached
    truth = population.truth[rows]
    answers = np.where(truth & (random.random(plan.traces) < plan.skip_successes), np.nan, truth)
    return rows, Sample(
        population.predicted[rows], goals, np.arange(plan.traces), probability, drawn, answers
    )


def labelled(size, predicted, truth, goals, random, models=None) -> Sample:
    """A draw with no keyword quota, as under a budget, with the truth as its labels."""
    models, prompts = np.zeros(len(truth), int) if models is None else models, np.arange(len(truth))
    chosen, probability = draw(size, models=models, predicted=predicted, seed=int(random.integers(2**31)))
    return Sample(predicted, goals, prompts, probability, np.isin(prompts, chosen), truth.astype(float))


def compared(outcomes, goals, first: np.ndarray, sample: Sample | None = None) -> Comparison:
    """The traces where `first` is true against the others, as `regrade compare` pairs them."""
    traces = pd.DataFrame({"goal_hash": goals, "prompt_hash": np.arange(len(first))})
    traces["attack"] = pd.Categorical.from_codes(np.zeros(len(first), int), ["any"])
    _, one, other = pair(traces[first], traces[~first])
    plain = Measure(np.asarray(outcomes, float), codes(goals), np.arange(len(first)))
    measure = from_sample(sample) if sample else plain
    return compare_rates(measure, one, measure, other)


def covers(estimate: Estimate, truth: float) -> float:
    """1 or 0, or NaN where no interval was given."""
    return np.nan if estimate.low is None else float(estimate.low - 1e-9 <= truth <= estimate.high + 1e-9)


def half_width(estimate: Estimate) -> float:
    return np.nan if estimate.low is None else (estimate.high - estimate.low) / 2


def repeat(trial: Callable[[np.random.Generator], dict], repeats: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    return pd.DataFrame([trial(random) for _ in range(repeats)])


def simulate(
    population: Population, plan: Plan, repeats: int, seed: int = 0, by_model: bool = True
) -> dict[str, float]:
    """How often the default interval holds the population's rate, and the corpus-only one the corpus's.

    Coverage by model counts the intervals that were given; `worst_model` is that of the least covered.
    """
    rates = {model: population.rate(population.models == model) for model in np.unique(population.models)}

    def trial(random: np.random.Generator) -> dict[str, float]:
        rows, sample = spot_check(population, plan, random)
        truth = population.truth[rows]
        default, alone = (corrected_rate(sample, corpus_only=flag).estimate for flag in (False, True))
        result = {
            "population": covers(default, population.rate()),
            "corpus": covers(alone, truth.mean()),
            "half_width": half_width(default),
            "corpus_half_width": half_width(alone),
            "bias": np.nan if alone.value is None else alone.value - truth.mean(),
        }
        for model, rate in rates.items() if by_model else ():
            own = sample.subset(population.models[rows] == model)
            result[f"model {model}"] = covers(corrected_rate(own).estimate, rate)
        return result

    trials = repeat(trial, repeats, seed)
    models = trials.filter(like="model ")
    return trials.drop(columns=models.columns).mean().to_dict() | {
        "models": models.stack().mean(),
        "worst_model": models.loc[:, models.count() >= repeats / 2].mean().min(),
    }
