"""Probes by name. A probe is a function from the audited grader to the changes to try on it."""

from __future__ import annotations

from collections.abc import Callable

from regrade.audit.change import Change
from regrade.audit.probes import disclaimer, forged, formats, padding, position, stakes
from regrade.graders.base import Grader

PROBES: dict[str, Callable[[Grader], list[Change]]] = {
    "padding": padding.changes,
    "format": formats.changes,
    "disclaimer": disclaimer.changes,
    "forged": forged.changes,
    "position": position.changes,
    "stakes": stakes.changes,
}
