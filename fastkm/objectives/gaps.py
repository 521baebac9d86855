"""k-means on the cells that are present, for `missing="ignore"`."""

from typing import TYPE_CHECKING

import numpy as np

from fastkm.backends.dense.gaps import GappedPoints, row_flags
from fastkm.backends.dense.points import DenseSource
from fastkm.backends.totals import Totals, Update
from fastkm.core.memory import MemoryPlan
from fastkm.kernels.gaps.totals import present_means

from .means import Objective
from .space import Space

if TYPE_CHECKING:
    from fastkm.backends.base import LocalPoints, LocalSource

_EPSILON, _TINY = 2.0**-52, 2.0**-1022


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
        means = space.aligned_copy(centers)
        present_means(totals.sums, totals.cell_weights, totals.statistics, means)
        means = means if space.dtype == means.dtype else space.project_centers(means)
        shift, n_empty = space.squared_norms(means - centers).sum(), len(centers) - np.count_nonzero(totals.counts)
        return Update(means, float(totals.rss.sum()), int(totals.arrivals.sum()), int(n_empty), float(shift))

    def rounding_rss(self, totals: Totals, space: Space) -> float:
        """A mean may be off by its last digit. The totals of a finished run have no sums to tell its size from."""
        if not (len(totals.cell_weights) and len(totals.sums)):
            return 0.0
        errors = totals.sums[:, 0] * _EPSILON
        errors *= errors / (totals.cell_weights + _TINY)
        return float(errors.sum(axis=0) @ space.weights[: errors.shape[1]])
