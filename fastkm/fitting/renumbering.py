"""Giving the clusters of a search the numbers of an earlier model."""

import numpy as np

from fastkm.backends.totals import Totals
from fastkm.kernels.dense.rows import NO_VALUES
from fastkm.objectives.space import Space

from .driver import Run


def renumbered(run: Run, earlier: np.ndarray, space: Space) -> Run:
    """The run with its centres in the order that brings them closest to `earlier`, in the sum of squares."""
    from scipy.optimize import linear_sum_assignment  # Most fits need not import it.

    costs = np.array([space.squared_norms(run.centers - center) for center in earlier])
    centers = space.aligned_copy(run.centers[linear_sum_assignment(costs)[1]])
    totals = run.assigner.step(centers)
    return run._replace(centers=centers, totals=Totals(NO_VALUES, totals.statistics, totals.cell_weights))
