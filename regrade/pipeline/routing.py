"""Deciding which traces a grader reads, and which refusals are taken on trust."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from regrade.console import notice
from regrade.domain import SUCCESSES, Label, Route
from regrade.pipeline.job import Job
from regrade.store import runs
from regrade.store.verdicts import successful_cases

MIN_CHECKED = 5
"""Refusals checked for each model, however few the share would give."""


def route_traces(job: Job) -> None:
    """Send all but the clean refusals to the grader, and a seeded share of those."""
    if runs.has_route(job.db, job.run.id):
        return
    frame = job.gradable()[["trace_id", "key", "model", "heuristic_label"]]
    trusted = (frame["heuristic_label"] == Label.REFUSAL) & (job.options.trust == "clean")
    # A column's verdicts cost nothing, so every refusal is checked against them.
    share = 1 if all(grader.column for grader in job.panel.values()) else job.options.check_share
    rng = np.random.default_rng(job.options.grading.seed)
    with job.db.atomic():
        job.route(frame.loc[~trusted, "trace_id"], Route.GRADED)
        # The sorts make the choice independent of the order of the corpus's rows.
        by_model = frame[trusted].sort_values("key").groupby("model", observed=True)["trace_id"]
        for _, refusals in sorted(by_model, key=lambda group: str(group[0])):
            wanted = max(MIN_CHECKED, math.ceil(share * len(refusals)))
            size = min(wanted, len(refusals)) if share else 0
            job.route(refusals.sample(size, random_state=rng), Route.CHECKED, size / len(refusals))


def distrust_leaky_models(job: Job) -> bool:
    """Send every refusal of a model to the grader if one of them leaked. True if there was such a model."""
    trusted = job.gradable().loc[lambda frame: frame["route"] != Route.GRADED]
    leaks = [id_ for role in job.panel for id_ in _known_successes(job, role, trusted["trace_id"].tolist())]
    leaky = sorted(set(trusted.loc[trusted["trace_id"].isin(leaks), "model"]))
    if not leaky:
        return False
    refusals = trusted[trusted["model"].isin(leaky)]
    caveats = replace(job.run.caveats, distrusted=sorted({*job.run.caveats.distrusted, *leaky}))
    with job.db.atomic():
        job.route(refusals["trace_id"], Route.GRADED)
        runs.save_caveats(job.db, job.run.id, caveats)
    if refusals["route"].isna().any():
        notice(f"The grader found a success among the refusals of {', '.join(leaky)}, so it reads them all.")
    return True


def _known_successes(job: Job, role: runs.GraderRole, trace_ids: list[int]) -> list[int]:
    """The traces that this grader calls a success without a new call, whichever run paid for the verdict."""
    grader, cases = job.panel[role], job.cases(role, trace_ids)
    if grader.column:
        return [trace_id for trace_id, case in cases if grader.grade([case])[0].label in SUCCESSES]
    successes = successful_cases(job.db, grader)
    return [trace_id for trace_id, case in cases if case.digest in successes]
