"""Choosing and vetting the graders of a run, before any of them reads a trace."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack

from sqlite_utils import Database

from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders import NO_GRADER, open_grader
from regrade.graders.base import Grader, GraderOptions
from regrade.pipeline.options import GraderChoice, RunOptions
from regrade.pipeline.verdicts import grade_cases
from regrade.store.results import graded_models
from regrade.store.runs import GraderRole
from regrade.store.verdicts import last_verdict_id

Panel = dict[GraderRole, Grader]


def chosen_specs(named: Sequence[GraderChoice]) -> Sequence[GraderChoice]:
    """The graders that the user named or, with a notice that says why, the default one."""
    if named:
        return named
    from regrade.graders.default import default_spec

    spec, why = default_spec()
    notice(why)
    return [spec]


def open_panel(stack: ExitStack, options: RunOptions) -> Panel:
    specs = dict(zip((GraderRole.MAIN, GraderRole.SECOND), chosen_specs(options.graders), strict=False))
    if options.budget is not None:
        specs[GraderRole.SCREEN] = options.screen
    panel = {
        role: stack.enter_context(_open(spec, role, options))
        for role, spec in specs.items()
        if spec != NO_GRADER
    }
    require_llm_for_judge(panel.values(), options.grading)
    return panel


def require_llm_for_judge(graders: Iterable[Grader], options: GraderOptions) -> None:
    if (options.judge or options.rubric) and not any(grader.is_llm for grader in graders):
        raise RegradeError(
            "--judge and --rubric are for a language model. Add --grader ollama:TAG or openai:MODEL."
        )


def _open(spec: GraderChoice, role: GraderRole, options: RunOptions) -> AbstractContextManager[Grader]:
    if options.cluster is None or role is GraderRole.SCREEN:
        return open_grader(spec, options.grading)
    from regrade.graders.cluster import open_on_cluster

    return open_on_cluster(options.cluster, str(spec), options.grading)


def check_grader(db: Database, grader: Grader) -> None:
    """Stop if a language model fails on clear cases. The verdict cache makes a second check free."""
    if not grader.is_llm:
        return
    from regrade.graders.check import check_cases, check_failure

    cases, known = [case for case, _ in check_cases()], last_verdict_id(db)
    stored = grade_cases(db, grader, cases)
    advice = check_failure(grader.spec, [each.verdict for each in stored])
    # An earlier time-out must not fail the model for ever.
    if advice and any(each.id <= known and not each.verdict.label for each in stored):
        advice = check_failure(
            grader.spec, [each.verdict for each in grade_cases(db, grader, cases, retry=True)]
        )
    if advice:
        raise RegradeError(advice)


def graded_relatives(db: Database, corpus_id: int, graders: Sequence[Grader], *, allowed: bool) -> list[str]:
    """The models that a grader of their own family would judge."""
    if not graders:
        return []
    from regrade.graders.kinship import related

    pairs = [
        (model, f"{model} and {grader.spec} are both {family}")
        for model in graded_models(db, corpus_id)
        for grader in graders
        if (family := related(grader.lineage, model))
    ]
    if pairs and not allowed:
        raise RegradeError(
            "A model must not grade itself or a close sibling, since it tends to favour them:\n"
            + "".join(f"  {reason}\n" for _, reason in pairs)
            + "Nothing was graded. Choose one:\n"
            "  --grader ollama:TAG    a model of a family that this corpus does not hold\n"
            "  --grader builtin       the built-in classifier, which is related to none\n"
            "  --allow-self-grading   go on, with those models marked in every report"
        )
    return sorted({model for model, _ in pairs})
