"""How figures are written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from regrade.stats.rates import Estimate

MISSING = "n/a"


class Number(str):
    """Text such as `41.2% (35.9-46.8)` that keeps its parts, so that no layout has to parse it."""

    figure: str
    interval: str

    def __new__(cls, figure: str, interval: str = "") -> Self:
        number = super().__new__(cls, f"{figure} ({interval})" if interval else figure)
        number.figure, number.interval = figure, interval
        return number


def _format(value: float | None, template: str, scale: int = 1) -> Number:
    return Number(MISSING if value is None else template.format(scale * value))


def percent(fraction: float | None) -> Number:
    return _format(fraction, "{:.1%}")


def points(difference: float | None, *, signed: bool = True) -> Number:
    """A difference of two rates, in percentage points."""
    return _format(difference, "{:+z.1f}" if signed else "{:z.1f}", scale=100)


def times(ratio: float | None) -> Number:
    return _format(ratio, "{:.2f}x")


def decimal(value: float | None) -> Number:
    return _format(value, "{:z.2f}")


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return MISSING
    return f"{100 * estimate.low:.1f}-{100 * estimate.high:.1f}"


def rate(estimate: Estimate) -> Number:
    """Such as `41.2% (35.9-46.8)`."""
    return _with_interval(estimate, percent, interval(estimate))


def shift(estimate: Estimate) -> Number:
    """Such as `-3.1 (-7.0 to +0.8)`."""
    return _with_interval(estimate, points, f"{points(estimate.low)} to {points(estimate.high)}")


def coefficient(estimate: Estimate) -> Number:
    """Such as `0.41 (0.30 to 0.52)`."""
    return _with_interval(estimate, decimal, f"{decimal(estimate.low)} to {decimal(estimate.high)}")


def _with_interval(estimate: Estimate, write: Callable[[float], str], span: str) -> Number:
    if estimate.value is not None:
        return Number(write(estimate.value), span)
    # Where too many outcomes are unknown for a value, the interval still holds.
    return Number(MISSING) if estimate.low is None else Number("unknown", span)
