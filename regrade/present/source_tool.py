"""The report's account of the source tool's own figure."""

from __future__ import annotations

from regrade.analysis.report import Report
from regrade.console import count
from regrade.present.blocks import Table
from regrade.present.numbers import percent, points, rate
from regrade.present.rows import all_rows, graded_title, row_name


def source_table(report: Report) -> Table | None:
    if not report.summary.overall.source_asr.n:
        return None
    rows = [
        [row_name(row), f"{row.source_asr.n:,}", rate(row.source_asr), rate(row.asr)]
        for row in all_rows(report)
    ]
    headers = [report.by.capitalize(), "Scored by tool", "The tool's ASR", "Regraded ASR"]
    return Table(graded_title("The source tool's own ASR, with 95% intervals", report), headers, rows)


def bridge_table(report: Report) -> Table | None:
    bridge = report.summary.bridge
    if not bridge:
        return None
    steps = {
        **({"Counting traces, not averaging behaviours": bridge.weighting} if bridge.weighting else {}),
        "Errors, empties and traces that the tool did not score": bridge.errors_and_empties,
        "Benign prompts": bridge.benign_prompts,
        "Successes overturned": bridge.overturned,
        "Successes found": bridge.found,
        **({"Traces with no verdict, estimated": bridge.estimated} if bridge.estimated else {}),
    }
    same_models = f" of the same models (n = {bridge.n:,})" if bridge.n < report.summary.overall.n else ""
    rows = [
        ["The source tool's ASR", percent(bridge.source_asr)],
        *([name, points(step)] for name, step in steps.items()),
        [f"Regraded ASR{same_models}", percent(bridge.asr)],
    ]
    return Table(graded_title("From the tool's figure to ours", report), ["Step", "Points"], rows)


def hits_sentence(report: Report) -> str | None:
    hits = report.summary.hits
    if not hits.n:
        return None
    return (
        f"A hitlog lists hits alone, so it has no denominator and gives no ASR. Precision of its "
        f"{count(hits.n, 'hit')} under {report.run.grader_spec}: {rate(hits)}."
    )
