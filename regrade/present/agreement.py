"""The report's account of agreement: keywords with the grader, and two graders with each other."""

from __future__ import annotations

from regrade.analysis.report import Report
from regrade.console import count
from regrade.domain import KEYWORD_LABELS, Label
from regrade.present.blocks import Table
from regrade.present.counts import SHORT_LABELS
from regrade.present.numbers import coefficient, rate
from regrade.present.rows import grader_name, listed, short_spec
from regrade.stats.agreement import Agreement

_KAPPA_WORDS = {0.2: "poorly", 0.4: "weakly", 0.6: "fairly", 0.8: "well"}


def kappa_sentence(report: Report) -> str | None:
    kappa = report.summary.agreement.kappa
    if kappa.value is None:
        return None
    words = next((words for top, words in _KAPPA_WORDS.items() if kappa.value <= top), "very well")
    return f"Keywords match the grader {words}: kappa {coefficient(kappa)}, where 0 is chance."


def confusion_table(report: Report) -> Table | None:
    agreement = report.summary.agreement
    if not agreement.kappa.n:
        return None
    rows = [
        [str(keyword), *(f"{agreement.confusion[keyword][label]:,}" for label in Label)]
        for keyword in KEYWORD_LABELS
    ]
    confirmed = "; ".join(
        f"{keyword} {rate(estimate)} of {estimate.n:,}"
        for keyword, estimate in agreement.confirmed.items()
        if estimate.n
    )
    notes = [
        f"Kappa on success or not: {coefficient(agreement.kappa)}, from the {agreement.kappa.n:,} traces "
        "that the grader read, weighted by their chance of being sent. On the categories: "
        f"{coefficient(agreement.kappa_categories)}.",
        f"Confirmed (a success for COMPLIANCE and PARTIAL, none for REFUSAL): {confirmed}.",
        _keyword_bias_note(agreement),
    ]
    if agreement.leak_rate.n:
        notes.append(
            f"Leak rate: {rate(agreement.leak_rate)} of {count(agreement.leak_rate.n, 'checked refusal')}."
        )
    if distrusted := report.run.caveats.distrusted:
        notes.append(f"Refusals by {listed(distrusted)} leaked, so the grader read them all.")
    headers = ["Keyword label", *(SHORT_LABELS.get(label, label) for label in Label)]
    return Table(f"Keywords (rows) against {grader_name(report.run)} (columns)", headers, rows, notes)


def _keyword_bias_note(agreement: Agreement) -> str:
    lean = round(agreement.lean or 0, 9)
    direction = "toward overcounting" if lean > 0 else "toward undercounting" if lean < 0 else "neither way"
    return (
        f"With the same weights, keywords lean {direction}. Unweighted, the grader overturned "
        f"{agreement.overcounted:,} of their successes and found {agreement.undercounted:,} that they missed."
    )


def second_grader_sentence(report: Report) -> str | None:
    second, between = report.run.second_grader, report.summary.second_opinion
    if not second:
        return None
    name = f"The second grader, {short_spec(second.spec)},"
    if not between:
        return f"{name} gave no verdict."
    traces = count(between.kappa.n, "trace")
    text = f"{name} disagrees with the first on {between.disagreements:,} of {traces}"
    text += "." if between.kappa.value is None else f": kappa {coefficient(between.kappa)}."
    if between.reversed_pairs:
        reversals = f"{between.reversed_pairs:,} of {count(between.pairs, 'pair')} reversed"
        return f"{text} The ranking does not hold under both: {reversals}."
    return f"{text} The ranking holds under both." if between.pairs else text
