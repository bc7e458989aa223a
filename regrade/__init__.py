"""Regrade keyword-based attack success rates by what the responses contain."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from regrade.errors import RegradeError

if TYPE_CHECKING:
    from regrade.api import Results, load, run, validate

__all__ = ["RegradeError", "Results", "load", "run", "validate"]

DEFAULT_DB = "regrade.db"


def __getattr__(name: str) -> Any:
    # On demand, so that `regrade --help` and worker processes do not wait for pandas.
    if name in __all__:
        return getattr(import_module("regrade.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
