"""Audits: how far a grader's verdicts move when something that must not matter is changed."""

from regrade.audit.findings import Audit
from regrade.audit.history import stored_audits
from regrade.audit.running import DEFAULT_SIZE, PROBE_NAMES, run_audit
from regrade.audit.subject import open_audited

__all__ = ["DEFAULT_SIZE", "PROBE_NAMES", "Audit", "open_audited", "run_audit", "stored_audits"]
