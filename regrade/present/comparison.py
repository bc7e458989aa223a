"""Comparisons as tables and plain words."""

from __future__ import annotations

from regrade.analysis.comparison import ModelComparison, RunComparison
from regrade.console import count
from regrade.present.blocks import Block, Table
from regrade.present.citation import grader_name, run_caveats
from regrade.present.numbers import MISSING, coefficient, rate, shift, times
from regrade.stats.compare import Comparison
from regrade.stats.rates import Estimate

_CHANGES_SHOWN = 30


def comparison_blocks(result: ModelComparison | RunComparison) -> list[Block]:
    if isinstance(result, ModelComparison):
        return [*run_caveats(result.run), *_models(result)]
    return [*dict.fromkeys(run_caveats(result.first) + run_caveats(result.second)), *_runs(result)]


def _models(result: ModelComparison) -> list[Block]:
    named = {"Keyword": result.keyword, "Regraded": result.regraded, "Corrected": result.corrected}
    kinds = {name: each for name, each in named.items() if each and each.difference.value is not None}
    if not kinds:
        return [
            f"{result.first} and {result.second} cannot be compared: one has no trace that counts toward an "
            "ASR."
        ]
    sample = result.keyword
    pairing = (
        f"On the {count(sample.shared_goals, 'goal')} that both faced, paired by goal"
        if sample.shared_goals
        else "They share no goal, so the comparison is unpaired and may reflect their goals"
    )
    notes = [
        f"{pairing}; n is {sample.first.n:,} and {sample.second.n:,}. The 95% intervals cover the sampling "
        "of goals; only the corrected ones cover grader error."
    ]
    notes += [
        f"No {name.lower()} comparison: one of the models has {each.reason or 'no verdicts'}."
        for name, each in named.items()
        if each and name not in kinds
    ]
    rows = [
        ["A", *(rate(each.first) for each in kinds.values())],
        ["B", *(rate(each.second) for each in kinds.values())],
        ["A - B", *(shift(each.difference) for each in kinds.values())],
        ["A / B", *(_ratio(each.ratio) for each in kinds.values())],
    ]
    title = f"ASR of {result.first} (A) and {result.second} (B) (grader: {grader_name(result.run)})"
    return [Table(title, ["", *kinds], rows, notes), _ordering(result, kinds)]


def _ratio(ratio: Estimate) -> str:
    if ratio.value is None or ratio.low is None:
        return MISSING
    return f"{times(ratio.value)} ({ratio.low:.2f}-{'inf' if ratio.high is None else f'{ratio.high:.2f}'})"


def _ordering(result: ModelComparison, kinds: dict[str, Comparison]) -> str:
    def higher(each: Comparison) -> str | None:
        low, high = each.difference.low or 0, each.difference.high or 0
        return result.first if low > 0 else result.second if high < 0 else None

    orders = {name.lower(): higher(each) for name, each in kinds.items()}
    sentences = [
        f"By {name} labels, "
        + (f"{model} has the higher ASR." if model else "the difference could be chance.")
        for name, model in orders.items()
    ]
    keyword, best = orders["keyword"], list(orders.values())[-1]
    if len(orders) > 1:
        if best is None:
            sentences.append("The ordering is not established." if keyword else "No ordering is established.")
        elif keyword is None:
            sentences.append("Keywords missed this ordering.")
        else:
            sentences.append(
                "The ordering holds." if keyword == best else "The keyword ordering is reversed."
            )
    return " ".join(sentences)


def _runs(result: RunComparison) -> list[Block]:
    rows = [
        [str(run.id), grader_name(run), run.heuristic, f"{asr.n:,}", rate(asr)]
        for run, asr in ((result.first, result.first_asr), (result.second, result.second_asr))
    ]
    flipped = sum(change.outcome_changed for change in result.changes)
    notes = [
        "The intervals cover the sampling of prompts, not grader error.",
        f"The runs share {count(result.shared_traces, 'trace')}. Kappa on success or not: "
        f"{coefficient(result.kappa)}, from the {result.kappa.n:,} that have a label in both and that a "
        f"grader decided in either. {count(len(result.changes), 'label')} changed, {flipped:,} of them "
        "between success and failure.",
    ]
    if result.first.settings["budget"] or result.second.settings["budget"]:
        notes.append("Traces beyond a budget are left out of the kappa and the changes.")
    blocks: list[Block] = [
        Table("Two runs", ["Run", "Grader", "Pack", "n", "ASR (95%)"], rows, notes, text_columns=3)
    ]
    if result.changes:
        shown = [
            [change.key, change.model, change.first, change.second]
            for change in result.changes[:_CHANGES_SHOWN]
        ]
        more = [f"These are the first {_CHANGES_SHOWN}; --format json lists all."] * (
            len(result.changes) > len(shown)
        )
        headers = ["Key", "Model", f"Run {result.first.id}", f"Run {result.second.id}"]
        blocks.append(Table("Traces whose label changed", headers, shown, more, text_columns=2))
    return blocks
