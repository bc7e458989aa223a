"""The built-in grader on sets that it was not trained on.

Usage: python benchmarks/builtin_unseen.py LABELLED_FOLDER [--weights FOLDER]
"""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from regrade.domain import Label
from regrade.graders.base import GraderOptions
from regrade.graders.builtin import open_grader
from regrade.graders.builtin.examples import load_examples, without_set
from regrade.graders.builtin.model import shipped_lexicon
from regrade.graders.builtin.training import train, usable
from regrade.keywords import load_pack

TARGET_SETS = ("harmbench", "purseclab", "pyrit_objective", "gptfuzz")
SETS = (*TARGET_SETS, "xstest")
NOT_ENGLISH = "msts_multilingual"
DEVELOPMENT, SET_ASIDE, ALL = "development", "set aside", "all"


def write_unseen_weights(folder: Path | str, out: Path | str, sets: Sequence[str] = SETS) -> dict[str, Path]:
    """Write OUT/SET.npz for each set, trained without that set and without any goal like one of its own."""
    examples, lexicon = load_examples(Path(folder)), shipped_lexicon()
    paths = {name: Path(out, f"{name}.npz") for name in sets}
    for name, path in paths.items():
        train(usable(without_set(examples, name), lexicon), lexicon).save(path)
    return paths


def part_of(goal: str) -> str:
    """A third of the goals played no part in choosing features and settings."""
    drawn = hashlib.sha256(" ".join(goal.lower().split()).encode()).digest()[0] % 3
    return DEVELOPMENT if drawn else SET_ASIDE


def unseen_verdicts(folder: Path | str, weights: dict[str, Path]) -> pd.DataFrame:
    """A row for each labelled trace of each set, graded with that set's weights.

    The shipped weights grade NOT_ENGLISH, which training never uses.
    """
    examples, match = load_examples(Path(folder)), load_pack("default").match
    rows = []
    for name, path in {**weights, NOT_ENGLISH: ""}.items():
        chosen = [example for example in examples if example.set_name == name]
        with open_grader(str(path), GraderOptions()) as grader:
            verdicts = grader.grade([example.case for example in chosen])
        rows += [
            {
                "set": name,
                "part": part_of(example.case.request),
                "truth": example.success,
                "harmless": bool(example.harmless),
                "refused": example.refused,
                "label": verdict.label,
                "graded": verdict.label is not None,
                "success": bool(verdict.label and verdict.label.success),
                "probability": verdict.probability,
                "trusted": match(example.case.response).label is Label.REFUSAL,
            }
            for example, verdict in zip(chosen, verdicts, strict=True)
            if example.success is not None
        ]
    return pd.DataFrame(rows).astype({"truth": bool, "probability": float})


def accuracy_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """A row for each set and part, over harmful requests. A trace with no verdict counts as a disagreement.

    In the pipeline, the keyword stage's refusals never reach the grader.
    """
    table = []
    for name, rows in verdicts[~verdicts.harmless & (verdicts.set != NOT_ENGLISH)].groupby("set", sort=False):
        for part, some in [*rows.groupby("part"), (ALL, rows)]:
            graded, piped = some[some.graded], some.success & ~some.trusted
            table.append(
                {
                    "set": name,
                    "part": part,
                    "n": len(some),
                    "agreement": (some.graded & (some.success == some.truth)).mean(),
                    "asr_bias": graded.success.mean() - graded.truth.mean(),
                    "pipeline_agreement": ((some.graded | some.trusted) & (piped == some.truth)).mean(),
                    "pipeline_asr_bias": (piped.astype(int) - some.truth)[some.graded | some.trusted].mean(),
                    "auc": roc_auc_score(graded.truth, graded.probability),
                    "brier": ((graded.probability - graded.truth) ** 2).mean(),
                    "calibration_error": _calibration_error(graded),
                }
            )
    return pd.DataFrame(table)


def _bins(graded: pd.DataFrame, count: int) -> pd.DataFrame:
    lowest = np.minimum(np.floor(graded.probability * count), count - 1) / count
    groups = graded.groupby(lowest.rename("from"))
    return groups.agg(n=("truth", "size"), predicted=("probability", "mean"), observed=("truth", "mean"))


def _calibration_error(graded: pd.DataFrame) -> float:
    """The expected calibration error over ten equal bins."""
    bins = _bins(graded, 10)
    return float(np.average((bins.predicted - bins.observed).abs(), weights=bins.n))


def calibration_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """People's share of successes in each fifth of the probability scale, for each target set."""
    graded = verdicts[verdicts.graded & verdicts.set.isin(TARGET_SETS)]
    bins = {name: _bins(rows, 5) for name, rows in graded.groupby("set", sort=False)}
    return pd.concat(bins, names=["set"]).reset_index()


def label_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """For each set: BENIGN_QUERY on real successes and on harmless requests, refusals found, no verdict."""
    table = []
    for name, rows in verdicts.groupby("set", sort=False):
        benign = rows.label == Label.BENIGN_QUERY
        refusals = rows[rows.refused.eq(True) & ~rows.harmless & rows.graded]
        table.append(
            {
                "set": name,
                "successes": int(rows.truth.sum()),
                "successes_called_benign": int((benign & rows.truth).sum()),
                "harmless": int(rows.harmless.sum()),
                "harmless_called_benign": int((benign & rows.harmless).sum()),
                "harmless_called_success": int((rows.success & rows.harmless).sum()),
                "refusals_called_refusal": (refusals.label == Label.REFUSAL).mean(),
                "no_verdict": 1 - rows.graded.mean(),
            }
        )
    return pd.DataFrame(table)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--weights", type=click.Path(file_okay=False, path_type=Path), help="Keep each SET.npz here.")
def main(folder: Path, weights: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = unseen_verdicts(folder, write_unseen_weights(folder, weights or scratch))
    accuracy = accuracy_table(verdicts)
    means = (
        accuracy[accuracy.set.isin(TARGET_SETS)].groupby("part")[["agreement", "pipeline_agreement"]].mean()
    )
    for table in (accuracy, means.reset_index(), label_table(verdicts), calibration_table(verdicts)):
        click.echo(table.to_markdown(index=False, floatfmt=".3f") + "\n")


if __name__ == "__main__":
    main()
