"""A few thousand weighted rows that stand in for the data while optima are searched for."""

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.points import DenseSource
from fastkm.fitting.efforts import Effort
from fastkm.fitting.sampling import coreset
from fastkm.objectives.space import Space

_LEAST_ROWS = 4096
_ROWS_PER_CLUSTER = 64
# Up to this many columns a row costs little, and optima lie so close together that more rows pay.
NARROW = 4
# With more columns than this, the mean of nearby rows is no longer like a row.
CHEAP = 32
_ROWS_PER_CELL = 24


def stand_in(points: Points, largest: int, effort: Effort, rng: np.random.Generator) -> LocalPoints:
    """A sample. Each of its rows becomes the mean of the rows near it, which removes most sampling noise."""
    space, size = points.space, max(_LEAST_ROWS, _ROWS_PER_CLUSTER * largest)
    size *= effort.sweep.sample_factors[(space.d > NARROW) + (space.d > CHEAP)]
    sample = coreset(points, largest, size, rng)
    if sample.is_whole or space.d > CHEAP or effort.is_hasty:
        return sample.points
    cells = sample.points.values(np.arange(sample.points.n))
    totals = coreset(points, largest, _ROWS_PER_CELL * size, rng).points.assigner(len(cells)).step(cells)
    condensed = weighted_centers(totals.means(cells, space)[0], totals.weights, space)
    # Copies of a row share one cell, which can leave fewer cells than clusters.
    return condensed if condensed.n > largest else sample.points


def weighted_centers(centers: np.ndarray, masses: np.ndarray, space: Space) -> LocalPoints:
    """Internal centres as rows, each with the weight of its cluster."""
    return DenseSource(space.external(centers[masses > 0]), masses[masses > 0]).bind(space)
