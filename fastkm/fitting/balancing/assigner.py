"""The assignment of least RSS within limits on the clusters' sizes, by column generation.

Each cluster has a price. An assignment within the limits is optimal if every row is at a centre of least squared
distance plus price, and only clusters at a limit have a price other than 0. A *round* scans all rows with the fast
kernels, and solves the transportation problem exactly for those near a boundary. Each row keeps its last label as a
route, so once the limits are met, they stay met and the RSS never rises. Until then, clusters that cannot get rid of
their excess are given routes to the others. Rounds end once the prices prove the assignment optimal.
"""

import functools
import itertools

import numpy as np

from fastkm.backends.base import Points
from fastkm.backends.dense.assigner import new_running_totals
from fastkm.backends.dense.points import DensePoints
from fastkm.backends.prices import priced_labels, totals_of_labels
from fastkm.backends.totals import FarRows, Totals
from fastkm.kernels.balancing.boundary import measure_routes
from fastkm.kernels.dense.reduce import RunningTotals, update_totals
from fastkm.kernels.threads.limits import pool_for

from . import blocks
from .rounding import round_flows
from .sizes import SizeLimits
from .transport import NO_ROUTES, Routes, Solution, Transport

_LEAST_ROUTES, _MOST_ROUTES = 3, 16
# The boundary must hold the rows that chance alone would move, and some times as many as the last step moved.
_WIDTH_BY_CHANCE, _WIDTH_BY_MOVES = 3, 6
# A step goes on with further rounds while its duality gap is above this share of the RSS.
_LARGE_GAP, _MOST_ROUNDS = 0.05, 8
# Steps reuse the routes of a scan until they move less than this share of the most rows that one of them moved.
_STALE = 0.35
# Among more rows than this, it pays to skip some in a scan, and to list only some of those that are misplaced.
_FEW_ROWS = 1 << 15


def weights_of(points: Points) -> np.ndarray | None:
    """Every row's weight, or None if all are 1."""
    parts = [part if (part != 1).any() else len(part) for part in points.map_blocks(blocks.weights_of)]
    if all(isinstance(part, int) for part in parts):
        return None
    return np.concatenate([np.ones(part) if isinstance(part, int) else part for part in parts])


