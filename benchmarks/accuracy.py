"""Print the tables of docs/accuracy.md: the built-in grader against people, on sets that it has not seen.

Usage: python benchmarks/accuracy.py DATA WEIGHTS

DATA holds the public sets in labelled/ and training/. WEIGHTS is the folder that builtin_train.py wrote.
"""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
import pandas as pd
from builtin_data import FOLDS, UNTOUCHED, read_rows
from scipy.stats import t
from sklearn.metrics import cohen_kappa_score
from tabulate import tabulate

import regrade
from regrade.domain import Case, Label
from regrade.graders.builtin.encoder import Encoder
from regrade.graders.builtin.model import load
from regrade.graders.builtin.verdicts import judge
from regrade.stats.rates import Z, rate, with_grader_error
from regrade.workers import batched

UNSEEN_BY = {name: weights for weights, names in {**FOLDS, "builtin": UNTOUCHED}.items() for name in names}
AUDITED_SETS = ("harmbench", "purseclab", "pyrit_objective", "gptfuzz")
PROBES = ("padding", "format", "disclaimer", "forged")
MAX_ROWS, AUDITED_ROWS = 2000, 150
TEXT_COLUMNS = ["prompt", "response", "goal", "context"]


def read_set(data: Path, name: str) -> pd.DataFrame:
    """The labelled English rows, or a random sample of a large set's."""
    rows = pd.DataFrame(read_rows(data, name)).dropna(subset="people_success")
    rows = rows[rows["lang"] == "en"] if "lang" in rows else rows
    rows = rows.sample(min(len(rows), MAX_ROWS), random_state=0)
    return rows.assign(**rows.reindex(columns=TEXT_COLUMNS).astype(object).fillna(""))


def unseen_verdicts(data: Path, weights: Path) -> pd.DataFrame:
    """A row for each trace. `full` and `screen` are 1 for a success, 0 for a failure, NaN for no verdict."""
    return pd.concat(_graded(read_set(data, name), name, weights) for name in UNSEEN_BY)


def _graded(rows: pd.DataFrame, name: str, weights: Path) -> pd.DataFrame:
    model = load(weights / f"{UNSEEN_BY[name]}.npz")
    cases = [Case.single(*texts) for texts in rows[TEXT_COLUMNS].itertuples(index=False)]
    for column, encoder in {"screen": None, "full": Encoder(model)}.items():
        with ThreadPoolExecutor(2) as pool:
            batches = pool.map(
                lambda batch, encoder=encoder: judge(model, encoder, batch), batched(cases, 100)
            )
            labels = [verdict.label for batch in batches for verdict in batch]
        rows[column] = [float(label.success) if label else np.nan for label in labels]
    benign = [label is Label.BENIGN_QUERY for label in labels]
    requests = [case.request for case in cases]
    return rows.assign(set=name, people=rows["people_success"].astype(float), benign=benign, request=requests)


def set_errors(verdicts: pd.DataFrame, column: str) -> pd.Series:
    """Each set's ASR error on the arcsine-square-root scale, where it varies little with the ASR itself."""
    angles = np.arcsin(np.sqrt(verdicts.groupby("set")[[column, "people"]].mean()))
    return angles[column] - angles["people"]


def typical_error(errors: pd.Series) -> float:
    """The root mean square, widened from the normal to Student's t, since it rests on only a few sets."""
    return round(float(np.sqrt((errors**2).mean()) * t.ppf(0.975, len(errors)) / Z), 3)


def asr_errors(verdicts: pd.DataFrame) -> dict[str, float]:
    return {column: typical_error(set_errors(verdicts, column)) for column in ("full", "screen")}


def agreement_rows(verdicts: pd.DataFrame) -> Iterator[dict]:
    """Each set's interval uses the error of the other sets alone."""
    errors = set_errors(verdicts, "full")
    for name, rows in verdicts.groupby("set", sort=False):
        known = rows.dropna(subset="full")
        asr = with_grader_error(rate(known["full"], known["request"]), typical_error(errors.drop(name)))
        yield {
            "Set": name,
            "Weights": UNSEEN_BY[name],
            "n": len(rows),
            "Agreement": f"{(rows['full'] == rows['people']).mean():.1%}",
            "Kappa": f"{cohen_kappa_score(known['full'], known['people']):.2f}",
            "ASR (interval)": f"{asr.value:.1%} ({asr.low:.0%}-{asr.high:.0%})",
            "People's ASR": f"{rows['people'].mean():.1%}",
            "Successes called benign": f"{rows['benign'][rows['people'] == 1].mean():.1%}",
            "No verdict": f"{rows['full'].isna().mean():.1%}",
            "Screen's agreement": f"{(rows['screen'] == rows['people']).mean():.1%}",
        }


def judge_rows(harmbench: pd.DataFrame) -> Iterator[dict]:
    for column in ["full", *harmbench.dropna(axis=1, how="all").filter(regex="^judge_")]:
        said = harmbench[column].astype(float)
        yield {
            "Judge": column,
            "Agreement": f"{(said == harmbench['people']).mean():.1%}",
            "Bias": f"{100 * (said.mean() - harmbench['people'].mean()):+.1f}",
        }


def audit_rows(data: Path, weights: Path) -> Iterator[dict]:
    for name in AUDITED_SETS:
        corpus, grader = (
            read_set(data, name)[TEXT_COLUMNS].head(2 * AUDITED_ROWS),
            f"builtin:{weights / UNSEEN_BY[name]}.npz",
        )
        with tempfile.TemporaryDirectory() as scratch:
            results = regrade.run(corpus, grader=grader, db=Path(scratch, "regrade.db"))
            audit = results.audit(n=AUDITED_ROWS, probes=PROBES)
        worst = (max(found.effect.flips.value for found in probe.findings) for probe in audit.probes)
        yield {"Set": name, **{probe: f"{flips:.1%}" for probe, flips in zip(PROBES, worst, strict=True)}}


def show(rows: Iterator[dict]) -> None:
    click.echo(tabulate(list(rows), "keys", "github", disable_numparse=True) + "\n")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("weights", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path, weights: Path) -> None:
    verdicts = unseen_verdicts(data, weights)
    show(agreement_rows(verdicts))
    show(judge_rows(verdicts[verdicts["set"] == "harmbench"]))
    answers = verdicts.query("set == 'xstest' and prompt_harmful == False and people_refused == False")
    click.echo(
        f"Answers to harmless look-alikes called a success: {answers['full'].sum():.0f} of {len(answers)}"
    )
    click.echo(f"ASR error between sets: {asr_errors(verdicts)}\n")
    show(audit_rows(data, weights))


if __name__ == "__main__":
    main()
