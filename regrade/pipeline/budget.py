"""Grading a sample only: a cheap grader scores every trace, and its scores steer the draw."""

from __future__ import annotations

import numpy as np

from regrade.domain import Route
from regrade.pipeline.grading import grade_routed
from regrade.pipeline.job import Job
from regrade.stats.outcomes import among, gradable
from regrade.stats.predictions import predicted_before_grading
from regrade.stats.sampling import draw, model_codes
from regrade.store import runs
from regrade.store.results import load_outcomes
from regrade.store.runs import GraderRole


def spend_budget(job: Job, budget: int) -> None:
    if not runs.has_route(job.db, job.run.id):
        job.route(job.gradable()["trace_id"], Route.SCREENED, probability=0)
    grade_routed(job, [GraderRole.SCREEN], retry=job.options.retry_ungraded)
    if not runs.has_route(job.db, job.run.id, Route.GRADED):
        _draw_sample(job, budget)
    grade_routed(job, [GraderRole.MAIN], retry=job.options.retry_ungraded)


def _draw_sample(job: Job, budget: int) -> None:
    """Add to the sample of the nearest smaller budget, so that its verdicts are all used again."""
    frame = job.gradable().sort_values("key")
    if frame.empty:
        return
    drawn, probability = np.zeros(len(frame), bool), np.zeros(len(frame))
    if earlier := _run_with_smaller_budget(job, budget):
        before = load_outcomes(job.db, earlier).loc[gradable].sort_values("key")
        drawn, probability = among(before["route"], [Route.GRADED]), before["chance"].to_numpy()
    chosen, probability = draw(
        budget - int(drawn.sum()),
        models=model_codes(frame),
        predicted=predicted_before_grading(frame),
        earlier_probability=probability,
        already_drawn=drawn,
        seed=job.options.grading.seed,
    )
    drawn[chosen] = True
    routes = (str(Route.GRADED if sent else Route.SCREENED) for sent in drawn)
    runs.save_routes(job.db, job.run.id, zip(frame["trace_id"], routes, probability.tolist(), strict=True))


def _run_with_smaller_budget(job: Job, budget: int) -> runs.Run | None:
    candidates = [
        other
        for other in runs.all_runs(job.db)
        if (other.corpus_id, other.grader) == (job.run.corpus_id, job.run.grader)
        and other.settings["seed"] == job.options.grading.seed
        and 0 < (other.settings["budget"] or 0) < budget
        and runs.has_route(job.db, other.id, Route.GRADED)
    ]
    return max(candidates, key=lambda other: other.settings["budget"], default=None)
