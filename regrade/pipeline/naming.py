"""Tidying model and attack names. Keys are made before this, so they do not change."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from sqlite_utils import Database

from regrade.store import corpora

_PROMPT = ["model", "attack", "prompt_hash", "goal_hash"]


def merge_spellings(db: Database, field: str, counts: Counter[str]) -> list[str]:
    """Give names that differ only in case or Unicode form their most common spelling. Returns notices."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), []).append(name)
    merged = {other: first for first, *others in spellings.values() for other in others}
    if not merged:
        return []
    corpora.rename(db, field, merged)
    examples = ", ".join(f"{other} as {first}" for other, first in list(merged.items())[:3])
    return [f"Spellings of one {field} are counted together: {examples}."]


def separate_experiments(db: Database) -> list[str]:
    """Add the file to the model's name where files answer the same prompts differently. Returns notices."""
    traces = corpora.load_unfinished(db)
    prompts = traces.groupby(_PROMPT, dropna=False).ngroup().rename("prompt")
    # A sum of hashes identifies a file's responses to one prompt, whatever their order.
    answers = traces.groupby([prompts, "model", "file"])["response_hash"].sum().reset_index()
    by_prompt = answers.groupby("prompt")["response_hash"]
    answers = answers.assign(
        shared=by_prompt.transform("size") > 1, differs=by_prompt.transform("nunique") > 1
    )
    files = answers.groupby(["model", "file"]).agg(shared=("shared", "mean"), differs=("differs", "any"))
    # Neither shards, which share few prompts, nor exact copies of a file are separate experiments.
    repeats = files.index[(files["shared"] >= 0.5) & files["differs"]]
    if repeats.empty:
        return []
    names = _experiment_names(answers[answers["shared"]])
    renamed = {(model, file): f"{model} ({names[model, file]})" for model, file in repeats}
    corpora.rename(db, "model", renamed)
    examples = ", ".join(sorted(set(renamed.values()))[:4])
    return [
        f"Some files answer the same prompts differently under one model's name, so they are kept apart: "
        f"{examples}. If they are repeats of one experiment, add --repeats."
    ]


def _experiment_names(shared: pd.DataFrame) -> dict[tuple[str, str], str]:
    """For each model and file, the part of its path that tells it from the files that share its prompts."""
    from scipy.cluster.hierarchy import DisjointSet

    related = DisjointSet(zip(shared["model"], shared["file"], strict=True))
    links = shared.assign(first=shared.groupby("prompt")["file"].transform("first"))
    for model, file, first in links[["model", "file", "first"]].drop_duplicates().itertuples(index=False):
        related.merge((model, file), (model, first))
    names: dict[tuple[str, str], str] = {}
    for group in map(list, related.subsets()):
        names.update(zip(group, _distinct_parts([file for _, file in group]), strict=True))
    return names


def _distinct_parts(paths: Sequence[str]) -> list[str]:
    """Each path without what all have in common. So `old/gcg.csv` and `old/pair.csv` may both be `old`."""
    stems = [path.with_suffix("") for path in map(Path, paths)]
    split = [path.parts for path in (stems if len(set(stems)) == len(paths) else map(Path, paths))]
    common = set(split[0]).intersection(*split)
    short = ["/".join(part for part in parts if part not in common) or parts[-1] for parts in split]
    return short if len(set(short)) == len(paths) else list(paths)
