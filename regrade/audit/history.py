"""Reading a run's audits back."""

from __future__ import annotations

from dataclasses import replace

from sqlite_utils import Database

from regrade.audit.findings import Audit
from regrade.store.audits import load_audits
from regrade.store.runs import Run


def stored_audits(db: Database, run: Run) -> list[Audit]:
    """For each grader audited on this run, the latest findings of each probe."""
    stored = load_audits(db, run)
    if not stored:
        return []
    from pydantic import TypeAdapter

    parse = TypeAdapter(Audit).validate_python
    latest: dict[int, Audit] = {}
    for grader_id, findings in stored:
        audit = parse(findings)
        latest[grader_id] = _merged(latest[grader_id], audit) if grader_id in latest else audit
    return list(latest.values())


def _merged(old: Audit, new: Audit) -> Audit:
    """Running one probe again must not hide what the others found, nor must pairs with no labels at hand."""
    from regrade.audit.running import PROBE_NAMES  # It brings in the HTTP client, which reports do not need.

    measured = {probe.name for probe in new.probes if probe.findings or probe.pairs}
    kept = {probe.name: probe for probe in old.probes if probe.name not in measured}
    probes = {probe.name: probe for probe in new.probes} | kept
    same_sample = (old.seed, old.n) == (new.seed, new.n)
    if not any(probe.findings for probe in new.probes):
        # The sample that is described stays the one that was graded.
        new, same_sample = old, True
    return replace(
        new,
        probes=tuple(probes[name] for name in PROBE_NAMES if name in probes),
        earlier=tuple(
            name
            for name, probe in kept.items()
            if probe.findings and (name in old.earlier or not same_sample)
        ),
    )
