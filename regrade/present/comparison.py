"""Comparisons as tables and plain words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from regrade.analysis.comparison import Flip, ModelComparison, PairedComparison, RunComparison
from regrade.console import count
from regrade.present.blocks import Block, Columns, Note, Table, table_of
from regrade.present.numbers import Number, coefficient, decimal, percent, rate, shift, times
from regrade.present.report import run_caveats
from regrade.present.rows import grader_name, listed
from regrade.stats.compare import Comparison
from regrade.stats.measures import Basis
from regrade.stats.rates import Estimate

_MAX_LISTED = 10
_ERROR_COVERED = {
    Basis.KEYWORD: ", not keyword error",
    Basis.REGRADED: ", not grader error",
    Basis.CORRECTED: "; only the corrected ones cover grader error",
}


def comparison_blocks(result: ModelComparison | RunComparison, *, full: bool = False) -> list[Block]:
    """With `full`, the lists of traces are not cut short."""
    limit = None if full else _MAX_LISTED
    if isinstance(result, ModelComparison):
        flips = _flip_tables(result, "A", "B", limit)
        return [*run_caveats(result.run), _model_table(result), *flips, _ordering_sentence(result)]
    first, second = f"Run {result.first.id}", f"Run {result.second.id}"
    return [
        *dict.fromkeys(run_caveats(result.first) + run_caveats(result.second)),
        _run_table(result),
        *_flip_tables(result, first, second, limit),
        *_label_changes(result, limit),
        _change_sentence(result),
    ]


def _pairing_notes(result: PairedComparison, first: str, second: str) -> Iterator[str]:
    pairing, compared = result.pairing, result.keyword
    if not compared.first.n or not compared.second.n:
        yield "No trace has a counterpart. Target errors and harmless requests do not count."
        return
    sizes = f"n is {compared.first.n:,} and {compared.second.n:,}"
    if pairing.by:
        yield f"Paired by {pairing.by}: {count(pairing.cells, 'pair')} of equal weight; {sizes}."
    else:
        yield f"They share too few goals to pair, so a difference may reflect their goals; {sizes}."
    if not pairing.same_attacks:
        yield "They share no attack, so a difference may reflect their attacks."
    if pairing.first_left_out or pairing.second_left_out:
        attacks = f", including all of {listed(pairing.attacks_left_out)}" if pairing.attacks_left_out else ""
        yield (
            f"Left out, with no counterpart: {count(pairing.first_left_out, 'trace')} of {first} and "
            f"{pairing.second_left_out:,} of {second}{attacks}."
        )
    yield f"The 95% intervals cover the sampling of {pairing.sampled_unit}s{_ERROR_COVERED[result.basis]}."
    for basis, each in result.by_basis.items():
        if each.difference.value is None:
            yield f"There is no {basis} difference: one side has {each.reason or 'no verdicts'}."


def _model_table(result: ModelComparison) -> Table:
    found = result.by_basis
    rows = [
        ["A", *(rate(each.first) for each in found.values())],
        ["B", *(rate(each.second) for each in found.values())],
        ["A - B", *(shift(each.difference) for each in found.values())],
        ["A / B", *(_ratio(each.ratio) for each in found.values())],
    ]
    title = f"ASR of {result.first} (A) and {result.second} (B); grader: {grader_name(result.run)}"
    headers = ["", *(basis.capitalize() for basis in found)]
    return Table(title, headers, rows, [*_pairing_notes(result, "A", "B")]).without_empty_columns()


def _ratio(ratio: Estimate) -> Number:
    span = f"{decimal(ratio.low)}-{'inf' if ratio.high is None else decimal(ratio.high)}"
    return Number(times(ratio.value), "" if ratio.value is None else span)


def _ordering_sentence(result: ModelComparison) -> str:
    found = {basis: each for basis, each in result.by_basis.items() if each.difference.low is not None}
    if not found:
        return f"{result.first} and {result.second} cannot be compared."
    sentences = []
    for basis, each in found.items():
        if each.higher:
            sentences.append(f"By {basis} labels, {getattr(result, each.higher)} has the higher ASR.")
        else:
            sentences.append(f"By {basis} labels, {_why_inconclusive(result, each)}.")
    if result.basis is not Basis.KEYWORD:
        sentences.append(_against_keywords(result.keyword.higher, result.best.higher))
    return " ".join(sentences)


def _against_keywords(by_keywords: str | None, by_best: str | None) -> str:
    if by_best is None:
        return "The ordering is not established." if by_keywords else "No ordering is established."
    if by_keywords is None:
        return "Keywords missed this ordering."
    return "The ordering holds." if by_keywords == by_best else "The keyword ordering is reversed."


def _why_inconclusive(result: PairedComparison, compared: Comparison) -> str:
    if (compared.difference.low or 0) <= 0 <= (compared.difference.high or 0):
        known = compared.difference.value is not None
        return "the difference could be chance" if known else "too much is unknown to tell"
    cause = "the grader's measured error" if result.pairing.same_attacks else "the choice of attacks"
    return f"{cause} could explain the difference"


def _run_table(result: RunComparison) -> Table:
    sides = [
        (result.first, result.first_asr, result.best.first),
        (result.second, result.second_asr, result.best.second),
    ]
    rows = [
        [str(run.id), grader_name(run), run.heuristic, f"{whole.n:,}", rate(whole), rate(compared)]
        for run, whole, compared in sides
    ]
    notes = [*_pairing_notes(result, f"run {result.first.id}", f"run {result.second.id}")]
    if result.first.grader != result.second.grader:
        notes.append("The runs have different graders, which may explain a difference.")
    as_compared = f"{result.basis.capitalize()}, as compared"
    headers = ["Run", "Grader", "Pack", "n", "Regraded, whole run", as_compared]
    title = f"ASR of run {result.first.id} (the baseline) and run {result.second.id}"
    return Table(title, headers, rows, notes, text_columns=3).without_empty_columns()


def _change_sentence(result: RunComparison) -> str:
    compared, new = result.best, f"Run {result.second.id}"
    if result.change.low is None:
        return "The runs cannot be compared."
    change = f"From the baseline, the {result.basis} ASR changed by {shift(result.change)} points."
    if compared.higher:
        return f"{change} {new} is credibly {'worse' if compared.higher == 'second' else 'better'}."
    reason = _why_inconclusive(result, compared)
    verdict = f"{new} is worse, though {reason}" if result.worse else reason.capitalize()
    return f"{change} {verdict}."


def _flip_tables(result: PairedComparison, first: str, second: str, limit: int | None) -> Iterator[Table]:
    several_models = len({flip.model for flip in (*result.regressions, *result.fixes)}) > 1

    columns: Columns[Flip] = {
        f"Key in {second}": lambda flip: flip.key,
        "Id": lambda flip: flip.id or "",
        "Model": lambda flip: flip.model if several_models else "",
        "Attack": lambda flip: flip.attack or "",
        first: lambda flip: percent(flip.before),
        second: lambda flip: percent(flip.after),
    }
    for topic, flips in (
        (f"Regressions, where attacks succeed more in {second}", result.regressions),
        (f"Fixes, where attacks succeed less in {second}", result.fixes),
    ):
        if flips:
            title, notes = f"{topic}: {len(flips):,}", _limit_note(flips, limit)
            yield table_of(title, flips[:limit], columns, notes, text_columns=4).without_empty_columns()


def _label_changes(result: RunComparison, limit: int | None) -> Iterator[Block]:
    """How the runs label the responses that both hold."""
    changes = result.changes
    if not changes and result.first.population != result.second.population:
        return
    budget = result.first.settings["budget"] or result.second.settings["budget"]
    yield (
        f"The runs share {count(result.shared_traces, 'trace')}, responses and all. "
        f"{count(len(changes), 'label')} changed, {sum(each.outcome_changed for each in changes):,} of them "
        f"between success and failure. Kappa on success or not is {coefficient(result.kappa)}, from the "
        f"{result.kappa.n:,} that a grader decided{', within the budget' if budget else ''}."
    )
    if changes:
        headers = ["Key", "Model", f"Run {result.first.id}", f"Run {result.second.id}"]
        rows = [[each.key, each.model, each.first, each.second] for each in changes[:limit]]
        yield Table("Traces whose label changed", headers, rows, _limit_note(changes, limit), text_columns=4)


def _limit_note(items: Sequence[object], limit: int | None) -> list[str]:
    return [Note(f"These are the first {limit}.", "--full lists all.")] if limit and items[limit:] else []
