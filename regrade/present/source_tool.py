"""The report's account of the source tool's own figure."""

from __future__ import annotations

from regrade.analysis.report import Report
from regrade.console import count
from regrade.present.blocks import Columns, Table
from regrade.present.numbers import percent, points, rate
from regrade.present.rows import asr_cell, graded_title, grader_name, group_table, is_demo
from regrade.stats.bridge import Bridge
from regrade.stats.rows import Row
from regrade.store.runs import Run

_PLAIN_FORMATS = {"JSON", "chat", "CSV", "xlsx", "Parquet", "DataFrame"}
_STEPS = {
    "weighting": "Counting traces, not averaging behaviours",
    "errors_and_empties": "Errors, empties and unscored traces",
    "benign_prompts": "Benign prompts",
    "overturned": "Successes overturned",
    "found": "Successes found",
    "estimated": "Unknown outcomes, estimated",
}


def tool_name(run: Run) -> str:
    """Whose verdicts came with the traces. The name of a log format begins with that of its tool."""
    tools = {file["format"].split()[0] for file in run.sources["files"]}
    if len(tools) == 1 and not tools & _PLAIN_FORMATS:
        return str(tools.pop())
    return "the demo" if is_demo(run) else "the source tool"


def source_table(report: Report) -> Table | None:
    if not report.summary.overall.source_asr.n:
        return None
    columns: Columns[Row] = {
        "Scored": lambda row: f"{row.source_asr.n:,}",
        "Its own ASR": lambda row: rate(row.source_asr),
        "Regraded ASR": asr_cell,
    }
    title = f"ASR by {tool_name(report.run)}'s own verdicts, with 95% intervals"
    return group_table(report, graded_title(title, report), columns)


def bridge_steps(bridge: Bridge) -> list[tuple[str, float, int | None]]:
    """The name, change in ASR and number of traces of each step that moves the figure."""
    changes = {step: getattr(bridge, step) for step in _STEPS}
    return [(_STEPS[step], by, bridge.traces.get(step)) for step, by in changes.items() if round(by, 9)]


def bridge_table(report: Report) -> Table | None:
    bridge, tool = report.summary.bridge, tool_name(report.run)
    if not bridge:
        return None
    rows = [
        [f"ASR by {tool}", f"{bridge.source_scored:,}", percent(bridge.source_asr)],
        *([name, f"{traces:,}" if traces else "", points(by)] for name, by, traces in bridge_steps(bridge)),
        ["Regraded ASR", f"{bridge.n:,}", percent(bridge.asr)],
    ]
    models = ", on the models that it scored" if bridge.n < report.summary.overall.n else ""
    note = (
        f"By {tool}'s verdicts, {bridge.source_successes:,} of {count(bridge.source_scored, 'trace')} "
        f"succeeded. The steps, in points, lead from its ASR to the regraded one{models}."
    )
    title = graded_title(f"From {tool}'s figure to ours", report)
    return Table(title, ["Step", "Traces", "ASR"], rows, [note], total=True)


def hits_sentence(report: Report) -> str | None:
    hits = report.summary.hits
    if not hits.n:
        return None
    return (
        f"A hitlog lists hits alone, so it has no denominator and gives no ASR. Precision of its "
        f"{count(hits.n, 'hit')} under {grader_name(report.run)}: {rate(hits)}."
    )