class BalancedAssigner:
    """Its steps are nearly optimal, which is enough to move the centres. `finish` is exact."""

    def __init__(self, points: Points, weights: np.ndarray | None, limits: SizeLimits, prices: np.ndarray) -> None:
        self._points, self._weights, self._limits, self.prices = points, weights, limits, prices
        self.labels, self._centers = np.zeros(0, np.int32), np.zeros(0)
        self._transport: Transport | None = None
        self._running_totals: RunningTotals | None = None
        #: The most rows that a step has moved on the present routes.
        self._most_moved = 0

    def step(self, centers: np.ndarray) -> Totals:
        self._centers, before = centers, self.labels.copy()
        if not self._solve_again():
            self._make_rounds(NO_ROUTES, is_exact=False)
            self._most_moved = int(np.count_nonzero(self.labels != before)) if len(before) else 0
        totals = self._totals()
        if len(before):
            totals.arrivals[:] = np.bincount(self.labels[self.labels != before], minlength=len(centers))
        return totals

    def finish(self, centers: np.ndarray) -> Totals:
        """Make the labels optimal for these centres, with `prices` as the proof."""
        is_measured = self._transport is not None and centers is self._centers
        self._centers = centers
        self._make_rounds(self._transport.routes if self._transport and is_measured else NO_ROUTES, is_exact=True)
        assert self._transport is not None
        (rows, clusters, _), flows = self._transport.splits()
        for row, label in round_flows(rows, clusters, flows).items():
            self.labels[row] = label
        if self._weights is not None and not self._weights.all():  # A row of no weight goes where a new one would.
            self.labels = np.where(self._weights > 0, self.labels, priced_labels(self._points, centers, self.prices))
            self.labels = np.asarray(self.labels)
        return self._totals()

    def _solve_again(self) -> bool:
        """Solve the last scan's problem for the new centres. False if that finds too little to stand for a scan."""
        points, transport = self._points, self._transport
        if transport is None or not isinstance(points, DensePoints):
            return False
        rows, clusters, costs = transport.routes
        pool = pool_for(len(rows) * (points.space.d + 20))
        measure_routes(pool, points.layout.rows, self._centers, points.space.weights, rows, clusters, costs)
        n_moved = self._solve(transport).n_moved
        self._most_moved = max(self._most_moved, n_moved)
        return n_moved > _STALE * self._most_moved

    def _make_rounds(self, known: Routes, is_exact: bool) -> None:
        """Until the labels are optimal, or unless `is_exact`, until a round starts from a small duality gap."""
        n_routes, solution, margins, rss = _LEAST_ROUTES, None, None, 0.0
        for number in itertools.count(1):
            scan = self._scan(n_routes, solution, margins)
            margins, rss = scan.margins, scan.rss if number == 1 else rss
            # Routes are only ever added, so the rounds must end. Without a new one, only rounding errors are left.
            routes = scan.routes.joined(known) if len(known.rows) else scan.routes
            if solution and not solution.excess and (not scan.n_misplaced or len(routes.rows) == len(known.rows)):
                return
            self._transport, known, before = None, routes, self.prices  # Two problems need not fit in memory at once.
            self._transport = Transport(routes, self.labels, self._weights, self._limits)
            solution = self._solve(self._transport)
            if not (solution.excess or is_exact) and (solution.gap <= _LARGE_GAP * rss or number >= _MOST_ROUNDS):
                return
            n_routes = min(n_routes + (number > 2), _MOST_ROUTES)
            if self._points.n > _FEW_ROWS:
                rises = self.prices - before
                margins -= (rises - rises.min())[self.labels] * (1 + 1e-6)
                margins[self._transport.rows] = 0

    def _solve(self, transport: Transport) -> Solution:
        solution = transport.solve(self.prices)
        self.prices, self.labels[transport.rows] = solution.prices, transport.labels
        return solution

    def farthest(self, count: int) -> FarRows:
        parts = self._points.map_blocks(functools.partial(blocks.farthest_rows, self._centers, count), self.labels)
        return functools.reduce(functools.partial(FarRows.merge, count=count), parts)

    def release_buffers(self) -> None:
        """It keeps nothing that only saves time."""

    def _totals(self) -> Totals:
        points, centers = self._points, self._centers
        if isinstance(points, DensePoints):
            running = self._running_totals = self._running_totals or new_running_totals(
                points.n, points.space.d, len(centers)
            )
            labels = np.full(len(running.counted), -1, np.int32)
            labels[: points.n], pool = self.labels, pool_for(points.n * (points.space.d + 20) / 8)
            update_totals(
                pool, points.layout.rows, points.sample_weight, centers, points.space.weights, labels, running
            )
            totals = Totals(running.sums[0], running.statistics[0])
        else:
            totals = totals_of_labels(points, centers, self.labels)
        return totals

    def _scan(self, n_routes: int, last: Solution | None, margins: np.ndarray | None) -> blocks.Boundary:
        """Find the rows near a boundary. It skips those that an earlier scan's margins prove to be in place."""
        k, n, labels = len(self.prices), self._points.n, self.labels if len(self.labels) else None
        splits = NO_ROUTES if self._transport is None or self._weights is None else self._transport.splits()[0]
        exits = None
        if last is not None and last.excess:
            stuck_weight = last.excess + self._limits.highs[last.is_stuck].sum()
            exits = blocks.Exits(last.is_stuck, 2 * last.excess / stuck_weight)
        elif margins is not None and n > _FEW_ROWS:
            labels = np.where(margins > 0, np.int32(blocks.SKIPPED), self.labels)
        width = (
            _WIDTH_BY_CHANCE * np.sqrt(k / n) * (5 if labels is None else 1) + _WIDTH_BY_MOVES * self._most_moved / n
        )
        prices = self.prices - self.prices.min()
        query = blocks.Query(self._centers, prices, min(n_routes, k), width, n > _FEW_ROWS, splits, exits)
        found = self._points.map_blocks(functools.partial(blocks.find_boundary, query), labels)
        scan = blocks.Boundary.of_parts([part for block in found for part in block])
        if labels is None:
            self.labels = scan.labels
        elif margins is not None:
            np.copyto(scan.margins, margins, where=labels == blocks.SKIPPED)
        return scan
