"""Answers put together from the store: a run's report, comparisons, and graders measured against people."""
