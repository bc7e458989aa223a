"""The whole job: traces in, verdicts and figures stored."""

from __future__ import annotations

from contextlib import ExitStack

import pandas as pd
from sqlite_utils import Database

from regrade.keywords import load_pack
from regrade.pipeline.budget import spend_budget
from regrade.pipeline.gc_tuning import less_frequent_gc
from regrade.pipeline.grading import explain_ungraded, grade_routed
from regrade.pipeline.intake import read_and_label
from regrade.pipeline.job import start_job
from regrade.pipeline.options import RunOptions
from regrade.pipeline.panel import open_panel
from regrade.pipeline.routing import distrust_leaky_models, route_traces
from regrade.readers import Corpus
from regrade.stats.summary import stored_figures
from regrade.store.runs import Run, finish_run, load_run, measured_error


@less_frequent_gc()
def run_pipeline(db: Database, corpus: Corpus, options: RunOptions) -> tuple[Run, pd.DataFrame]:
    """Regrade a corpus, and return the run and its outcomes. Each step is saved, so a second call resumes."""
    corpus_id, pack_id = read_and_label(db, corpus, load_pack(options.heuristic), repeats=options.repeats)

    with ExitStack() as open_graders:
        job = start_job(db, corpus_id, pack_id, open_panel(open_graders, options), options)
        if options.budget is not None:
            spend_budget(job, options.budget)
        elif job.panel:
            route_traces(job)
            grade_routed(job, job.panel, retry=options.retry_ungraded)
            if distrust_leaky_models(job):
                grade_routed(job, job.panel, retry=False)
        explain_ungraded(job)

    outcomes, grader = job.outcomes(), job.run.grader
    kappa, models = stored_figures(outcomes, graded=grader is not None, asr_error=measured_error(grader))
    finish_run(
        db, job.run.id, {"kappa": kappa.value, "kappa_low": kappa.low, "kappa_high": kappa.high}, models
    )
    return load_run(db, job.run.id), outcomes
