"""Which labeller suits a shape. All of them give the same labels."""

from typing import Protocol

import numpy as np

from .layout import Layout
from .narrow import NarrowLabeller, scan_cycles
from .wide import LEAST_BOUND_BYTES, WideLabeller

ALGORITHMS = ("auto", "lloyd", "elkan")

# Boxes stop separating centres as the dimension grows.
BOX_WIDTH = 4
# Cycles a row that the wide kernel spends before it scores anything.
_WIDE_OVERHEAD = 105
# Cycles of scanning a row above which sorting the rows repays itself in a few iterations, and in one.
_SORT_PAYS, _SORT_PAYS_AT_ONCE = 8, 120
_TILE_WIDTH, _WIDEST_TILE, _CACHED_CELLS = 64, 256, 4_000_000
# Up to this k, scoring a whole panel of centres wastes more than the 8-bit screen saves.
_FEW_CENTERS = 4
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

    def rest(self) -> None:
        """Free what only speeds up the next call."""


def least_budget(d: int) -> int:
    """Bytes a row that a labeller takes whatever its layout's budget: for sorted tiles."""
    return 4 * d + 9 if d <= BOX_WIDTH else 0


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
    # Wider rows are worth transposing only if they are short in bytes, or their tiles stay in the cache.
    if once:
        tiles_pay = d * max(layout.X.itemsize, 4) <= 8 * _TILE_WIDTH
    else:
        tiles_pay = d <= _TILE_WIDTH or (k <= _FEW_CENTERS and d <= _WIDEST_TILE and n * d <= _CACHED_CELLS)
    if tiles_pay and (scan < _WIDE_OVERHEAD + d / 8 or n * scan < _TINY_WORK):
        pace = scan if n * d <= _CACHED_CELLS else max(scan, d)
        margins_pay = pace > _MARGINS_PAY_A_ROW and n * pace > _MARGINS_PAY
        return NarrowLabeller(layout, k, keep=not once, margins=prune and (eager or margins_pay))
    wide = WideLabeller(layout, k, keep=not once, prune=prune and layout.budget >= LEAST_BOUND_BYTES * n)
    return wide
