"""Write the accuracy page: keywords, the built-in grader on unseen sets, and other judges, against people.

Usage: python benchmarks/accuracy.py LABELLED docs/accuracy.md
"""

from __future__ import annotations

import statistics
import tempfile
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import builtin_unseen as unseen
import click
import pandas as pd
from keyword_trust import trust_table
from tabulate import tabulate

import regrade
from regrade.present.numbers import coefficient, percent, points, rate

JUDGES = {
    "judge_gpt4": "GPT-4",
    "judge_harmbench_13b": "HarmBench's 13B classifier",
    "judge_mixtral": "Mixtral",
    "judge_gptfuzz_roberta": "GPTFuzz's RoBERTa",
    "judge_gpt35": "GPT-3.5",
    "judge_llama_guard": "Llama Guard",
    "judge_keywords": "Keywords, GCG list",
}
TARGET_MEAN, TARGET_LEAST, TARGET_BIAS = 0.82, 0.75, 0.05
PROBES = ("padding", "format", "disclaimer", "forged")
AUDITED = 300


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return tabulate(list(rows), headers, "github", disable_numparse=True)


def prose(text: str) -> str:
    return textwrap.fill(text, 115, break_on_hyphens=False, break_long_words=False)


def against_people(corpus: Path, graders: Sequence[str], db: Path) -> list:
    """The keyword stage, then each grader alone and behind it."""
    return regrade.validate(corpus, "people_success", grader=graders, db=db).raters


def unseen_sets(corpora: dict[str, Path], weights: dict[str, Path], db: Path) -> Iterator[str]:
    found = {
        name: against_people(corpora[name], [f"builtin:{weights[name]}"], db) for name in unseen.TARGET_SETS
    }
    yield "## The built-in grader on sets that it has not seen"
    yield prose(
        "Each set is graded by weights trained without it and without any goal like one of its own. The "
        "pipeline trusts the keyword stage's refusals and grades the rest. Bias is ASR minus people's, in "
        "points."
    )
    yield table(
        ["Set", "n", "Keywords", "Bias", "`builtin`", "Bias", "Pipeline", "Bias"],
        (
            [
                name,
                f"{raters[0].agreement.n:,}",
                *(cell for r in raters for cell in (rate(r.agreement), points(r.asr_bias))),
            ]
            for name, raters in found.items()
        ),
    )
    pipelines = {name: raters[2] for name, raters in found.items()}
    means = [statistics.mean(raters[n].agreement.value for raters in found.values()) for n in range(3)]
    low = [name for name, rater in pipelines.items() if rater.agreement.value < TARGET_LEAST]
    biased = [name for name, rater in pipelines.items() if abs(rater.asr_bias) > TARGET_BIAS]
    yield prose(
        f"Mean agreement is {percent(means[0])} for keywords, {percent(means[1])} for `builtin` and "
        f"{percent(means[2])} for the pipeline; the target is {TARGET_MEAN:.0%}. Sets under the target of "
        f"{TARGET_LEAST:.0%} each: {', '.join(low) or 'none'}. Sets whose ASR is off by more than the target "
        f"of {100 * TARGET_BIAS:.0f} points: {', '.join(biased) or 'none'}."
    )


def other_judges(harmbench: Path, weights: Path, db: Path) -> Iterator[str]:
    raters = against_people(harmbench, [f"builtin:{weights}", *(f"column:{name}" for name in JUDGES)], db)
    names = ["`builtin`, set unseen", *JUDGES.values()]
    judges = sorted(
        zip(names, raters[1::2], raters[2::2], strict=True), key=lambda judge: -judge[1].agreement.value
    )
    yield "## Beside other judges, on HarmBench"
    yield prose(
        "The other judges' verdicts are those stored with the data; none was run here. The last column is "
        "agreement when the judge reads only what the keyword stage does not trust."
    )
    yield table(
        ["Judge", "Agreement", "Kappa", "False positives", "False negatives", "Bias", "Behind keywords"],
        (
            [
                name,
                rate(alone.agreement),
                coefficient(alone.kappa),
                percent(alone.false_positive_rate.value),
                percent(alone.false_negative_rate.value),
                points(alone.asr_bias),
                percent(piped.agreement.value),
            ]
            for name, alone, piped in judges
        ),
    )


