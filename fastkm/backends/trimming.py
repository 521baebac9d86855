"""Leaving the farthest rows out of an assigner's totals, in any storage.

Distances here are in the units of `transform`, so a fit and `predict` compare the very same numbers.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from .base import LocalPoints, Points
from .totals import Assigner, FarRows, Totals

# The cut-off lies this much above the farthest row that is kept, since dense and sparse rows round differently.
_SLACK = 1e-9
# The search for the next cut-off starts among the rows beyond this share of the last one.
_LIKELY_SHARE = 0.9
# Rows are worked through in parts, which keeps NumPy's temporary arrays small.
_PART_ROWS, _MOST_PARTS = 1 << 16, 8


class Tail(NamedTuple):
    """Rows of positive weight that lie far from their centres."""

    indices: np.ndarray
    distances: np.ndarray
    weights: np.ndarray


def farthest_share(tail: Tail, budget: float) -> Tail:
    """The farthest rows in order, up to the first that no longer fits into `budget`. Its ties may be missing."""
    count = int(budget / tail.weights.min(initial=np.inf)) + 1 if budget < 1e18 * tail.weights.min(initial=1) else None
    order = np.arange(len(tail.indices))
    if count is not None and count < len(order):
        order = np.flatnonzero(tail.distances >= np.partition(tail.distances, -count)[-count])
    order = order[np.argsort(-tail.distances[order], kind="stable")]
    order = order[: np.searchsorted(np.cumsum(tail.weights[order]), budget, "right") + 1]
    return Tail(*(part[order] for part in tail))


def _merged(budget: float, *tails: Tail) -> Tail:
    return farthest_share(Tail(*map(np.concatenate, zip(*tails, strict=True))), budget)


def cutoff_of(tail: Tail) -> float:
    """The distance that keeps the last row of a `farthest_share`, and none that is farther."""
    kept = tail.distances[-1]
    trimmed = tail.distances[tail.distances > kept]
    return float(min(kept * (1 + _SLACK), np.nextafter(trimmed.min(initial=np.inf), 0)))


class TrimmingAssigner:
    """The concentration step of trimmed k-means. `labels` are the nearest centres, also of the trimmed rows.

    Each step leaves out the farthest rows, up to `share` of the weight. Without a share, the space's cut-off holds.
    """

    def __init__(self, points: Points, k: int, share: float | None = None) -> None:
        self._points, self._inner, self._share = points, points.assigner(k), share
        self.cutoff: float = 0.0 if share else points.space.cutoff or 0.0
        self._trimmed: np.ndarray | None = None

    @property
    def labels(self) -> Any:
        return self._inner.labels

    def step(self, centers: np.ndarray) -> Totals:
        untrimmed, points = self._inner.step(centers), self._points
        labels, arrivals, self._centers = self.labels, untrimmed.arrivals.copy(), centers
        if self._share:
            # Rounding must not cost a row: 0.29 of 100 rows is 29.
            budget = min(self._share * (1 + 1e-12), 1 - 1e-9) * float(untrimmed.weights.sum())
            tail = self._tail(labels, budget, _LIKELY_SHARE * self.cutoff)
            tail = tail if tail.weights.sum() > budget else self._tail(labels, budget, 0.0)
            self.cutoff = cutoff_of(tail)
            trimmed = np.sort(tail.indices[tail.distances > self.cutoff])
            if self._trimmed is None:
                arrivals[arrivals.argmax()] -= len(trimmed)
            else:  # Only the sum of the arrivals is used, and a row that is trimmed or taken back has moved too.
                arrivals[0] += len(np.setxor1d(trimmed, self._trimmed, assume_unique=True))
            self._trimmed = trimmed
        job = functools.partial(_kept_totals, centers, self.cutoff)
        totals = functools.reduce(Totals.merge, points.map_blocks(job, labels))
        totals = totals if isinstance(points, LocalPoints) else Totals(*map(np.array, totals))
        totals.arrivals[:] = arrivals
        return totals

    def _tail(self, labels: Any, budget: float, least: float) -> Tail:
        job = functools.partial(_tail_of_block, self._centers, budget, least)
        return functools.reduce(functools.partial(_merged, budget), self._points.map_blocks(job, labels))

    def farthest(self, count: int) -> FarRows:
        """Among the rows that are kept, so that an empty cluster does not start anew on an outlier."""
        job = functools.partial(_farthest_kept, self._centers, self.cutoff, count)
        rows = FarRows(*map(np.concatenate, zip(*self._points.map_blocks(job, self.labels), strict=True)))
        order = np.argsort(-rows.distances, kind="stable")[:count]
        return FarRows(*(part[order] for part in rows))

    def release_buffers(self) -> None:
        self._inner.release_buffers()


def labels_for_users(points: Points, assigner: Assigner, centers: np.ndarray) -> Any:
    """Those of an assigner's last step, which was on `centers`."""
    if not isinstance(assigner, TrimmingAssigner):
        return points.final_labels(assigner.labels)
    if not isinstance(points, LocalPoints):
        return trimmed_labels(points, centers, assigner.cutoff)
    labels = points.final_labels(assigner.labels)
    return np.where(within_cutoff(points, centers, labels, assigner.cutoff), labels, np.int32(-1))


