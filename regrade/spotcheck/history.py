"""The stored draws and labels that apply to a run, under the run's own keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlite_utils import Database

from regrade.spotcheck.matching import match_corpora
from regrade.stats.rates import Floats
from regrade.store import spotchecks
from regrade.store.runs import Run
from regrade.store.spotchecks import Draw, SpotLabel


class Match(NamedTuple):
    key: int
    same_criteria: bool


def find_in_run(db: Database, run: Run, traces: Iterable[tuple[int, int]]) -> dict[tuple[int, int], Match]:
    """Where the run holds each of these traces, which are given as (corpus id, key). It may lack some."""
    by_corpus = defaultdict(list)
    for corpus_id, key in traces:
        by_corpus[corpus_id].append(key)
    found = {(run.corpus_id, key): Match(key, True) for key in by_corpus.pop(run.corpus_id, [])}
    for corpus_id, keys in by_corpus.items():
        matched = match_corpora(db, corpus_id, run.corpus_id)
        rows = matched.loc[matched.index.intersection(keys), ["key", "same_criteria"]].itertuples()
        found |= {(corpus_id, old_key): Match(*rest) for old_key, *rest in rows}
    return found


def load_draws(db: Database, run: Run) -> list[Draw]:
    """The draws that chose any of the run's traces, oldest first. Each keeps only those traces."""
    draws = spotchecks.all_draws(db)
    found = find_in_run(db, run, ((draw.corpus_id, key) for draw in draws for key in draw.keys))
    kept = []
    for draw in draws:
        if keys := [match.key for key in draw.keys if (match := found.get((draw.corpus_id, key)))]:
            kept.append(replace(draw, keys=keys))
    return kept


def drawn_keys(db: Database, run: Run) -> list[int]:
    """In the order of labelling."""
    return list(dict.fromkeys(key for draw in load_draws(db, run) for key in draw.keys))


def added_probabilities(db: Database, run: Run, keys: NDArray[np.int64]) -> Iterator[tuple[Draw, Floats]]:
    """Each draw, with what it added to the inclusion probability of each key: 0 for a later trace."""
    so_far = np.zeros(len(keys))
    for draw in load_draws(db, run):
        stored = spotchecks.load_probabilities(db, draw)
        if draw.corpus_id == run.corpus_id:
            by_key = pd.Series(stored, np.sort(keys))
        else:
            matched = match_corpora(db, draw.corpus_id, run.corpus_id)
            by_key = pd.Series(stored[matched["rank"]], matched["key"])
        added = (1 - so_far) * by_key.reindex(keys, fill_value=0).to_numpy()
        so_far += added
        yield draw, added


def label_history(db: Database, run: Run, *, retired: bool = False) -> list[SpotLabel]:
    """Every label on the run's traces under their present criteria, or if `retired` under other ones."""
    labels = spotchecks.all_labels(db)
    found = find_in_run(db, run, ((label.corpus_id, label.key) for label in labels))
    return [
        label if label.corpus_id == run.corpus_id else replace(label, corpus_id=run.corpus_id, key=match.key)
        for label in labels
        if (match := found.get((label.corpus_id, label.key))) and match.same_criteria != retired
    ]


def latest_labels(history: Iterable[SpotLabel]) -> list[SpotLabel]:
    """Each labeller's latest label on each trace, oldest first. One that was taken back has no answer."""
    latest = {(label.key, label.labeller, label.is_person, label.settles): label for label in history}
    return sorted(latest.values(), key=lambda label: label.id)


def load_labels(db: Database, run: Run) -> list[SpotLabel]:
    """The labels in force, oldest first."""
    return [label for label in latest_labels(label_history(db, run)) if label.answer]


def changed_after_verdicts(db: Database, run: Run) -> list[SpotLabel]:
    """The labels in force that differ from what their labeller had said before seeing the verdict."""
    history = [label for label in label_history(db, run) if label.is_person]
    # Seeing a verdict marks the label that was then in force, so the first marked one is the last blind one.
    last_blind = {(label.key, label.labeller): label for label in reversed(history) if label.verdict_seen}
    changed = []
    for label in latest_labels(history):
        blind = last_blind.get((label.key, label.labeller), label)
        differs = (label.answer, label.settles) != (blind.answer, blind.settles)
        if label.answer and label.id > blind.id and differs:
            changed.append(label)
    return changed
