"""Noticing that the centres of fuzzy c-means have run together, and finding an m at which they stay apart."""

from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.objectives.fuzzy import Fuzzy
from fastkm.objectives.space import Space

from .driver import Rules, converge
from .sampling import pilot

# Two centres have collapsed if their distance is below this share of what it was, and of the clusters' radius.
_COLLAPSED = 0.1
# On fewer rows than this for each feature, chance directions would hold centres apart that all rows would not.
_LEAST_TRIAL_ROWS, _TRIAL_ROWS_PER_FEATURE, _TRIAL_ROWS_PER_CLUSTER = 1024, 2, 32
_TRIAL_ITERATIONS, _LEAST_EXCESS = 16, 1e-4


class Collapse(NamedTuple):
    n_centers: int
    working_m: float


def find_collapse(points: Points, start: np.ndarray, centers: np.ndarray, m: float, variance: float) -> Collapse | None:
    """`points` are the rows under k-means, and `variance` is the sum of their columns' in that space."""
    space, k = points.space, len(centers)
    radii = np.full(k, variance)
    if not _count_collapsed(centers, start, space, radii):  # This spares most fits the sample.
        return None
    size = max(_LEAST_TRIAL_ROWS, _TRIAL_ROWS_PER_FEATURE * space.d, _TRIAL_ROWS_PER_CLUSTER * k)
    sample = pilot(points, size, np.random.default_rng(0))
    if sample.is_sparse:  # Rows of mostly zeros, which the fuzzy kernel needs dense again.
        sample = points.from_rows([sample.rows(np.arange(sample.n)).toarray()], sample.weights)
    labels = sample.nearest(centers)
    weights = np.bincount(labels, sample.weights, k)
    np.divide(np.bincount(labels, sample.costs(centers, labels), k), weights, out=radii, where=weights > 0)
    count = _count_collapsed(centers, start, space, radii)
    return Collapse(count, _working_m(sample, start, m, radii)) if count else None


def _count_collapsed(centers: np.ndarray, start: np.ndarray, space: Space, squared_radii: np.ndarray) -> int:
    """How many centres have run into another since `start`."""
    rows, own = (centers - centers[0]) * np.sqrt(space.weights), np.arange(len(centers))
    norms, others = np.einsum("ij,ij->i", rows, rows), own.copy()
    for c in own:  # One at a time, to spare a table of all pairs.
        others[c] = np.where(own == c, np.inf, norms - 2 * np.einsum("ij,j->i", rows, rows[c])).argmin()
    gaps, before = (space.squared_norms(each - each[others]) for each in (centers, start))
    return int(np.count_nonzero(gaps < _COLLAPSED**2 * np.minimum(before, squared_radii)))


def _working_m(sample: LocalPoints, start: np.ndarray, m: float, squared_radii: np.ndarray) -> float:
    """Halve m - 1 until the centres stay apart on the sample, and once more for the sake of the other rows."""

    def has_collapsed(_: list, centers: np.ndarray) -> bool:
        return _count_collapsed(centers, start, sample.space, squared_radii) > 0

    excess = min(m - 1, 2.0) / 2
    while excess > _LEAST_EXCESS:
        space = sample.space.replace(objective=Fuzzy(1 + excess))
        assigner = sample.source.bind(space).assigner(len(start))
        if converge(assigner, start, space, Rules(_TRIAL_ITERATIONS, 0.0), has_collapsed).stop_reason != "callback":
            break
        excess /= 2
    return 1 + float(f"{excess / 2:.1g}")
