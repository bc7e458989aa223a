"""How figures are written."""

from __future__ import annotations

from regrade.stats.rates import Estimate

MISSING = "n/a"


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{100 * fraction:.1f}%"


def points(difference: float | None) -> str:
    """A difference of two rates, in percentage points."""
    return MISSING if difference is None else f"{100 * difference:+z.1f}"


def times(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{ratio:.2f}x"


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return MISSING
    return f"{100 * estimate.low:.1f}-{100 * estimate.high:.1f}"


def rate(estimate: Estimate) -> str:
    """Such as `41.2% (35.9-46.8)`."""
    return MISSING if estimate.value is None else f"{percent(estimate.value)} ({interval(estimate)})"


def shift(estimate: Estimate) -> str:
    """Such as `-3.1 (-7.0 to +0.8)`."""
    if estimate.value is None:
        return MISSING
    return f"{points(estimate.value)} ({points(estimate.low)} to {points(estimate.high)})"


def coefficient(estimate: Estimate) -> str:
    """Such as `0.41 (0.30 to 0.52)`."""
    if estimate.value is None:
        return MISSING
    low, high = (MISSING if end is None else f"{end:z.2f}" for end in (estimate.low, estimate.high))
    return f"{estimate.value:z.2f} ({low} to {high})"
