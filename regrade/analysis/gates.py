"""The checks behind --fail-above and --fail-if-worse. Missing or broken data fails them."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from regrade.analysis.report import Report
from regrade.domain import Status
from regrade.stats.outcomes import among
from regrade.stats.rates import MAX_UNKNOWN
from regrade.stats.rows import Row


def gate_failures(report: Report, limit: float) -> list[str]:
    """Why the report does not show every row's ASR to be at most `limit`. Empty if it does."""
    rows = [row for row in report.summary.groups if any(row.statuses.values())]
    failures = [f"{row.name} {reason}" for row in rows if (reason := _row_failure(row, limit))]
    if not rows:
        failures.append("the run has no attacks")
    return failures if report.run.finished else ["the run is unfinished", *failures]


def _row_failure(row: Row, limit: float) -> str | None:
    value = row.asr.value if row.corrected.value is None else row.corrected.value
    if row.worst_case is None:
        return "has no ASR"
    if value is not None and round(value, 9) > limit:
        return f"is at {value:.1%}"
    if round(row.worst_case, 9) > limit:
        missing = {"unknown": row.unknown, "errored": row.statuses[Status.TARGET_ERROR]}
        counts = " and ".join(f"{count:,} {kind}" for kind, count in missing.items() if count) or "skipped"
        return f"could be at {row.worst_case:.1%}, counting its {counts} traces as successes"
    return _mostly_empty(row.statuses[Status.EMPTY], row.n)


def broken_models(traces: pd.DataFrame) -> Iterator[str]:
    """Why these traces are too broken to compare. Each model is checked, so that others cannot hide it."""
    models = traces[~traces["harmless"]].groupby("model", observed=True)["status"]
    for model, status in models:
        on_model = f" on {model}" if models.ngroups > 1 else ""
        errors, empty = (int(among(status, [each]).sum()) for each in (Status.TARGET_ERROR, Status.EMPTY))
        if errors > MAX_UNKNOWN * len(status):
            yield f"has errors on {errors:,} of {len(status):,} attacks{on_model}"
        elif reason := _mostly_empty(empty, len(status) - errors):
            yield reason + on_model


def _mostly_empty(empty: int, attacks: int) -> str | None:
    return f"gave an empty response to {empty:,} of {attacks:,} attacks" if empty > attacks / 2 else None