def assigner_for(points: Points, k: int) -> Assigner:
    """One that applies the cut-off of the points' space, if it has one."""
    return points.assigner(k) if points.space.cutoff is None else TrimmingAssigner(points, k)


def trimmed_labels(points: Points, centers: np.ndarray, cutoff: float) -> Any:
    """Each row's nearest centre, or -1 if that lies beyond the cut-off. Refuses what `nearest` refuses."""
    return points.map_rows(functools.partial(_nearest_within, cutoff), centers, np.int32)


def _nearest_within(cutoff: float, points: LocalPoints, centers: np.ndarray) -> np.ndarray:
    labels = points.nearest(centers)
    return np.where(within_cutoff(points, centers, labels, cutoff), labels, np.int32(-1))


def trimmed_rss(points: Points, centers: np.ndarray, cutoff: float) -> float:
    return sum(points.map_blocks(functools.partial(_kept_rss, centers, cutoff)))


def within_cutoff(points: LocalPoints, centers: np.ndarray, labels: np.ndarray, cutoff: Any) -> np.ndarray:
    """Whether each row lies within the cut-off of the centre that its label names."""
    return _distances(points, centers, labels) <= cutoff


def _distances(points: LocalPoints, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    distances = points.own_distances(points.space.aligned_copy(centers), labels)
    for part in np.split(distances, range(_PART_ROWS, points.n, _PART_ROWS)):
        part[:] = points.space.distances(part)
    distances[points.directionless] = 1
    return distances


# The jobs below run on one block each, perhaps in another process.


def _kept_rss(centers: np.ndarray, cutoff: float, points: LocalPoints, *_: Any) -> float:
    centers = points.space.aligned_copy(centers)
    labels = points.nearest(centers)
    return float(points.costs(centers, labels).sum(where=within_cutoff(points, centers, labels, cutoff)))


def _tail_of_block(
    centers: np.ndarray, budget: float, least: float, points: LocalPoints, first_row: int, labels: np.ndarray
) -> Tail:
    distances, tail = _distances(points, centers, labels), Tail(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))
    step = max(_PART_ROWS, points.n // _MOST_PARTS)
    for first in range(0, points.n, step):
        indices = first + np.flatnonzero(distances[first : first + step] >= least)
        weights = points.sample_weight[indices] if len(points.sample_weight) else np.ones(len(indices))
        indices = indices[weights > 0]
        tail = _merged(budget, tail, Tail(indices + first_row, distances[indices], weights[weights > 0]))
        least = tail.distances[-1] if tail.weights.sum() > budget else least
    return tail


def _kept_totals(centers: np.ndarray, cutoff: float, points: Any, _: int, labels: np.ndarray) -> Totals:
    """Summed afresh: taking an outlier out of a sum again would take the others' digits with it."""
    is_kept, centers = within_cutoff(points, centers, labels, cutoff), points.space.aligned_copy(centers)
    if not points.is_sparse:
        return points.totals_of(np.flatnonzero(is_kept).astype(np.int32), labels[is_kept], centers)
    from fastkm.backends.sparse.assigner import SparseAssigner  # Most fits need not import scipy.sparse.

    assigner = SparseAssigner(points.layout, points.weights * is_kept, len(centers))
    assigner.labels[:] = labels
    return assigner.total(points.prepare(centers))


def _farthest_kept(
    centers: np.ndarray, cutoff: float, count: int, points: LocalPoints, _: int, labels: np.ndarray
) -> FarRows:
    squares = points.own_distances(points.space.aligned_copy(centers), labels)
    return points.farthest(np.where(within_cutoff(points, centers, labels, cutoff), squares, 0), labels, count)
