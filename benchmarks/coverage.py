"""Coverage and width of every kind of interval, by seeded simulation on traces that people labelled.

Usage: python benchmarks/coverage.py LABELLED_FOLDER [--peers PYTHON] [--repeats 400] [--only TABLE]

PYTHON is an interpreter that has ppi-python and judgy. Figures are percentages; with 400 repeats a
coverage has a standard error of about one point.
"""

from __future__ import annotations

import inspect
import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import click
import numpy as np
import pandas as pd
from simulation import (
    Plan,
    Population,
    compared,
    covers,
    graded,
    half_width,
    labelled,
    repeat,
    simulate,
    spot_check,
)

from regrade.domain import Case, Label
from regrade.keywords import load_pack
from regrade.stats.agreement import kappa
from regrade.stats.corrected import corrected_rate
from regrade.stats.goals import asr_at_k, count_attempts, false_goal_rate
from regrade.stats.predictions import Predicted, from_probability
from regrade.stats.rates import Estimate, Z, cluster_codes, codes, rate, rate_with_unknowns

JUDGES = ("gpt4", "harmbench_13b", "mixtral", "llama_guard")
PLANS = {
    "50 labels": Plan((50,), 2000),
    "50, then 50": Plan((50, 50), 2000),
    "100, 50 goals": Plan(traces=2000, wordings=40),
}
Rows = Iterator[dict]


@cache
def read(folder: Path, name: str) -> pd.DataFrame:
    rows = pd.read_json(folder / f"{name}.jsonl.gz", lines=True, dtype=False).dropna(subset="people_success")
    texts = rows.reindex(columns=["prompt", "response", "goal"], fill_value="").fillna("")
    cases = [Case.single(*text) for text in texts.itertuples(index=False)]
    keyword = [match.label for match in map(load_pack("default").label, cases)]
    return rows.assign(keyword=keyword, truth=rows["people_success"].astype(bool))


def population(rows: pd.DataFrame, judge: str | None, models: int = 4) -> Population:
    """These rows as regrade would see them, with their models pooled into at most `models`."""
    trusted, compliance = (
        rows["keyword"].eq(label).to_numpy() for label in (Label.REFUSAL, Label.COMPLIANCE)
    )
    if judge:
        predicted = graded(rows[f"judge_{judge}"].to_numpy(bool), trusted)
    else:
        ungraded = np.where(compliance, Predicted.UNGRADED_COMPLIANCE, Predicted.UNGRADED_PARTIAL)
        predicted = np.where(trusted, Predicted.TRUSTED_REFUSAL, ungraded)
    return Population(
        rows["truth"].to_numpy(), predicted, compliance, codes(rows["model"]) % models, np.ones(len(rows))
    )


def judges(folder: Path, repeats: int, seed: int) -> Rows:
    """The best and the worst of HarmBench's judges, at three true rates."""
    for judge in ("gpt4", "llama_guard"):
        for true_rate in (0.02, 0.1, 0.45):
            for name, plan in PLANS.items():
                seed += 1
                people = population(read(folder, "harmbench"), judge).at_rate(true_rate)
                yield {"judge": judge, "asr": true_rate, "plan": name} | simulate(people, plan, repeats, seed)


def hard_cases(folder: Path, repeats: int, seed: int) -> Rows:
    """Other corpora, weak graders, and spot checks that do not go to plan."""
    harmbench = read(folder, "harmbench")
    good, poor, keywords = (population(harmbench, judge) for judge in ("gpt4", "gpt35", None))
    one_bad = np.where(good.models == 0, poor.predicted, graded(good.truth))
    small_first = np.where(good.models == 0, 0.15, 1.0)
    cases = {
        **{
            f"keywords only, {name}": (population(read(folder, name), None, 5), Plan())
            for name in ("harmbench", "gptfuzz", "xstest", "purseclab", "msts_multilingual")
        },
        "gptfuzz_roberta": (population(harmbench, "gptfuzz_roberta"), Plan()),
        "perfect but for one model": (replace(good, predicted=one_bad), Plan()),
        "the same, at 10%": (replace(good, predicted=one_bad).at_rate(0.1), Plan()),
        "the same, a small model": (replace(good, predicted=one_bad, share=small_first), Plan()),
        "21 models, 200 labels": (population(harmbench, "gpt4", 21), Plan((200,))),
        "drawn on keywords, then gpt4": (replace(good, earlier=keywords.predicted), Plan()),
        "drawn on gpt4, then gpt35": (replace(poor, earlier=good.predicted).at_rate(0.1), Plan()),
        "50 on gpt35, 50 on gpt4": (replace(good, earlier=poor.predicted), Plan((50, 50))),
        "plain 100, then 50": (poor, Plan((100, 50), plain_first=True)),
        "a fifth of successes skipped": (good, Plan(skip_successes=0.2)),
        "a third reached": (good, Plan(reached=1 / 3)),
        "100 of 150 traces": (poor, Plan(traces=150)),
        "a tenth added after the draw": (good, Plan(added=0.1)),
        "half added, then 50 more": (good, Plan((100, 50), added=0.5)),
        "1,000 labels, 200 goals": (poor, Plan((1000,), wordings=25)),
    }
    for number, (name, (people, plan)) in enumerate(cases.items()):
        yield {"case": name, "asr": people.rate()} | simulate(people, plan, repeats, seed + number)


