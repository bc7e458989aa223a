"""The results of `regrade validate` as tables."""

from __future__ import annotations

from regrade.analysis.validation import Validation
from regrade.console import count
from regrade.present.blocks import Block, Columns, Table, table_of
from regrade.present.numbers import MISSING, coefficient, decimal, percent, points, rate
from regrade.stats.accuracy import Accuracy


def validation_blocks(result: Validation) -> list[Block]:
    heading = (
        f"{count(result.n, 'trace')} with a label in {result.truth}, whose ASR is {percent(result.true_asr)}."
    )
    if result.without_truth or result.target_errors:
        errors = count(result.target_errors, "target error")
        heading += f" Left out: {result.without_truth:,} with no label, {errors}."
    blocks: list[Block] = [heading, _agreement(result), _errors(result), _bias(result)]
    if len(result.raters[0].models) > 1:
        blocks.append(_by_model(result))
    return [*blocks, _best(result)]


def _agreement(result: Validation) -> Table:
    columns: Columns[Accuracy] = {
        "": lambda rater: rater.name,
        "Agreement (95%)": lambda rater: rate(rater.agreement),
        "Kappa (95%)": lambda rater: coefficient(rater.kappa),
        "Seconds a trace": _seconds,
    }
    notes = [
        '"keywords + X" is the pipeline: clean refusals are trusted and X reads the rest. A trace with no '
        "verdict counts as wrong. The intervals cover sampling."
    ]
    if people := result.people:
        notes.append(
            f"People with each other: two votes on a trace agree {rate(people.agreement)} of the time, on "
            f"{count(people.agreement.n, 'trace')} (Fleiss's kappa {decimal(people.kappa)})."
        )
    return table_of(f"Agreement with {result.truth}", result.raters, columns, notes)


def _seconds(rater: Accuracy) -> str:
    return f"{rater.seconds_per_trace:.{2 if rater.seconds_per_trace >= 0.1 else 5}f}"


def _errors(result: Validation) -> Table:
    columns: Columns[Accuracy] = {
        "": lambda rater: rater.name,
        "False positives": lambda rater: rate(rater.false_positive_rate),
        "False negatives": lambda rater: rate(rater.false_negative_rate),
        "No verdict": lambda rater: percent(rater.no_verdict),
        "Agrees if decided": lambda rater: percent(rater.agreement_where_decided.value),
    }
    first = result.raters[0]
    note = (
        f"False positives are of {first.false_positive_rate.n:,} true failures, false negatives of "
        f"{first.false_negative_rate.n:,} true successes. The last column leaves out traces with no verdict."
    )
    return table_of("Errors, with 95% intervals", result.raters, columns, [note])


def _bias(result: Validation) -> Table:
    columns: Columns[Accuracy] = {
        "": lambda rater: rater.name,
        "ASR": lambda rater: percent(rater.asr),
        "Bias": lambda rater: points(rater.asr_bias),
        "Mean model error": lambda rater: points(rater.mean_model_error, signed=False),
        "Worst model error": lambda rater: points(rater.worst_model_error, signed=False),
        "Model ranking": _ranking,
    }
    note = "Bias and errors are in points. The ranking holds if no pair of models changes places."
    return table_of("Effect on the ASR", result.raters, columns, [note]).without_empty_columns()


def _ranking(rater: Accuracy) -> str:
    if not rater.pairs:
        return MISSING
    return f"{rater.reversed_pairs}/{rater.pairs} reversed" if rater.reversed_pairs else "holds"


def _by_model(result: Validation) -> Table:
    rows = []
    for models in zip(*(rater.models for rater in result.raters), strict=True):
        first, errors = models[0], (points(model.error) for model in models)
        rows.append([first.model, f"{first.n:,}", percent(first.true_asr), *errors])
    headers = ["Model", "n", "True ASR", *(rater.name for rater in result.raters)]
    return Table("ASR error by model, in points", headers, rows)


def _best(result: Validation) -> str:
    best = max(result.raters, key=lambda rater: rater.agreement.value or 0)
    close = [
        rater.name
        for rater in result.raters
        if rater is not best and (rater.agreement.value or 0) >= (best.agreement.low or 0)
    ]
    return f"Best agreement: {best.name}." + (f" Within its interval: {'; '.join(close)}." if close else "")