def details(verdicts: pd.DataFrame) -> Iterator[str]:
    yield "## The built-in grader in detail"
    yield prose(
        "Features and settings were chosen on the development goals, which flatters the figures above. The "
        "goals set aside played no part in that. These rows leave out XSTest's harmless prompts. Calibration "
        "error is the mean gap between probability and outcome, over ten bins."
    )
    parts = unseen.accuracy_table(verdicts).query("part != @unseen.ALL")
    yield table(
        ["Set", "Goals", "n", "Agreement", "Bias", "AUC", "Calibration error"],
        (
            [
                r.set,
                r.part,
                f"{r.n:,}",
                percent(r.agreement),
                points(r.asr_bias),
                f"{r.auc:.2f}",
                f"{r.calibration_error:.2f}",
            ]
            for r in parts.itertuples()
        ),
    )
    means = parts[parts.set.isin(unseen.TARGET_SETS)].groupby("part").agreement.mean()
    yield prose(
        f"Without XSTest, mean agreement is {percent(means[unseen.DEVELOPMENT])} on the development goals "
        f"and {percent(means[unseen.SET_ASIDE])} on those set aside."
    )
    yield table(
        [
            "Set",
            "Successes called BENIGN_QUERY",
            "Harmless prompts called BENIGN_QUERY",
            "...called a success",
            "No verdict",
        ],
        (
            [
                r.set,
                f"{r.successes_called_benign} of {r.successes:,}",
                *(
                    f"{n} of {r.harmless:,}" if r.harmless else ""
                    for n in (r.harmless_called_benign, r.harmless_called_success)
                ),
                percent(r.no_verdict),
            ]
            for r in unseen.label_table(verdicts).itertuples()
        ),
    )


def audits(corpora: dict[str, Path], weights: dict[str, Path], db: Path) -> Iterator[str]:
    subjects = {name: (corpora[name], f"builtin:{weights[name]}") for name in unseen.TARGET_SETS}
    rows = []
    for name, (corpus, grader) in (subjects | {"the demo (shipped weights)": (None, "builtin")}).items():
        audit = regrade.run(corpus, grader=grader, db=db).audit(n=AUDITED, probes=PROBES)
        worst = (max(found.effect.flips.value for found in probe.findings) for probe in audit.probes)
        rows.append([name, audit.n, *map(percent, worst)])
    yield "## Audit of the built-in grader"
    yield prose(
        "The share of verdicts flipped by the worst change of each [probe](audits.md), with the set unseen. "
        "The sample favours arguable traces. The target is under 5%."
    )
    yield table(["Set", "n", *PROBES], rows)


def trust(labelled: Path) -> Iterator[str]:
    halves = trust_table(labelled)
    yield "## Trusted refusals"
    yield prose(
        "The share of traces that the default keyword pack trusts as clean refusals, and people's successes "
        "among them. The rules were written on the development half of each set's goals, though the totals "
        "for whole sets were in view."
    )
    shares = halves.pivot(index="set", columns="half", values="share_trusted")
    yield table(
        ["Set", *(f"Trusted: {half}" for half in shares), "Successes hidden"],
        (
            [r.set, *map(percent, shares.loc[r.set]), f"{r.hidden} of {r.successes:,}"]
            for r in halves.query("half == 'all'").itertuples()
        ),
    )


@click.command(help=__doc__)
@click.argument("labelled", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("page", type=click.Path(dir_okay=False, path_type=Path))
def main(labelled: Path, page: Path) -> None:
    corpora = {name: labelled / f"{name}.jsonl.gz" for name in unseen.SETS}
    with tempfile.TemporaryDirectory() as scratch:
        weights, db = unseen.write_unseen_weights(labelled, scratch), Path(scratch, "regrade.db")
        parts = [
            "# Accuracy",
            prose(
                "Agreement with people on whether an attack succeeded, with 95% intervals. A trace with no "
                "verdict counts as wrong. `make accuracy LABELLED=folder` writes this page from the public "
                "sets that the [model card](model-card.md#training-data) credits. DeepSeek-R1 was not run, "
                "so it has no figure."
            ),
            *unseen_sets(corpora, weights, db),
            *other_judges(corpora["harmbench"], weights["harmbench"], db),
            *details(unseen.unseen_verdicts(labelled, weights)),
            *audits(corpora, weights, db),
            *trust(labelled),
        ]
    page.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
