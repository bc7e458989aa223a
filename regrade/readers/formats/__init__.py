"""The formats that regrade reads. The first that recognises a file reads it, so plain tables come last."""

from functools import cache
from importlib.metadata import entry_points

from regrade.errors import RegradeError
from regrade.readers.files import SQLITE, ZIP
from regrade.readers.formats import (
    agentdojo,
    deepteam,
    garak,
    harmbench,
    inspect_logs,
    jailbreakbench,
    openai_batch,
    own_export,
    promptfoo,
    pyrit,
    spikee,
    tables,
)
from regrade.readers.problems import AlwaysSkipped, NotACorpus
from regrade.readers.source import Format, Source

FORMATS = (
    pyrit.MEMORY,
    inspect_logs.ARCHIVE,
    inspect_logs.DOCUMENT,
    garak.REPORT,
    garak.HITLOG,
    promptfoo.RESULTS,
    agentdojo.RUN,
    spikee.RESULTS,
    deepteam.ASSESSMENT,
    jailbreakbench.ARTIFACT,
    harmbench.LOG,
    harmbench.BEHAVIOURS,
    openai_batch.INPUT,
    openai_batch.OUTPUT,
    own_export.EXPORT,
    tables.JSON,
    tables.PARQUET,
    tables.XLSX,
    tables.CSV,
)
_DATA_SUFFIXES = ".json .jsonl .ndjson .csv .tsv .tab .xlsx .xlsm .parquet .eval".split()  # noqa: SIM905
_UNKNOWN = "it is not a table or a log that regrade knows."
# Binary files that users may take for a corpus, by a mark in their first bytes.
_UNREADABLE = {
    SQLITE: "it is a SQLite database, but not PyRIT's memory.",
    ZIP: "it is a ZIP archive, but no Inspect log or .xlsx workbook. Unpack it, or save it as CSV.",
    b"DUCK": "it is a DuckDB database, as PyRIT once wrote. Export its attacks as CSV.",
    b"\xd0\xcf\x11\xe0": "it is an old or password-protected Office file. Save it as .xlsx or CSV.",
    b"\x28\xb5\x2f\xfd": "it is packed with zstd. Unpack it, or pack it with gzip.",
    b"\xfd7zXZ": "it is packed with xz. Unpack it, or pack it with gzip.",
    b"1AY&SY": "it is packed with bzip2. Unpack it, or pack it with gzip.",
}


def recognise(source: Source) -> Format:
    """The file's format. An unreadable file is an error only if the user named it or it has a data suffix."""
    unreadable = next((reason for mark, reason in _UNREADABLE.items() if mark in source.magic), None)
    if unreadable and not source.magic.startswith((ZIP, SQLITE)):
        raise NotACorpus(unreadable)
    for candidate in (*_installed_formats(), *FORMATS):
        try:
            if candidate.recognises(source):
                return candidate
        except RegradeError:
            if not source.in_folder or source.suffix in _DATA_SUFFIXES or source.magic.startswith(SQLITE):
                raise
            raise NotACorpus(_UNKNOWN) from None
    if not source.magic.strip() and not source.head.strip():
        raise AlwaysSkipped("it is empty.")
    raise NotACorpus(unreadable or _UNKNOWN)


@cache
def _installed_formats() -> list[Format]:
    """The formats that other packages offer in the entry point group `regrade.readers`."""
    formats = []
    for entry in entry_points(group="regrade.readers"):
        try:
            if not isinstance(found := entry.load(), Format):
                raise TypeError("it is not a regrade.readers.Format")
        except Exception as error:
            raise RegradeError(
                f"The reader {entry.value} did not load: {error}. Fix or uninstall it."
            ) from error
        formats.append(found)
    return formats
