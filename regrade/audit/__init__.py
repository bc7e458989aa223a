"""Audits: how far a grader's verdicts move when something that must not matter is changed."""

DEFAULT_SIZE = 100
