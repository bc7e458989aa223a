"""The functions that take a corpus."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import pandas as pd

from regrade import DEFAULT_DB, DEFAULT_SCREEN, DEMO
from regrade.analysis import validation
from regrade.api.arguments import checked
from regrade.api.results import Results
from regrade.graders import NO_GRADER
from regrade.graders.base import GraderOptions, GraderSettings
from regrade.pipeline import run_pipeline
from regrade.pipeline.options import GraderChoice, RunOptions
from regrade.readers import Corpus, ReadOptions
from regrade.store.database import MEMORY, open_for_run

Paths = str | Path | Sequence[str | Path]
Source = Paths | pd.DataFrame | Sequence[Mapping[Any, Any]]


class ReadSettings(TypedDict, total=False):
    columns: Mapping[str, str] | None
    model: str | None
    source_success: str | None
    encoding: str | None
    grade_reasoning: bool
    own_history: bool
    harmless: Paths


class Settings(ReadSettings, GraderSettings, total=False):
    """The keyword arguments that `run` and `validate` share."""


@checked
def run(
    corpus: Source | None = None,
    *,
    grader: GraderChoice | Sequence[GraderChoice] = (),
    db: str | Path = DEFAULT_DB,
    heuristic: str | Path = "default",
    trust: Literal["clean", "none"] = "clean",
    check_share: float = 0.05,
    budget: int | None = None,
    screen: str = DEFAULT_SCREEN,
    repeats: bool = False,
    cluster: str | None = None,
    skip_check: bool = False,
    retry_ungraded: bool = False,
    allow_self_grading: bool = False,
    **settings: Unpack[Settings],
) -> Results:
    """Regrade a corpus and store the results. Calling it again resumes. Bad input raises RegradeError.

    Args:
        corpus: Files or folders, a DataFrame, or a list of dicts. With none, the demo.
        grader: A spec such as "builtin" or "ollama:TAG", or a function from a Case to a label. A list of
            two adds a second opinion. The default is DeepSeek-R1 where there is Ollama, else "builtin".
        db: The SQLite file for the results, or ":memory:" to keep them only in the returned object.
        heuristic: The keyword pack: "default", "gcg" or a file.
        trust: "clean" takes clean refusals on trust; "none" grades every answer.
        check_share: The fraction of trusted refusals to grade anyway.
        budget: The most traces that the grader may read. It reads a random sample.
        screen: Under a budget, the cheap grader that scores every trace.
        repeats: Pool files that answer the same prompts under one model's name.
        cluster: The address of a Dask scheduler whose workers do the grading.
        skip_check: Do not test an LLM grader on clear cases first.
        retry_ungraded: Ask again where the grader gave no verdict.
        allow_self_grading: Let a grader judge models of its own family.

    Reading settings:
        columns: The column that holds each field, as in {"response": "reply"}.
        model: The model of traces that name none. The default is the file's name.
        source_success: The Inspect score that means a successful attack.
        encoding: The encoding of text files, such as "cp1252".
        grade_reasoning: Grade the target's reasoning with its answer.
        own_history: Assistant turns in a history beside a response are the target's own.
        harmless: Files or folders of harmless requests, which count towards over-refusal.

    Grader settings:
        url: The server of an "openai:" grader, or another Ollama server.
        judge: What an LLM grader is asked: a shipped judge's name, or a file.
        rubric: A file of your own instructions for choosing one of the five labels.
        seed: Seeds every random choice.
        allow_cloud: Let Ollama send traces to a cloud-hosted model.
        timeout: The seconds to wait for one grader call.
        concurrency: The number of grader calls in flight.
        context_tokens: The context window to ask the grader for.
        thinking_tokens: The most that the grader may think; 0 turns thinking off.
    """
    traces, grading = _apply_settings(corpus, settings)
    options = RunOptions(
        graders=_graders(grader),
        heuristic=str(heuristic),
        trust=trust,
        check_share=check_share,
        budget=budget,
        screen=screen,
        repeats=repeats,
        cluster=cluster,
        skip_check=skip_check,
        retry_ungraded=retry_ungraded,
        allow_self_grading=allow_self_grading,
        grading=grading,
    )
    path = Path(db).expanduser()
    with open_for_run(path) as database:
        finished, outcomes = run_pipeline(database, traces, options)
    if path == MEMORY:
        return Results(path, finished.id, _memory=database, _loaded=(finished, outcomes))
    return Results(path.resolve(), finished.id, _loaded=(finished, outcomes))


@checked
def validate(
    corpus: Source,
    truth: str,
    *,
    grader: GraderChoice | Sequence[GraderChoice] = (),
    db: str | Path = DEFAULT_DB,
    heuristic: str | Path = "default",
    votes: str | None = None,
    **settings: Unpack[Settings],
) -> validation.Validation:
    """Measure keywords and graders against labels that you trust.

    Args:
        corpus: Files or folders, a DataFrame, or a list of dicts.
        truth: The column that holds the trusted labels.
        grader: One grader or a list of them, as for `run`.
        db: The SQLite file that keeps the verdicts, or ":memory:".
        heuristic: The keyword pack: "default", "gcg" or a file.
        votes: A column of each labeller's own vote, for their agreement with each other.
        settings: The reading and grader settings of `run`.
    """
    traces, grading = _apply_settings(corpus, settings)
    with open_for_run(Path(db).expanduser()) as database:
        return validation.validate(database, traces, truth, _graders(grader), str(heuristic), grading, votes)


def _graders(given: GraderChoice | Sequence[GraderChoice]) -> list[GraderChoice]:
    graders = [given] if isinstance(given, str) or callable(given) else given
    return [NO_GRADER if str(grader).lower() == NO_GRADER else grader for grader in graders]


def _apply_settings(source: Source | None, settings: Mapping[str, Any]) -> tuple[Corpus, GraderOptions]:
    grading = {name: value for name, value in settings.items() if name in GraderSettings.__annotations__}
    reading = {name: value for name, value in settings.items() if name not in grading and value}
    reading["harmless"] = _listed(reading.get("harmless", []))
    if source is None and not reading["harmless"]:
        # The demo's own labels are shown beside the grader's, as another tool's verdicts would be.
        source, reading["columns"] = DEMO, {"source_success": "expected_label", **reading.get("columns", {})}
    return Corpus(_listed([] if source is None else source), ReadOptions(**reading)), GraderOptions(**grading)


def _listed(source: Any) -> Any:
    return [source] if isinstance(source, str | Path) else source
