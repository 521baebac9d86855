"""Column statistics that can be merged across blocks of rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# Squares of numbers within this factor of 1, summed over any number of rows, stay in range.
_SAFE = 2.0**300
# About its origin, a column whose mean is this many deviations away has lost six digits of variance.
_OFF_CENTRE = 1e3


class Moments(NamedTuple):
    """Weighted sums of powers of (X * unit - origin), and the extremes of X * unit.

    Rows of weight 0 take no part.
    """

    unit: float
    origin: np.ndarray
    #: An array with that of each column's present cells, if any cell is missing.
    weight: Any
    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    absolute: np.ndarray
    #: [quartile, column] of X * unit, where a scale needs them.
    quartiles: Any = None

    @property
    def has_gaps(self) -> bool:
        return isinstance(self.weight, np.ndarray)

    def merge(self, other: "Moments") -> "Moments":
        """Both must have one unit and origin."""
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        sums = (a + b for a, b in zip(self[5:8], other[5:8], strict=True))
        return Moments(self.unit, self.origin, self.weight + other.weight, low, high, *sums)

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.sums / self.weight

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.squares / self.weight - (self.sums / self.weight) ** 2, 0) * (self.high > self.low)


def stable_moments(measure: Callable[[float, np.ndarray | None], Moments], about_mean: bool = False) -> Moments:
    """Moments that neither overflow nor cancel, from `measure(unit, origin)`: one pass on most data.

    Without an origin, `measure` picks one, such as its first row.
    """
    moments = measure(1.0, None)
    spread = float((0.5 * moments.high - 0.5 * moments.low).max())
    if not 1 / _SAFE < spread < _SAFE:
        size = float(max(moments.high.max(), -moments.low.min()))
        exponent = max(math.frexp(spread or size)[1], math.frexp(size)[1] - 900, -1000)
        moments = measure(2.0**-exponent, None) if exponent else moments
    offset = (moments.sums / moments.weight) ** 2
    if about_mean or np.count_nonzero(offset * (1 + _OFF_CENTRE**-2) > moments.squares / moments.weight):
        moments = measure(moments.unit, np.clip(moments.mean, moments.low, moments.high))
    return moments
