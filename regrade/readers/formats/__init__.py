"""The formats that regrade reads. The first that recognises a file reads it, so plain tables come last."""

from regrade.readers.formats import (
    garak,
    harmbench,
    inspect_logs,
    jailbreakbench,
    openai_batch,
    promptfoo,
    pyrit,
    tables,
)

FORMATS = (
    pyrit.MEMORY,
    inspect_logs.ARCHIVE,
    inspect_logs.DOCUMENT,
    garak.REPORT,
    garak.HITLOG,
    promptfoo.DOCUMENT,
    promptfoo.LINES,
    jailbreakbench.ARTIFACT,
    harmbench.LOG,
    harmbench.BEHAVIOURS,
    openai_batch.INPUT,
    openai_batch.OUTPUT,
    tables.CHAT,
    tables.JSON,
    tables.PARQUET,
    tables.XLSX,
    tables.CSV,
)
