"""Which labeller suits a shape. All of them give the same labels."""

import functools
from collections.abc import Callable
from typing import Protocol

import numpy as np

from .layout import CACHED_CELLS, Layout
from .narrow import NarrowLabeller, scan_cycles
from .projected import ProjectedLabeller, may_pay
from .wide import LEAST_BOUND_BYTES, WideLabeller

ALGORITHMS = ("auto", "lloyd", "elkan")

# Boxes stop separating centres as the dimension grows.
BOX_WIDTH = 4
# For rows a little wider, they take a scan of this many cycles to pay, and so many rows for each centre.
_WIDER_BOXES_PAY, _ROWS_PER_CENTER = 80, {5: 32, 6: 512}
# Cycles a row that the wide kernel spends beside scoring: in each of many calls, and in a single one.
_WIDE_OVERHEAD, _WIDE_OVERHEAD_AT_ONCE = 115, 220
# Cycles of scanning a row above which sorting the rows repays itself in a few iterations, and in one.
_SORT_PAYS, _SORT_PAYS_AT_ONCE = 8, 120
_TILE_WIDTH = 64
# A scan of this many cycles is over before a cleverer labeller has been set up.
_TINY_WORK = 100_000
# Cycles of a scan, for a row and in all, above which margins save more than they cost.
_MARGINS_PAY_A_ROW, _MARGINS_PAY = 6, 500_000
_MARGIN_BYTES = 4


class Labeller(Protocol):
    #: Padded with -1 to a multiple of LANES or more.
    labels: np.ndarray

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        """Bring `labels` up to date. False if some row had no finite distance.

        `previous` are the centres of the last call. At the first, any will do.
        """

    def release_buffers(self) -> None:
        """Free what only speeds up the next call."""


def _sorted_bytes(d: int) -> int:
    return 4 * d + 9


def least_budget(d: int) -> int:
    """Bytes a row that a labeller takes whatever its layout's budget: for sorted tiles."""
    return _sorted_bytes(d) if d <= BOX_WIDTH else 0


class SettledLabeller:
    """For centres that are unlikely to move: it keeps nothing, until its scans have cost as much as a plain one."""

    def __init__(self, layout: Layout, k: int, algorithm: str) -> None:
        self._labeller, self._n_scans = choose_labeller(layout, k, algorithm, once=True), 0.0
        self._for_many_calls: Callable[[], Labeller] | None = functools.partial(choose_labeller, layout, k, algorithm)
        self.labels = self._labeller.labels

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        if self._n_scans >= 1 and self._for_many_calls is not None:
            self._labeller, self._for_many_calls = self._for_many_calls(), None
            self.labels = self._labeller.labels
        is_finite = self._labeller.label(centers, previous)
        self._n_scans += self._labeller.cost if isinstance(self._labeller, ProjectedLabeller) else 1
        return is_finite

    def release_buffers(self) -> None:
        self._labeller.release_buffers()


def choose_labeller(layout: Layout, k: int, algorithm: str, once: bool = False) -> Labeller:
    """`once` promises a single call, so that nothing is worth keeping."""
    n, d = layout.n, layout.d
    scan = scan_cycles(d, k)
    prune = algorithm != "lloyd" and not once and layout.budget >= _MARGIN_BYTES * n
    eager = algorithm == "elkan"
    if d <= BOX_WIDTH:
        sort_pays = scan > (_SORT_PAYS_AT_ONCE if once else _SORT_PAYS) and n * scan > _TINY_WORK
        boxes = algorithm != "lloyd" and (sort_pays or (prune and eager))
        return NarrowLabeller(layout, k, keep=not once, boxes=boxes)
    boxes_pay = scan > _WIDER_BOXES_PAY and n >= _ROWS_PER_CENTER.get(d, np.inf) * k
    if prune and boxes_pay and layout.budget >= _sorted_bytes(d) * n:
        return NarrowLabeller(layout, k, keep=True, boxes=True)
    # Wider rows are worth transposing only if they are short.
    tiles_pay = d * max(layout.X.itemsize, 4) <= 8 * _TILE_WIDTH if once else d <= _TILE_WIDTH
    overhead = _WIDE_OVERHEAD_AT_ONCE if once else _WIDE_OVERHEAD
    if tiles_pay and (scan < overhead + d / 8 or n * scan < _TINY_WORK):
        pace = scan if n * d <= CACHED_CELLS else max(scan, d)
        margins_pay = pace > _MARGINS_PAY_A_ROW and n * pace > _MARGINS_PAY
        return NarrowLabeller(layout, k, keep=not once, margins=prune and (eager or margins_pay))
    wide = WideLabeller(layout, k, keep=not once, prune=prune and layout.budget >= LEAST_BOUND_BYTES * n)
    return ProjectedLabeller(layout, k, wide) if once and algorithm != "lloyd" and may_pay(layout, k) else wide
