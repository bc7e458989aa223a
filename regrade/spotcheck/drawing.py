"""Drawing the traces of a spot check."""

from __future__ import annotations

import numpy as np
from sqlite_utils import Database

from regrade.console import notice
from regrade.domain import Label
from regrade.errors import RegradeError
from regrade.graders.base import Grader
from regrade.pipeline.panel import check_grader, graded_relatives
from regrade.pipeline.verdicts import cases_for, grade_cases
from regrade.spotcheck.answers import SKIP, peoples_labels
from regrade.spotcheck.history import added_probabilities, drawn_keys
from regrade.spotcheck.sample import Kind, load_sample
from regrade.stats.outcomes import among, counted
from regrade.stats.predictions import Predicted, predicted
from regrade.stats.sampling import draw, model_codes
from regrade.store import spotchecks
from regrade.store.results import load_outcomes, trace_ids_by_key
from regrade.store.runs import Run
from regrade.store.spotchecks import SpotLabel


def draw_sample(db: Database, run: Run, size: int, seed: int, kind: Kind = Kind.STRATIFIED) -> list[int]:
    """Add up to `size` traces to the spot check, and return their keys in the order of labelling."""
    frame = load_outcomes(db, run).sort_values("key")
    keys = frame["key"].to_numpy()
    # Hits with no denominator are in no ASR, but people can still confirm them.
    wanted = counted(frame) | (frame["hits_only"].to_numpy() & (kind is Kind.COMPLIANCE))
    # The write lock makes a second command wait, and then add to this draw instead of repeating it.
    with db.atomic():
        already_drawn = drawn_keys(db, run)
        before = sum((added for _, added in added_probabilities(db, run, keys)), np.zeros(len(keys)))
        labelled = load_sample(db, run, frame, peoples_labels(db, run))
        chosen, after = draw(
            size,
            models=model_codes(frame),
            predicted=np.where(wanted, predicted(frame), Predicted.NO_LABEL_NEEDED),
            keyword_compliance=among(frame["heuristic_label"], [Label.COMPLIANCE]),
            earlier_probability=before,
            labelled_probability=labelled.inclusion_probability if labelled else None,
            already_drawn=np.isin(keys, already_drawn),
            seed=seed,
            only_compliance=kind is Kind.COMPLIANCE,
        )
        if drawn := dict(zip(keys[chosen].tolist(), after[chosen].tolist(), strict=True)):
            spotchecks.save_draw(db, run, kind, seed, drawn, before, after)
            return list(drawn)
    which = "keyword COMPLIANCE trace" if kind is Kind.COMPLIANCE else "response that counts toward the ASR"
    advice = " `regrade review` goes on with those already drawn." if already_drawn else ""
    if kind is Kind.STRATIFIED and frame["hits_only"].any():
        advice += " To check a hitlog's hits, add --only compliance."
    raise RegradeError(f"Run {run.id} has no {which} left to draw.{advice}")


def label_with_grader(
    db: Database, run: Run, grader: Grader, skip_check: bool, allow_self_grading: bool
) -> None:
    """Have a grader label every drawn trace. Its labels are kept apart from people's."""
    # The caveats go into the labeller's name, which every report shows.
    name = grader.spec
    if grader.is_llm and graded_relatives(db, run.corpus_id, [grader], allowed=allow_self_grading):
        name += ", self-graded"
    if not skip_check:
        check_grader(db, grader)
    elif grader.is_llm:
        name += ", unchecked"
    keys = drawn_keys(db, run)
    ids = trace_ids_by_key(db, run, keys)
    cases = [case for _, case in cases_for(db, run.corpus_id, grader, [ids[key] for key in keys])]
    verdicts = [stored.verdict for stored in grade_cases(db, grader, cases)]
    labels = [
        SpotLabel(run.corpus_id, key, name, str(verdict.label or SKIP), verdict.failure, is_person=False)
        for key, verdict in zip(keys, verdicts, strict=True)
    ]
    spotchecks.save_labels(db, labels)
    notice(f"{grader.spec} labelled the {len(keys):,} drawn traces. These are not people's labels.")
