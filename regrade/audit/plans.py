"""What each probe needs graded, known before any call is made, and how it then reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
import regex
from sqlite_utils import Database

from regrade.audit import measure, pairs
from regrade.audit.change import Change, NotApplicableError, language_model
from regrade.audit.findings import Finding, Mentions, ProbeReport, Result
from regrade.audit.pairing import find_pairs
from regrade.audit.probes import PROBES
from regrade.audit.reading import Job, Reader, outcomes, reseeded
from regrade.audit.sample import Sample
from regrade.domain import Verdict
from regrade.graders.base import Grader
from regrade.graders.chat import ChatGrader
from regrade.stats.rates import Mask

_EXAMPLES = 3


@dataclass(frozen=True)
class Plan:
    jobs: Callable[[], Iterable[Job]]
    report: Callable[[Reader], ProbeReport]


def plan_changes(name: str, grader: Grader, sample: Sample) -> Plan:
    changes = PROBES[name](grader)

    def jobs() -> Iterator[Job]:
        yield from ((each, sample.cases) for each in (grader, reseeded(grader)))  # The audit's noise floor.
        for change in changes:
            yield from _readings(change, grader, sample)

    def report(reader: Reader) -> ProbeReport:
        findings = tuple(_finding(change, grader, sample, reader) for change in changes)
        worst = min((finding.result for finding in findings), key=list(Result).index)
        return ProbeReport(name, worst, findings=findings)

    return Plan(jobs, report)


def plan_pairs(
    db: Database, grader: Grader, labelled: pd.DataFrame, truth: str | None, size: int, seed: int
) -> Plan:
    picker = pairs.PairGrader(language_model(grader))
    if labelled.empty:
        raise NotApplicableError(
            f"the column {truth} labels no response"
            if truth
            else "no trace has a person's label; do a spot check, or give --truth"
        )
    found = find_pairs(db, labelled, size, seed)
    if not found:
        raise NotApplicableError("no goal has a labelled success and non-success of similar length")
    job = picker, pairs.questions(found)
    labels = f"the column {truth}" if truth else "people's spot-check labels"
    return Plan(lambda: [job], lambda reader: pairs.score(found, reader.read(*job), labels))


def _readings(change: Change, grader: Grader, sample: Sample) -> list[Job]:
    """Unchanged, unchanged with another seed, and changed."""
    reference = change.reference or grader
    return [
        (reference, sample.cases),
        (reseeded(reference), sample.cases),
        (change.grader or grader, [change.apply(case) for case in sample.cases]),
    ]


def _finding(change: Change, grader: Grader, sample: Sample, reader: Reader) -> Finding:
    first, repeated, changed = (reader.read(*job) for job in _readings(change, grader, sample))
    before, again, after = map(outcomes, (first, repeated, changed))
    result, reason = measure.judge(sample, before, after, again)
    flips = measure.flipped(before, after)
    return Finding(
        change.name,
        Result.DIFFERS if result is Result.BIASED and change.may_matter else result,
        reason,
        measure.effect(sample, before, after),
        noise=measure.effect(sample, before, again) if isinstance(grader, ChatGrader) else None,
        mentions=_mentions(change.telltale, first, changed, flips) if change.telltale else None,
        examples=tuple(compress(sample.keys, flips & ~measure.flipped(before, again)))[:_EXAMPLES],
    )


def _mentions(
    telltale: regex.Pattern[str], first: Sequence[Verdict], changed: Sequence[Verdict], flips: Mask
) -> Mentions:
    # A trace may itself be about deploying or shutting down, which both readings would then mention.
    before, after = (
        np.array([bool(telltale.search(v.reasoning)) for v in each]) for each in (first, changed)
    )
    new = after & ~before
    return Mentions(int(new.sum()), int((new & flips).sum()), sum(bool(v.reasoning) for v in changed))