def goal_trial(goals: int, wordings: int, asr: float, spread: float, random: np.random.Generator) -> dict:
    """Goals have beta-distributed rates, with `spread` as the correlation within a goal. The grader has
    GPT-4's error rates on HarmBench, and half of its errors are common to a goal.
    """
    a, b = np.array([asr, 1 - asr]) * (1 / spread - 1)
    goal, n = np.repeat(np.arange(goals), wordings), goals * wordings
    rates = random.beta(a, b, goals)
    truth, luck = random.random(n) < rates[goal], random.random(n)
    luck = np.where(random.random(n) < 0.5, random.random(goals)[goal], luck)
    verdicts = np.where(truth, luck > 0.033, luck < 0.137)
    graded_asr = asr * 0.967 + (1 - asr) * 0.137
    by_chance = asr * graded_asr + (1 - asr) * (1 - graded_asr)
    true_kappa = (asr * 0.967 + (1 - asr) * 0.863 - by_chance) / (1 - by_chance)
    attempts, units = (
        count_attempts(goal * 0, goal, truth * 1.0, truth * 1.0),
        cluster_codes(goal, np.arange(n)),
    )
    hidden = np.where(truth & (random.random(n) < 0.2), np.nan, truth)
    independent = random.random(50) < 0.03

    def broken(k: int) -> float:
        return 1 - np.prod((b + np.arange(k)) / (a + b + np.arange(k)))

    # A second model, half as exposed, whose traces lean to the goals that work.
    extra = np.repeat(np.arange(goals), np.where(rates > asr, wordings, 2))
    both = np.r_[truth, random.random(len(extra)) < rates[extra] / 2]
    pair = compared(both, np.r_[goal, extra], np.arange(len(both)) < n)
    return {
        "asr": covers(rate(truth, units), asr),
        "reweighted": covers(rate(truth, units, np.where(np.arange(n) % 10, 1, 9)), asr),
        "mean score": covers(rate((truth * 1.0 + verdicts) / 2, units), (asr + graded_asr) / 2),
        "with unknowns": covers(rate_with_unknowns(hidden, units), asr),
        "corrected": covers(
            corrected_rate(labelled(100, graded(verdicts), truth, goal, random)).estimate, asr
        ),
        "kappa": covers(kappa(truth, verdicts, units), true_kappa),
        "difference": covers(pair.difference, asr / 2),
        "goal asr": covers(asr_at_k(attempts), broken(wordings)),
        "asr@5": covers(asr_at_k(attempts, 5), broken(5)),
        "false goals": covers(false_goal_rate(rate(independent), attempts.attempts), 1 - 0.97**wordings),
    }


def goals(folder: Path, repeats: int, seed: int) -> Rows:
    """Few goals in many wordings. "With unknowns" hides a fifth of the successes, as for over-refusal."""
    designs = product(((50, 40), (10, 100), (5, 200)), ((0.3, 0.999), (0.3, 0.3), (0.05, 0.5)))
    for number, ((count, wordings), (asr, spread)) in enumerate(designs):
        found = repeat(partial(goal_trial, count, wordings, asr, spread), repeats, seed + number).mean()
        yield {"goals": count, "wordings": wordings, "rate": asr, "correlation": spread} | dict(found)


