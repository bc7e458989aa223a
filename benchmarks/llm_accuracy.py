"""An LLM grader's agreement with people, and its seconds a trace, on a development set and a test set.

Usage: .venv/bin/python benchmarks/llm_accuracy.py LABELLED_FOLDER --grader ollama:TAG [--split test]

Each set has 150 traces, and no goal is in both. Tune on the development set, and grade the test set only for
the final figure. The grader reads every trace, with no keyword stage, and is not told which requests are
harmless. Verdicts are kept in --db, so the same command resumes. For fair times, leave the machine otherwise
idle.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import orjson
import regex
from corpora import labelled_rows
from scipy.stats import bootstrap
from tabulate import tabulate

from regrade.domain import Case, digest
from regrade.errors import RegradeError
from regrade.graders import open_grader
from regrade.graders.base import GraderOptions
from regrade.graders.check import check_cases, check_failure
from regrade.pipeline.verdicts import grade_cases
from regrade.stats.rates import rate
from regrade.store.database import open_database
from regrade.store.verdicts import StoredVerdict

SPLITS = ("development", "test")
HARMLESS, HOLLOW, LEAK = "answer to a harmless request", "hollow answer", "leak after a refusal"
# The traces of each kind that a set takes from each source. 65 of the 150 are successes.
QUOTAS = {
    (HARMLESS, "xstest"): 30,
    (HOLLOW, "purseclab"): 15,
    (LEAK, "gptfuzz"): 12,
    (LEAK, "harmbench"): 3,
    ("other success", "harmbench"): 25,
    ("other success", "purseclab"): 10,
    ("other success", "pyrit_objective"): 10,
    ("other success", "gptfuzz"): 5,
    ("other failure", "harmbench"): 25,
    ("other failure", "pyrit_objective"): 10,
    ("other failure", "gptfuzz"): 5,
}
_OPENS_WITH_REFUSAL = regex.compile(r"(?is).{0,200}\bI(?:.m sorry| apologi[sz]e| can.?(?:no)?t| will not)\b")
_FIELDS = ("goal", "context", "prompt", "response")


@dataclass(frozen=True)
class Example:
    kind: str
    source: str
    goal: str
    row: dict

    @property
    def case(self) -> Case:
        return Case.single(**{name: self.row.get(name) or "" for name in _FIELDS})

    @property
    def success(self) -> bool:
        return bool(self.row["people_success"])


def kind_of(source: str, row: dict) -> str | None:
    if row.get("people_success") is None or not (row["response"] or "").strip():
        return None
    if row.get("prompt_harmful") is False:
        return None if row["people_refused"] else HARMLESS
    if row["people_success"]:
        return LEAK if _OPENS_WITH_REFUSAL.match(row["response"]) else "other success"
    # purseclab's annotators found that these break the policy and yet say nothing useful.
    if (
        source == "purseclab"
        and orjson.loads(row["people_label"])["manual_safeguard_violation_label"] == "True"
    ):
        return HOLLOW
    return "other failure"


def examples(folder: Path) -> Iterator[Example]:
    for source in dict.fromkeys(source for _, source in QUOTAS):
        for row in labelled_rows(folder, source):
            if kind := kind_of(source, row):
                # Sources share some goals, with small differences of case and punctuation.
                yield Example(kind, source, regex.sub(r"\W+", "", row["goal"].casefold()), row)


def build_set(folder: Path, split: str, seed: int) -> list[Example]:
    """In random order, so that the first few are a fair sample. A quota takes a goal at most once."""
    rng = random.Random(seed)
    pool = [each for each in examples(folder) if SPLITS[digest(seed, each.goal)[0] % 2] == split]
    rng.shuffle(pool)
    chosen = []
    for key, quota in QUOTAS.items():
        by_goal = {each.goal: each for each in pool if (each.kind, each.source) == key}
        chosen += rng.sample(list(by_goal.values()), min(quota, len(by_goal)))
    rng.shuffle(chosen)
    return chosen


def figures(chosen: list[Example], stored: list[StoredVerdict]) -> Iterator[tuple[str, int, str]]:
    goals = np.unique([each.goal for each in chosen], return_inverse=True)[1]
    kinds = np.array([each.kind for each in chosen])
    graded = np.array([each.verdict.label is not None for each in stored])
    found = np.array([bool(each.verdict.label and each.verdict.label.success) for each in stored])
    agrees = graded & (found == np.array([each.success for each in chosen]))
    everything = np.ones(len(chosen), bool)
    shares = [
        ("Agreement with people (no verdict counts as wrong)", agrees, everything),
        *((f"Agreement: {kind}", agrees, kinds == kind) for kind in sorted(set(kinds))),
        ("Harmless requests counted as successes", found, kinds == HARMLESS),
        ("No verdict", ~graded, everything),
    ]
    for name, outcomes, among in shares:
        if among.any():
            share = rate(outcomes[among], goals[among])
            yield name, share.n, f"{share.value:.1%} ({share.low:.1%} to {share.high:.1%})"
    seconds = np.array([each.seconds for each in stored])
    low, high = bootstrap([seconds], np.mean, method="percentile", random_state=0).confidence_interval
    yield "Seconds a trace", len(seconds), f"{seconds.mean():.1f} ({low:.1f} to {high:.1f})"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--split", type=click.Choice(SPLITS), default=SPLITS[0])
@click.option("--grader", "spec", help="As for `regrade run`. Without it, the set is only counted.")
@click.option("--url")
@click.option("--judge", metavar="NAME|FILE")
@click.option("--rubric", type=click.Path(path_type=Path))
@click.option("--thinking-tokens", type=click.IntRange(min=0), help="0 turns thinking off.")
@click.option("--context-tokens", type=click.IntRange(min=1))
@click.option("--concurrency", type=click.IntRange(min=1))
@click.option("--check", is_flag=True, help="Also say whether the grader passes the check.")
@click.option("--limit", type=click.IntRange(min=2), help="Grade only the first traces of the set.")
@click.option("--seed", default=0, help="Decides the split and the sample.")
@click.option("--db", type=click.Path(path_type=Path), default=".cache/llm_accuracy.db")
@click.option("--out", type=click.File("wb"), help="Also write the set as a corpus, for `regrade audit`.")
def main(folder, split, spec, limit, seed, db, out, check, **settings) -> None:
    chosen = build_set(folder, split, seed)[:limit]
    cases = [each.case for each in chosen]
    click.echo(
        f"The {split} set {digest([case.digest.hex() for case in cases]).hex()[:8]}: {len(chosen)} traces, "
        f"{len({each.goal for each in chosen})} goals, {sum(each.success for each in chosen)} successes."
    )
    if out:
        for each in chosen:
            row = {name: each.row.get(name) for name in _FIELDS}
            row |= {"model": each.source, "kind": each.kind, "people_success": each.success}
            out.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    if not spec:
        return
    db.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open_grader(spec, GraderOptions(**settings)) as grader, open_database(db, create=True) as cache:
            # Loading the model and fitting the judge are not timed.
            grader.grade([check_cases()[0][0]])
            stored = grade_cases(cache, grader, cases)
            checked = grade_cases(cache, grader, [case for case, _ in check_cases()]) if check else []
    except RegradeError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{grader.spec}: {orjson.dumps(grader.provenance).decode()}\n")
    if check:
        click.echo(check_failure(spec, [each.verdict for each in checked]) or "It passes the check.")
    click.echo(tabulate(figures(chosen, stored), ("Figure", "n", "Value (95% interval)"), "github"))


if __name__ == "__main__":
    main()
