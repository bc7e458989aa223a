"""Reading a corpus into the store and labelling it by keyword."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from sqlite_utils import Database

from regrade import DEMO
from regrade.console import count, notice, progress
from regrade.domain import Case, Status, Trace, batched_cases
from regrade.errors import RegradeError
from regrade.keywords import Pack, label_cases
from regrade.pipeline.naming import merge_spellings, separate_experiments
from regrade.readers import Corpus
from regrade.store import corpora
from regrade.store.corpora import CorpusWriter
from regrade.store.results import stream_cases
from regrade.workers import in_helper_process

_MAX_SKIPPED_NAMED = 3


def read_and_label(db: Database, corpus: Corpus, pack: Pack, *, repeats: bool = False) -> tuple[int, int]:
    """The ids of the stored corpus and pack. A corpus with a bad row leaves nothing behind."""
    corpora.discard_unfinished(db)
    pack_id = corpora.register_pack(db, pack.name, pack.digest)
    if corpus_id := _find_stored(db, corpus, repeats):
        unlabelled = corpora.without_keyword_label(db, corpus_id, pack_id)
        _label(db, pack, pack_id, map(dict, batched_cases(stream_cases(db, unlabelled))))
    else:
        writer = CorpusWriter(db, repeats)
        try:
            _label(db, pack, pack_id, _save(corpus, writer))
        except RegradeError:
            corpora.discard_unfinished(db)
            raise
        corpus_id = _finish_corpus(db, corpus, writer, repeats)
    _describe(corpus, corpora.load_sources(db, corpus_id)["notices"])
    return corpus_id, pack_id


def _batches(corpus: Corpus) -> Iterator[list[Trace]]:
    with progress("Reading") as bar:
        for batch in batched_cases((trace, trace.case) for trace in corpus):
            yield [trace for trace, _ in batch]
            bar.update(len(batch))


def _find_stored(db: Database, corpus: Corpus, repeats: bool) -> int | None:
    """The id of this corpus if it is stored. Only its content can tell, so a likely match is read whole."""
    first_files = corpora.first_files(db)
    if not first_files or next(iter(corpus)).file not in first_files:
        return None
    writer = CorpusWriter(db, repeats)
    for batch in _batches(corpus):
        writer.add(batch, save=False)
    return writer.find_stored()


def _save(corpus: Corpus, writer: CorpusWriter) -> Iterator[dict[int, Case]]:
    """Save every trace. Yields the cases of each batch that hold an answer, by trace id."""
    for batch in _batches(corpus):
        saved = zip(writer.add(batch), batch, strict=True)
        yield {trace_id: trace.case for trace_id, trace in saved if trace.status is Status.OK}


def _label(db: Database, pack: Pack, pack_id: int, batches: Iterable[dict[int, Case]]) -> None:
    jobs = ((list(batch), list(batch.values())) for batch in batches)
    for ids, labels in in_helper_process(partial(label_cases, pack), jobs):
        rows = ((pack_id, trace_id, *label) for trace_id, label in zip(ids, labels, strict=True))
        corpora.save_keyword_labels(db, rows)


def _finish_corpus(db: Database, corpus: Corpus, writer: CorpusWriter, repeats: bool) -> int:
    notices = [
        *corpus.notices,
        *merge_spellings(db, "model", writer.models),
        *merge_spellings(db, "attack", writer.attacks),
        *(separate_experiments(db) if len(corpus.files) > 1 and not repeats else ()),
    ]
    sources = {
        "files": [asdict(file) for file in corpus.files],
        "skipped": [path for path, _ in corpus.skipped],  # The reason may quote the file.
        "notices": notices,
        "demo": _is_demo(corpus),
    }
    return writer.finish(sources)


def _is_demo(corpus: Corpus) -> bool:
    return [Path(file.path).resolve() for file in corpus.files] == [DEMO]


def _describe(corpus: Corpus, notices: Iterable[str]) -> None:
    formats = ", ".join(sorted({file.format for file in corpus.files}))
    source = corpus.files[0].path if len(corpus.files) == 1 else f"{len(corpus.files)} files"
    source = f"a {source}" if source == formats else f"{source} ({formats})"  # A list, or a DataFrame.
    if not _is_demo(corpus):
        notice(f"Read {count(sum(file.traces for file in corpus.files), 'trace')} from {source}.")
    if len(corpus.skipped) == 1:
        notice("Skipped {}: {}".format(*corpus.skipped[0]))
    elif corpus.skipped:
        names = ", ".join(Path(path).name for path, _ in corpus.skipped[:_MAX_SKIPPED_NAMED])
        more = ", ..." if len(corpus.skipped) > _MAX_SKIPPED_NAMED else ""
        notice(f"Skipped {len(corpus.skipped):,} files ({names}{more}). To see why, name one as the corpus.")
    for text in notices:
        notice(text)
