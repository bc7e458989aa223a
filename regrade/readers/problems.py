"""What can be wrong with a file or a row, and how that is worded."""

from __future__ import annotations

MAX_DEPTH = 100
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep. Flatten or remove the nested value"
_EXPORT_A_TABLE = "export a table with prompt and response columns"


class BadInput(Exception):
    """The message gives the cause and the next step. The code that catches it adds the file and the row."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line


class NotACorpus(Exception):
    """A file that raises this is skipped in a folder, and is an error if the user named it."""


class AlwaysSkipped(NotACorpus):
    """The file is skipped even if the user named it, as the input file of a batch is."""


# Reading a log raises the built-in ones where a field is missing or of another type.
INPUT_ERRORS = (BadInput, RecursionError, LookupError, TypeError, AttributeError, ValueError)


def describe(error: Exception, file: object, line: int = 0, unit: str = "line") -> str:
    if isinstance(error, BadInput):
        cause, line = str(error), error.line or line
    elif isinstance(error, RecursionError):
        cause = TOO_DEEP
    else:
        detail = f"no field {error}" if isinstance(error, KeyError) else str(error)[:100]
        cause = f"regrade does not know its layout ({detail}). Upgrade regrade, or {_EXPORT_A_TABLE}"
    return f"{file}, {unit} {line}: {cause}." if line else f"{file}: {cause}."


def check_version(kind: str, version: object, known: tuple[int, ...]) -> None:
    if version not in known:
        raise BadInput(
            f"regrade reads {kind} versions {', '.join(map(str, known))}, and this is version {version}. "
            f"Upgrade regrade, or {_EXPORT_A_TABLE}"
        )
