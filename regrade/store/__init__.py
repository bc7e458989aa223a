"""The SQLite database. All SQL on it lives in this package."""
