"""Turning users' tables and other tools' logs into traces."""

from regrade.readers.corpus import Corpus, SourceFile
from regrade.readers.sheets import column_key, sheet_rows
from regrade.readers.source import ReadOptions

__all__ = ["Corpus", "ReadOptions", "SourceFile", "column_key", "sheet_rows"]
