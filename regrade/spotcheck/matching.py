"""Finding the traces of one corpus again in another, which may have grown, shrunk or been renamed."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import pandas as pd
from pandas.util import hash_pandas_object
from sqlite_utils import Database

from regrade.store.spotchecks import corpus_fingerprint, load_identities


@dataclass(frozen=True)
class _Corpus:
    """A cache key that ignores the connection, since the review page opens a new one for each request."""

    fingerprint: str
    db: Database = field(compare=False)
    id: int = field(compare=False)


def match_corpora(db: Database, old_id: int, new_id: int) -> pd.DataFrame:
    """The old corpus's traces that the new one holds, indexed by their old key.

    `key` is the new key, `rank` the place in the old corpus's key order, and `same_criteria` a flag.
    """
    return _match(*(_Corpus(corpus_fingerprint(db, each), db, each) for each in (old_id, new_id)))


@lru_cache(maxsize=64)
def _match(old_corpus: _Corpus, new_corpus: _Corpus) -> pd.DataFrame:
    old, new = (load_identities(corpus.db, corpus.id) for corpus in (old_corpus, new_corpus))
    for traces in (old, new):
        # `content` identifies a trace apart from its model's name. Identical traces are numbered.
        copy = traces.groupby(["model", "request", "response_hash"]).cumcount()
        traces["content"] = hash_pandas_object(traces[["request", "response_hash"]].assign(copy=copy), False)
    new_keys: dict[int, int] = {}
    taken = set()
    for old_key, new_key in _candidates(old, new):
        if old_key not in new_keys and new_key not in taken:
            new_keys[old_key] = new_key
            taken.add(new_key)

    old = old.set_index("key").sort_index().assign(rank=range(len(old))).loc[list(new_keys)]
    new = new.set_index("key").loc[list(new_keys.values())]
    same_criteria = old["criteria_hash"].to_numpy() == new["criteria_hash"].to_numpy()
    return old[["rank"]].assign(key=new.index, same_criteria=same_criteria)


def _candidates(old: pd.DataFrame, new: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """Pairs of an old key and a new key that may be one trace, the surest first."""
    kept = old[old["key"].isin(new["key"])]
    # Only a model that has lost or gained keys can have been renamed.
    before = _by_model(old, changed=~old["key"].isin(kept["key"]))
    after = _by_model(new, changed=~new["key"].isin(kept["key"]))
    # Another model may have taken over a name. Its stock refusals then have the old model's keys, so
    # those keys are matched last.
    reused = [name for name in before.keys() & after.keys() if not _shared_keys(before[name], after[name])]
    yield from ((key, key) for key in kept["key"][~kept["model"].isin(reused)].tolist())

    renamed = new[new["model"].isin(after)]
    for traces in before.values():
        overlap = renamed["model"][renamed["content"].isin(traces["content"])].value_counts()
        for name, count in overlap.items():
            if 2 * count > min(len(traces), len(after[name])):
                yield from _shared_keys(traces, after[name])
    yield from ((key, key) for key in kept["key"][kept["model"].isin(reused)].tolist())


def _by_model(traces: pd.DataFrame, changed: pd.Series) -> dict[Hashable, pd.DataFrame]:
    """The traces of each model that has at least one `changed` trace."""
    return dict(iter(traces[traces["model"].isin(traces["model"][changed])].groupby("model")))


def _shared_keys(before: pd.DataFrame, after: pd.DataFrame) -> list[tuple[int, int]]:
    """The old and new keys of the traces that both hold, or none if they come from different models.

    Different models share stock refusals too. So the distinct shared responses must outnumber the
    requests that were answered differently.
    """
    pairs = before.merge(after, on="content")
    only_before = before["request"][~before["key"].isin(pairs["key_x"])]
    only_after = after["request"][~after["key"].isin(pairs["key_y"])]
    if pairs["response_hash_x"].nunique() <= only_before[only_before.isin(only_after)].nunique():
        return []
    return list(zip(pairs["key_x"].tolist(), pairs["key_y"].tolist(), strict=True))
