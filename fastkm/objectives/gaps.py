"""k-means on the cells that are present, for `missing="ignore"`."""

from typing import TYPE_CHECKING

import numpy as np

from fastkm.backends.dense.gaps import GappedPoints, row_flags
from fastkm.backends.dense.points import DenseSource
from fastkm.backends.totals import Totals, Update
from fastkm.core.memory import MemoryPlan

from .means import Objective
from .space import Space

if TYPE_CHECKING:
    from fastkm.backends.base import LocalPoints, LocalSource


class Gapped(Objective):
    """A distance sums over the cells that the row has, and a centre is the mean of the cells that are present.

    Rows without any NaN take the very steps of ordinary k-means.
    """

    missing = "ignore"

    def bind(self, source: "LocalSource", space: Space, algorithm: str, memory: MemoryPlan) -> "LocalPoints":
        if isinstance(source, DenseSource) and source.X.dtype.kind == "f" and (flags := row_flags(source, space)).any():
            return GappedPoints(source, space, algorithm, memory, flags)
        return super().bind(source, space, algorithm, memory)

    def update(self, totals: Totals, centers: np.ndarray, space: Space) -> Update:
        """A cluster that has no cell in a column takes the column's overall mean, which costs its rows nothing."""
        if not len(totals.cell_weights):
            return super().update(totals, centers, space)
        d, is_empty = space.d, totals.counts == 0
        sums, weights, means = totals.sums[:, :, :d], totals.cell_weights[:, :d], centers[:, :d].copy()
        is_present = weights > 0
        means += ((sums[:, 0] - weights * means) + sums[:, 1]) / np.where(is_present, weights, np.inf)
        if not is_present.all():
            overall = (weights * means).sum(axis=0) / np.where(is_present.any(axis=0), weights.sum(axis=0), np.inf)
            np.copyto(means, overall, where=~is_present & ~is_empty[:, None] & is_present.any(axis=0))
        means = space.project_centers(means)
        shift = float(space.squared_norms(means - centers).sum())
        return Update(means, float(totals.rss.sum()), int(totals.arrivals.sum()), int(is_empty.sum()), shift)

    def rounding_rss(self, totals: Totals, space: Space) -> float:
        if not (len(totals.cell_weights) and len(totals.sums)):
            return 0.0
        weights = totals.cell_weights
        errors = totals.sums[:, 0] * np.finfo(np.float64).eps
        squares = errors * (errors / np.where(weights > 0, weights, np.inf))
        return float(squares.sum(axis=0) @ space.weights[: weights.shape[1]])
