"""The formats that regrade reads. The first that recognises a file reads it."""

from regrade.readers.formats import tables

FORMATS = (
    tables.PARQUET,
    tables.XLSX,
    tables.JSON,
    tables.CSV,
)