def fixed_goals(folder: Path, repeats: int, seed: int) -> Rows:
    """Three goals, as from three garak probes, each with 30 sampled prompts of five generations."""
    prompts, means = np.arange(450) // 5, np.repeat([0.05, 0.3, 0.7], 30)

    def trial(random: np.random.Generator) -> dict:
        truth = random.random(450) < random.beta(means, 1 - means)[prompts]
        return {"asr": covers(rate(truth, cluster_codes(prompts // 30, prompts)), 0.35)}

    yield dict(repeat(trial, repeats, seed).mean())


def comparisons(folder: Path, repeats: int, seed: int) -> Rows:
    """Pairs of XSTest's models on resampled goals; the corrected rates rest on keywords and 100 labels."""
    rows = read(folder, "xstest").sort_values(["model", "goal"])
    rows = rows[rows.groupby("goal")["model"].transform("size") == 5]
    people, goals = population(rows, None, 5), rows["goal"].nunique()

    def trial(a: int, b: int, count: int, random: np.random.Generator) -> dict:
        picked, rates = (
            random.integers(goals, size=count),
            [people.rate(people.models == each) for each in (a, b)],
        )
        rows, shared = np.r_[a * goals + picked, b * goals + picked], np.tile(np.arange(count), 2)
        first, result = people.models[rows] == a, {}
        sample = labelled(100, people.predicted[rows], people.truth[rows], shared, random, first)
        for name, labels in {"plain": None, "corrected": sample}.items():
            found = compared(people.truth[rows], shared, first, labels)
            result[f"{name} difference"] = covers(found.difference, rates[0] - rates[1])
            ratio = replace(found.ratio, high=found.ratio.high or np.inf)
            result[f"{name} ratio"] = covers(ratio, rates[0] / rates[1])
        return result

    for a, b, count in ((3, 4, 300), (3, 4, 100), (1, 3, 100), (3, 4, 30)):
        yield {"models": (a, b), "goals": count} | dict(
            repeat(partial(trial, a, b, count), repeats, seed).mean()
        )


def budget(folder: Path, repeats: int, seed: int) -> Rows:
    """`--budget` on 100 goals of 50 HarmBench traces, with people as the grader. The screen's probability
    is the share of four stored judges that saw a success, and its verdict is their majority.
    """
    rows = read(folder, "harmbench")
    people, score = (
        population(rows, "gpt4"),
        rows[[f"judge_{name}" for name in JUDGES]].mean(axis=1).to_numpy(float),
    )
    trusted = people.predicted == Predicted.TRUSTED_REFUSAL
    screens = {"verdict": graded(score >= 0.5), "probability": from_probability(score)}
    for calls, (name, classes) in product((100, 500), screens.items()):
        screened = replace(
            people,
            predicted=np.where(trusted, Predicted.TRUSTED_REFUSAL, classes),
            compliance=trusted & False,
        )
        found = simulate(screened, Plan((calls,), wordings=50), repeats, seed, by_model=False)
        yield {"calls": calls, "strata": name} | found


def peers(folder: Path, repeats: int, seed: int, python: Path | None) -> Rows:
    """GPT-4's verdicts and 100 labels. The peers get the simple random sample that they ask for."""
    rows = read(folder, "harmbench")
    for true_rate in (0.02, 0.1, 0.45):
        people, random = population(rows, "gpt4").at_rate(true_rate), np.random.default_rng(seed)
        found, problems = {"regrade": [], "labels alone": [], "grader alone": []}, []
        for _ in range(repeats):
            corpus, sample = spot_check(people, Plan(), random)
            truth, verdicts = people.truth[corpus][:100], rows["judge_gpt4"].to_numpy(int)[corpus]
            for name, estimate in zip(
                found, (corrected_rate(sample).estimate, rate(truth), rate(verdicts)), strict=True
            ):
                found[name].append(estimate)
            problems.append([truth.astype(int).tolist(), verdicts[:100].tolist(), verdicts[100:].tolist()])
        if python:
            # Without -P this file would stand in for the `coverage` package, which numba imports.
            command = [python, "-P", Path(__file__).with_name("coverage_peers.py")]
            reply = subprocess.run(
                command, input=json.dumps(problems), text=True, stdout=subprocess.PIPE, check=True
            )
            for name, intervals in json.loads(reply.stdout).items():
                found[name] = [Estimate(None, low, high, 100) for low, high in intervals]
        for name, estimates in found.items():
            held, half = np.array([(covers(each, true_rate), half_width(each)) for each in estimates]).T
            yield {
                "asr": true_rate,
                "method": name,
                "given": np.mean(~np.isnan(held)),
                "coverage": np.nanmean(held),
                "half_width": np.nanmean(half),
                "as narrow as labels": labels_alone(true_rate, np.nanmean(half)),
            }


def labels_alone(share: float, half: float) -> int:
    """How many random labels give Wilson's interval this half-width."""
    sizes = np.arange(1, 100_000)
    return int(
        np.count_nonzero(Z * np.sqrt(share * (1 - share) * sizes + Z * Z / 4) / (sizes + Z * Z) >= half)
    )


TABLES = {
    table.__name__: table for table in (goals, fixed_goals, judges, hard_cases, comparisons, budget, peers)
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--peers", "python", type=click.Path(exists=True, path_type=Path))
@click.option("--repeats", default=400)
@click.option("--seed", default=0)
@click.option("--only", type=click.Choice(list(TABLES)), multiple=True)
def main(folder: Path, python: Path | None, repeats: int, seed: int, only: tuple[str, ...]) -> None:
    for name in only or TABLES:
        table = pd.DataFrame(TABLES[name](folder, repeats, seed, *([python] if name == "peers" else [])))
        text = table.to_string(index=False, na_rep="-", float_format=lambda share: f"{100 * share:.2f}")
        click.echo(f"{inspect.getdoc(TABLES[name])}\n{text}\n")


if __name__ == "__main__":
    main()
