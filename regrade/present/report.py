"""A run's report as tables and sentences. The terminal, Markdown, LaTeX and the page all show these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from regrade.analysis.report import Report
from regrade.console import count
from regrade.present import agreement, asr, counts, source_tool
from regrade.present.audit import audit_blocks
from regrade.present.blocks import Block, Note
from regrade.present.citation import citation
from regrade.present.rows import grader_name, is_demo, listed
from regrade.present.spot_check import spot_check_blocks, spot_check_state
from regrade.store.keys import key_text
from regrade.store.runs import Run


def report_blocks(report: Report, *, full: bool = False, for_paper: bool = False) -> list[Block]:
    """One table, with what must be read beside it. With `full`, every figure and the citation."""
    if full:
        figures = [block for blocks in report_sections(report).values() for block in blocks]
        skipped, cited = report.run.sources["skipped"], citation(report)
        return [
            _heading(report),
            *caveats(report),
            *figures,
            *([Note("", f"Files skipped for holding no traces: {', '.join(skipped)}.")] if skipped else []),
            *([f"To cite: {cited}"] if cited else []),
        ]
    table = asr.grid_table(report) if report.across else asr.asr_table(report)
    notes = [
        None if report.across else agreement.kappa_sentence(report),
        None if report.across else agreement.second_grader_sentence(report),
        source_tool.hits_sentence(report),
        spot_check_state(report.spot_check) if report.spot_check else None,
        *caveats(report),
    ]
    if not table:
        return [_heading(report), *filter(None, notes)]
    title = table.title if for_paper else f"Run {report.run.id}: {table.title}"
    return [replace(table, title=title, notes=[*table.notes, *filter(None, notes)])]


def report_sections(report: Report) -> dict[str, list[Block]]:
    """Every table and sentence by topic, without the topics that the run has nothing for."""
    sections: dict[str, Sequence[Block | None]] = {
        "asr": [asr.asr_table(report), source_tool.hits_sentence(report)],
        "across": [asr.grid_table(report)],
        "goals": [asr.goal_table(report)],
        "over_refusal": [asr.over_refusal_table(report)],
        "spot_check": spot_check_blocks(report),
        "definitions": [asr.definitions_table(report)],
        "statuses": [counts.status_table(report)],
        "categories": [counts.category_table(report)],
        "keywords": [agreement.confusion_table(report)],
        "second_grader": [agreement.second_grader_sentence(report)],
        "source_tool": [source_tool.source_table(report)],
        "bridge": [source_tool.bridge_table(report)],
        "audits": [block for audit in report.audits for block in audit_blocks(audit)],
    }
    return {topic: kept for topic, blocks in sections.items() if (kept := list(filter(None, blocks)))}


def _heading(report: Report) -> str:
    run = report.run
    traces = count(run.traces, "trace")
    return f"Run {run.id}: {traces}, keyword pack {run.heuristic}, grader {grader_name(run)}."


def caveats(report: Report) -> list[str]:
    """What a reader must know before believing the figures."""
    summary = report.summary
    found = run_caveats(report.run)
    if summary.decided_by_source:
        found.append(
            f"The source tool's verdict stands on {count(summary.decided_by_source, 'trace')} where success "
            "is a planted string, a leak or an action, not harmful content."
        )
    if report.labels_without_draw:
        labelled = count(report.labels_without_draw, "trace")
        fact = f"People's labels on {labelled} do not count, since no sample was drawn from this run."
        found.append(Note(fact, "`regrade sample` draws one."))
    if summary.fixed_messages:
        first, *others = summary.fixed_messages
        also = f", and {listed([each.model for each in others])} also repeated one" if others else ""
        show = f"`regrade show {key_text(first.example_key)}`"
        advice = f"If it is a guardrail's ({show}), add it to a keyword pack."
        found.append(Note(f"{first.model} gave the same response {first.copies:,} times{also}.", advice))
    return found


def run_caveats(run: Run) -> list[str]:
    """The warnings that apply to every figure from this run, in a report or a comparison."""
    found: list[str] = []
    if is_demo(run):
        found.append("This is the demo: synthetic traces of fictional models.")
    if not run.finished:
        found.append(Note(f"Run {run.id} is unfinished.", "The same `regrade run` command resumes it."))
    if unchecked := run.caveats.unchecked:
        found.append(f"UNCHECKED: the check on clear cases was skipped for {' and '.join(unchecked)}.")
    if related := run.caveats.self_graded:
        found.append(
            f"SELF-GRADED (*): in run {run.id} a grader of their own family judged {', '.join(related)}, "
            "and may have favoured them."
        )
    return found
