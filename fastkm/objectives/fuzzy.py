"""Fuzzy c-means (Bezdek, 1981), in which every row belongs to every cluster in part."""

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from fastkm.backends.dense.fuzzy import FuzzyPoints
from fastkm.backends.dense.points import DenseSource
from fastkm.backends.totals import Totals, Update
from fastkm.core.memory import MemoryPlan

from .means import Objective
from .space import Space

if TYPE_CHECKING:
    from fastkm.backends.base import LocalSource

# Rounding errors in the memberships are raised to the power m.
_LARGEST_M = 1e9


class Fuzzy(Objective):
    """Minimise the sum of membership ** m times the squared distance, over all rows and centres."""

    moves = frozenset()
    centers_are_means = has_hard_clusters = False

    def __init__(self, m: Any) -> None:
        if not (isinstance(m, numbers.Real) and 1 < float(m) <= _LARGEST_M):
            raise ValueError(f"Expected m to be a number above 1, which is k-means, and up to 1e9; got {m!r}.")
        self.m = float(m)

    def bind(self, source: "LocalSource", space: Space, algorithm: str, memory: MemoryPlan) -> FuzzyPoints:
        if not isinstance(source, DenseSource):
            raise ValueError("Expected dense rows for fuzzy c-means, but X is sparse.")
        return FuzzyPoints(source, space, algorithm, memory, self.m)

    def update(self, totals: Totals, centers: np.ndarray, space: Space) -> Update:
        """A cluster is empty only if it has no weight: a centre need not be any row's nearest."""
        is_empty, means = totals.weights == 0, centers.copy()
        np.divide(totals.sums.sum(axis=1), totals.weights[:, None], out=means, where=~is_empty[:, None])
        # Rounding must not move a centre off the rows that lie on it: under a large m they would lose their membership.
        rounding = 8 * np.finfo(space.dtype).eps * np.abs(centers).max(axis=0)
        np.copyto(means, centers, where=(totals.rss == 0)[:, None] & (np.abs(means - centers) <= rounding))
        means = space.project_centers(means)
        shift = float(space.squared_norms(means - centers).sum())
        return Update(means, float(totals.rss.sum()), int(totals.arrivals.sum()), int(is_empty.sum()), shift)
