"""A weighted sample that stands in for the data while centres are chosen."""

from typing import NamedTuple

import numpy as np

from ..data.base import LocalPoints, Points
from ..data.storage import in_suitable_storage
from .plusplus import plusplus_rows

_LEAST_ROWS = 16_384
# Wider rows than these are nearly always sparse, and cheap again.
_COSTLY_WIDTHS = range(256, 4097)
_ROWS_PER_CLUSTER = 32
# The sketch that finds the rare, far rows uses this share of a sample's size.
_PILOT_SHARE = 4


class Sample(NamedTuple):
    points: LocalPoints
    #: Where each of its rows is in the data.
    indices: np.ndarray
    #: Whether it has every row of positive weight, with its own weight.
    is_whole: bool


def sample_size(k: int, d: int = 1) -> int:
    """Rows that are enough to seed k centres."""
    return max(_LEAST_ROWS // 2 if d in _COSTLY_WIDTHS else _LEAST_ROWS, _ROWS_PER_CLUSTER * k)


def draw_sample(points: Points, size: int, rng: np.random.Generator, centers: np.ndarray | None = None) -> Sample:
    """About `size` rows, weighted so that any RSS on them estimates that of all rows."""
    if points.n_positive <= 1.5 * size:
        if isinstance(points, LocalPoints) and points.n_positive == points.n:
            return Sample(points, np.arange(points.n), True)
        indices, weights = points.positive()
        return Sample(points.subset(indices, weights), indices, True)
    # One draw from each of `size` strata covers sorted data evenly, and periodic data too.
    drawn, shares = points.draw((np.arange(size) + rng.random(size)) / (size + 1e-6), centers)
    indices, firsts, repeats = np.unique(drawn, return_index=True, return_counts=True)
    return Sample(points.subset(indices, repeats / (size * shares[firsts])), indices, False)


def search_sample(points: Points, size: int, rng: np.random.Generator, centers: np.ndarray | None = None) -> Sample:
    """`draw_sample`, in the storage that suits the values, so that no start depends on how X was stored."""
    sample = draw_sample(points, size, rng, centers)
    return sample._replace(points=in_suitable_storage(sample.points))


def importance_sample(points: Points, k: int, size: int, rng: np.random.Generator) -> Sample:
    """A sample that favours rows far from a rough solution, so that it misses no small, remote cluster."""
    if points.n_positive <= 1.5 * size:
        return search_sample(points, size, rng)
    pilot = search_sample(points, min(size, sample_size(k)) // _PILOT_SHARE, rng).points
    rough = pilot.values(plusplus_rows(pilot, k, rng, n_trials=2))
    if pilot.is_sparse:  # Many rows share no column with any single row, and each such tie is slow to break.
        rough, _ = pilot.assigner(k).step(rough).means(rough, points.space)
    return search_sample(points, size, rng, rough)


def thinned(points: LocalPoints, size: int, rng: np.random.Generator) -> LocalPoints:
    """About `size` of the rows, each as likely as any other, with their weights. Few enough stay as they are."""
    if points.n <= 1.5 * size:
        return points
    rows = ((np.arange(size) + rng.random(size)) * (points.n / (size + 1e-6))).astype(np.intp)
    return points.part(rows[np.diff(rows, prepend=-1) > 0])  # They ascend, and np.unique would hash them slowly.
