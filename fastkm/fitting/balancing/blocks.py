"""What a balanced assignment asks of each block of rows. These jobs may run in another process."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.backends.totals import FarRows
from fastkm.kernels.balancing.boundary import N_GAP_SUMS, list_boundary_rows

from .transport import NO_ROUTES, Routes

# A block is scanned in parts of so many routes, or of so many values of X, which bounds the memory.
_PART_ROUTES, _PART_CELLS = 1 << 19, 1 << 24
_LEAST_EXITS = 4
#: In place of a label: the row need not be scanned.
SKIPPED = -2


class Exits(NamedTuple):
    """Asks for routes out of a set of clusters, for this share of each one's rows: those that lose least by them."""

    is_stuck: np.ndarray
    share: float


class Query(NamedTuple):
    centers: np.ndarray
    #: None is negative.
    prices: np.ndarray
    #: A row near a boundary gets up to so many routes, beside its label. `list_boundary_rows` explains the width.
    n_routes: int
    width: float
    lists_few: bool
    #: Routes to include in any case. Their costs need not be set.
    wanted: Routes
    exits: Exits | None


class Boundary(NamedTuple):
    routes: Routes
    #: Rows that have a better cluster than their label, at these prices.
    n_misplaced: int
    rss: float
    #: For each row, how far the sum of its cheapest other centre lies above that of its label, at least.
    margins: np.ndarray
    #: Each row's cheapest centre, if the rows had no labels yet.
    labels: np.ndarray

    @classmethod
    def of_parts(cls, parts: list["Boundary"]) -> "Boundary":
        routes, counts, rss, margins, labels = zip(*parts, strict=True)
        routes = Routes(*map(np.concatenate, zip(*routes, strict=True)))
        return cls(routes, sum(counts), sum(rss), np.concatenate(margins), np.concatenate(labels))


def find_boundary(query: Query, points: LocalPoints, first_row: int, labels: np.ndarray | None) -> list[Boundary]:
    """For each part of the block."""
    query = query._replace(centers=points.space.aligned_copy(query.centers))
    return [
        _skipping(query, part, first_row + rows.start, None if labels is None else np.array(labels[rows]))
        for rows, part in _parts(points, query.n_routes + 1)
    ]


def _parts(points: LocalPoints, n_routes: int) -> Iterator[tuple[slice, LocalPoints]]:
    size = max(1, min(_PART_ROUTES // n_routes, _PART_CELLS // (1 if points.is_sparse else points.space.d)))
    for start in range(0, points.n, size):
        rows = slice(start, start + size)
        yield rows, points if size >= points.n else points.part(rows)  # type: ignore[arg-type]


def _skipping(query: Query, points: LocalPoints, first_row: int, labels: np.ndarray | None) -> Boundary:
    if labels is None or labels.min() > SKIPPED:
        return _boundary_of(query, points, np.arange(first_row, first_row + points.n), labels)
    scanned, margins = np.flatnonzero(labels != SKIPPED), np.zeros(points.n, np.float32)
    if not len(scanned):
        return Boundary(NO_ROUTES, 0, 0.0, margins, labels[:0])
    found = _boundary_of(query, points.part(scanned), first_row + scanned, labels[scanned])
    margins[scanned] = found.margins
    return found._replace(margins=margins)


def _boundary_of(query: Query, points: LocalPoints, indices: np.ndarray, given: np.ndarray | None) -> Boundary:
    """`indices` are the places of these points among all rows."""
    centers, prices, m, width, lists_few, wanted, exits = query
    nearest, priced = points.cheapest_centers(centers, m, prices)
    labels = nearest[:, 0].clip(0) if given is None else given
    own = priced[:, 0].copy() if given is None else points.own_distances(centers, labels) + prices[labels]
    counted = labels if points.n_positive == points.n else np.where(points.sample_weight > 0, labels, -1)
    found = Routes(*(np.empty(points.n * (m + 1), dtype) for dtype in (np.int64, np.int32, np.float64)))
    count, n_misplaced = list_boundary_rows(
        nearest, priced, counted, own, width, lists_few, np.zeros((len(prices), N_GAP_SUMS)), *found
    )
    clusters = found.clusters[:count].copy()
    routes = Routes(indices[found.rows[:count]], clusters, found.costs[:count] - prices[clusters])
    wanted = wanted.take(np.arange(*np.searchsorted(wanted.rows, [indices[0], indices[-1] + 1])))
    if len(wanted.rows):
        costs = points.part(np.searchsorted(indices, wanted.rows)).own_distances(centers, wanted.clusters)
        routes = routes.joined(wanted._replace(costs=costs))
    if exits is not None and len(stuck := np.flatnonzero(exits.is_stuck[labels] & (counted >= 0))):
        found = _exit_routes(query, exits, points.part(stuck), labels[stuck], own[stuck])
        routes = routes.joined(found._replace(rows=indices[stuck[found.rows]]))
    with np.errstate(all="ignore"):  # What float32 cannot hold counts as no margin.
        margins = (np.where(nearest[:, 0] == labels, priced[:, min(1, m - 1)], 0) - own).astype(np.float32)
    margins[~(margins < np.inf)] = 0
    rss = float(np.einsum("i,i", np.where(counted >= 0, own - prices[labels], 0), points.weights))
    return Boundary(routes, n_misplaced, rss, margins, labels if given is None else labels[:0])


def _exit_routes(query: Query, exits: Exits, points: LocalPoints, labels: np.ndarray, own: np.ndarray) -> Routes:
    outside, prices = np.flatnonzero(~exits.is_stuck).astype(np.int32), query.prices
    centers = points.space.aligned_copy(query.centers[outside])
    nearest, priced = points.cheapest_centers(centers, min(query.n_routes - 1, len(outside)), prices[outside])
    order = np.lexsort((priced[:, 0] - own, labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    rows = order[ranks < _LEAST_EXITS + exits.share * np.bincount(labels)[labels[order]]]
    clusters, sums = np.c_[labels[rows], outside[nearest[rows]]], np.c_[own[rows], priced[rows]]
    return Routes(np.repeat(rows, clusters.shape[1]), clusters.ravel(), (sums - prices[clusters]).ravel())


def farthest_rows(centers: np.ndarray, count: int, points: LocalPoints, _: int, labels: np.ndarray) -> FarRows:
    distances = points.own_distances(points.space.aligned_copy(centers), labels)
    return points.farthest(distances, labels, count)


def weights_of(points: LocalPoints, *_: object) -> np.ndarray:
    return points.weights
