"""Noticing that the centres of fuzzy c-means have run together, and finding an m at which they stay apart."""

import numpy as np

from fastkm.backends.base import Points
from fastkm.objectives.fuzzy import Fuzzy
from fastkm.objectives.space import Space

from .driver import Rules, converge
from .sampling import pilot

# Two centres have collapsed if their distance is below this share of what it was, and of the clusters' radius.
_COLLAPSED = 0.1
# On fewer rows than this for each feature, chance directions would hold centres apart that all rows would not.
_LEAST_TRIAL_ROWS, _TRIAL_ROWS_PER_FEATURE, _TRIAL_ROWS_PER_CLUSTER = 1024, 2, 32
_TRIAL_ITERATIONS, _LEAST_EXCESS = 16, 1e-4


def count_collapsed(centers: np.ndarray, start: np.ndarray, space: Space, squared_radius: float) -> int:
    """How many centres have run into another since `start`."""
    rows, own = (centers - centers[0]) * np.sqrt(space.weights), np.arange(len(centers))
    norms, others = np.einsum("ij,ij->i", rows, rows), own.copy()
    for c in own:  # One at a time, to spare a table of all pairs.
        others[c] = np.where(own == c, np.inf, norms - 2 * np.einsum("ij,j->i", rows, rows[c])).argmin()
    gaps, before = (space.squared_norms(each - each[others]) for each in (centers, start))
    return int(np.count_nonzero(gaps < _COLLAPSED**2 * np.minimum(before, squared_radius)))


def working_m(points: Points, start: np.ndarray, m: float, squared_radius: float, rng: np.random.Generator) -> float:
    """A lower m, found by halving m - 1 on a sample. It halves once more than that needs, for the other rows."""
    size = max(_LEAST_TRIAL_ROWS, _TRIAL_ROWS_PER_FEATURE * points.space.d, _TRIAL_ROWS_PER_CLUSTER * len(start))
    source, excess = pilot(points, size, rng).source, min(m - 1, 2.0) / 2

    def has_collapsed(_: list, centers: np.ndarray) -> bool:
        return count_collapsed(centers, start, points.space, squared_radius) > 0

    while excess > _LEAST_EXCESS:
        space = points.space.replace(objective=Fuzzy(1 + excess))
        assigner = source.bind(space).assigner(len(start))
        if converge(assigner, start, space, Rules(_TRIAL_ITERATIONS, 0.0), has_collapsed).stop_reason != "callback":
            break
        excess /= 2
    return 1 + float(f"{excess / 2:.1g}")
