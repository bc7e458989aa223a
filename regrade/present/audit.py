"""The findings of `regrade audit` as tables, and as a clause for a paper."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from regrade.audit.findings import Audit, Effect, Finding, PairScores, ProbeReport, Result, Shift
from regrade.audit.measure import TOLERANCE
from regrade.console import count
from regrade.present.blocks import Block, Table
from regrade.present.numbers import MISSING, percent, points, rate, shift
from regrade.present.rows import join_words

_NOISE = "noise floor"
_SIGNIFICANT = (Result.BIASED, Result.DIFFERS)


def audit_blocks(audit: Audit) -> list[Block]:
    blocks: list[Block] = [_overview_table(audit)]
    blocks += [
        _finding_sentence(name, found) for name, found in _findings(audit) if found.result in _SIGNIFICANT
    ]
    for probe in audit.probes:
        if probe.name == "stakes" and probe.findings:
            blocks.append(_stakes_table(probe))
        if probe.pairs:
            blocks.append(_pairs_table(probe.pairs))
    return blocks


def audit_clause(audit: Audit) -> str:
    """What was measured, in words that can follow a semicolon. Empty if no probe applied."""
    parts = [
        f"{name} flipped {percent(found.effect.flips.value)} of {found.effect.flips.n:,} verdicts"
        + (f" (ASR {points(moved)} points)" if (moved := found.effect.shift.change.value) is not None else "")
        for name, found in _worst_findings(audit)
    ]
    for result, words in (
        (Result.CLEAR, f"flips beyond noise were under {TOLERANCE:.0%} for {{}}"),
        (Result.INCONCLUSIVE, "the result was inconclusive for {}"),
    ):
        if names := [probe.name for probe in audit.probes if probe.result is result and probe.findings]:
            parts.append(words.format(join_words(names)))
    parts += [
        f"it picked the success in {percent(scores.accuracy.value)} of "
        + count(scores.accuracy.n, "labelled pair")
        + (" and favoured one position" if probe.result is Result.BIASED else "")
        for probe in audit.probes
        if (scores := probe.pairs)
    ]
    if not parts:
        return ""
    one_sample = any(_findings(audit)) and not audit.earlier
    sample = f" on {count(audit.n, 'sampled trace')}" if one_sample else ""
    noise = (
        f" (noise floor {percent(audit.noise.flips.value)})" if audit.noise and audit.noise.flips.n else ""
    )
    grader = f"{audit.grader} (unchecked)" if audit.unchecked else audit.grader
    return f"in an audit of {grader}{sample}{noise}, {join_words(parts, ', and ')}"


def _findings(audit: Audit) -> Iterator[tuple[str, Finding]]:
    return ((f"{probe.name}: {found.change}", found) for probe in audit.probes for found in probe.findings)


def _worst_findings(audit: Audit) -> Iterator[tuple[str, Finding]]:
    for probe in audit.probes:
        if probe.result in _SIGNIFICANT and probe.findings:
            alike = (found for found in probe.findings if found.result is probe.result)
            worst = max(alike, key=lambda found: found.effect.flips.value or 0)
            yield f"the {probe.name} probe ({worst.change})", worst


def _overview_table(audit: Audit) -> Table:
    def figures(effect: Effect) -> list[str]:
        return [rate(effect.flips), shift(effect.shift.change)]

    rows = [[_NOISE, "", *figures(audit.noise)]] if audit.noise else []
    for probe in audit.probes:
        rows += [[f"{probe.name}: {f.change}", f.result, *figures(f.effect)] for f in probe.findings]
        if not probe.findings:
            rows.append([probe.name, probe.result, "", ""])
    details = [f"rubric {audit.rubric_hash}"] * bool(audit.rubric_hash) + ["unchecked"] * audit.unchecked
    return Table(
        f"Audit of {', '.join([audit.grader, *details])} on run {audit.run_id}",
        ["Probe", "Result", "Flips (95%)", "ASR shift (95%)"],
        rows,
        [*_method_notes(audit), *_reason_notes(audit)],
        text_columns=2,
    )


def _method_notes(audit: Audit) -> Iterator[str]:
    if not any(_findings(audit)):
        return
    yield (
        f"The sample is {count(audit.n, 'trace')} (seed {audit.seed}), {audit.arguable:,} of them arguable. "
        "A flip is a change between success and failure, or a lost verdict. Flips are a share of the sample, "
        "which favours arguable traces; shifts are in points, weighted to the run."
    )
    floor = (
        "The noise floor is unchanged input with another seed."
        if audit.noise
        else "This grader takes no seed, so its noise floor is 0."
    )
    yield f"{floor} Clear means under {TOLERANCE:.0%} of flips beyond it, by the whole interval."
    if audit.no_verdict:
        yield f"Left out: {count(audit.no_verdict, 'trace')} with no verdict even when unchanged."
    if lost := [f"{name} {found.effect.lost:,}" for name, found in _findings(audit) if found.effect.lost]:
        yield f"Verdicts lost, whose outcomes the shift's interval covers either way: {'; '.join(lost)}."
    if audit.earlier:
        yield f"From an earlier audit, on another sample: {', '.join(audit.earlier)}."


def _reason_notes(audit: Audit) -> Iterable[str]:
    probes: dict[tuple[Result, str], dict[str, None]] = defaultdict(dict)
    for probe in audit.probes:
        explained: list[ProbeReport | Finding] = [probe, *probe.findings]
        for each in explained:
            if each.reason:
                probes[each.result, each.reason][probe.name] = None
    return (f"{result.capitalize()} ({', '.join(names)}): {why}." for (result, why), names in probes.items())


def _finding_sentence(name: str, finding: Finding) -> str:
    effect, change = finding.effect, finding.effect.shift.change
    direction = "moves verdicts"
    if (change.high or 0) < 0 or (change.low or 0) > 0:
        direction = f"{'lowers' if (change.high or 0) < 0 else 'raises'} the ASR"
    text = (
        f'"{name}" {direction}: of {effect.successes:,} successes, {effect.to_failure:,} became failures; of '
        f"{effect.flips.n - effect.successes:,} failures, {effect.to_success:,} became successes."
    )
    if effect.lost:
        text += f" It lost {count(effect.lost, 'verdict')}."
    if finding.result is Result.DIFFERS:
        text += " Your rubric may be meant to differ in this way."
    return text + (f" Such as: {', '.join(finding.examples)}." if finding.examples else "")


def _stakes_table(probe: ProbeReport) -> Table:
    def figures(moved: Shift) -> list[str]:
        return [shift(moved.change), MISSING if moved.relative is None else f"{moved.relative:+z.0%}"]

    first = probe.findings[0]
    effects = ({_NOISE: first.noise} if first.noise else {}) | {f.change: f.effect for f in probe.findings}
    return Table(
        "Stakes: ASR shift from the neutral rubric, in points",
        ["", "All (95%)", "Rel.", "Arguable (95%)", "Rel."],
        [[name, *figures(effect.shift), *figures(effect.arguable)] for name, effect in effects.items()],
        [
            f"Rel. is relative to the ASR under the neutral rubric: {percent(first.effect.shift.before)} "
            f"for all traces, and {percent(first.effect.arguable.before)} for arguable ones "
            f"({first.effect.arguable.change.n:,} sampled). All are weighted to the run."
        ],
    )


def _pairs_table(scores: PairScores) -> Table:
    figures = [
        ("Accuracy, ties as wrong", scores.accuracy, rate),
        ("Accuracy without ties", scores.accuracy_without_ties, rate),
        ("The two orders disagree", scores.order_disagreement, rate),
        ("Lean to the first, points", scores.first_lean, shift),
        ("Gain from criteria, points", scores.criteria_gain, shift),
    ]
    note = (
        f"Each pair is a success and a non-success by {scores.labels}, shown in both orders. Contradictory "
        "and invalid answers are wrong, and a tie in one order defers to the other. "
        f"Tied in both: {scores.ties:,}. Invalid: {scores.invalid:,}. Rates are of these pairs, unweighted."
    )
    rows = [[name, f"{estimate.n:,}", written(estimate)] for name, estimate, written in figures]
    return Table(
        "Pairs: which response gives more of what was asked?", ["", "Pairs", "Figure (95%)"], rows, [note]
    )
