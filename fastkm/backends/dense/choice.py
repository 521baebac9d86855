"""Which labeller suits a shape. All of them give the same labels."""

import functools
from collections.abc import Callable

import numpy as np

from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.wide.fixed_point import MAX_WIDTH

from . import tuning
from .hamerly import HamerlyLabeller, scoring_work
from .labeller import Labeller
from .layout import Layout
from .narrow import NarrowLabeller, scan_work
from .projected import ProjectedLabeller, may_pay
from .screen import starts_in_bytes
from .wide import LEAST_BOUND_BYTES, WideLabeller

ALGORITHMS = ("auto", "lloyd", "elkan")

_MARGIN_BYTES = 4


def _sorted_bytes(d: int) -> int:
    return 4 * d + 9


def least_budget(d: int) -> int:
    """Bytes a row that a labeller takes whatever its layout's budget: for sorted tiles."""
    return _sorted_bytes(d) if d <= tuning.BOX_WIDTH else 0


class LazyLabeller:
    """For centres near convergence: it keeps nothing, until its scans have cost as much as a plain one."""

    def __init__(self, layout: Layout, k: int, algorithm: str) -> None:
        self._labeller, self._n_scans = choose_labeller(layout, k, algorithm, once=True), 0.0
        self._for_many_calls: Callable[[], Labeller] | None = functools.partial(choose_labeller, layout, k, algorithm)
        self.labels = self._labeller.labels

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        if self._n_scans >= 1 and self._for_many_calls is not None:
            self._labeller, self._for_many_calls = self._for_many_calls(), None
        is_finite = self._labeller.label(centers, previous)
        self.labels = self._labeller.labels
        self._n_scans += self._labeller.cost if isinstance(self._labeller, ProjectedLabeller) else 1
        return is_finite

    def release_buffers(self) -> None:
        self._labeller.release_buffers()


def choose_labeller(layout: Layout, k: int, algorithm: str, once: bool = False) -> Labeller:
    """`once` promises a single call, so that nothing is worth keeping."""
    n, d = layout.n, layout.d
    scan = scan_work(d, k)
    prune = algorithm != "lloyd" and not once and layout.budget >= _MARGIN_BYTES * n
    if d <= tuning.BOX_WIDTH:
        sort_pays = scan > (tuning.SORT_PAYS_AT_ONCE if once else tuning.SORT_PAYS) and n * scan > tuning.TINY_WORK
        boxes = algorithm != "lloyd" and (sort_pays or (prune and algorithm == "elkan"))
        return NarrowLabeller(layout, k, keep=not once, boxes=boxes)
    boxes_pay = (
        d == tuning.BOX_WIDTH + 1 and scan > tuning.WIDER_BOXES_PAY and n >= tuning.ROWS_PER_CENTER_FOR_BOXES * k
    )
    if prune and boxes_pay and layout.budget >= _sorted_bytes(d) * n:
        return NarrowLabeller(layout, k, keep=True, boxes=True)
    scale_free = functools.partial(_scale_free_labeller, layout, k, once, prune)
    if _fixed_point_pays(layout, k, once, prune):
        labeller: Labeller = HamerlyLabeller(layout, k, not once, prune, fallback=scale_free)
    else:
        labeller = scale_free()
    return ProjectedLabeller(layout, k, labeller) if once and algorithm != "lloyd" and may_pay(layout, k) else labeller


def _fixed_point_pays(layout: Layout, k: int, once: bool, prune: bool) -> bool:
    """Whether a scan of all centres in 16 bits is less work than group bounds or 8 bits would leave."""
    d, (row_stride, column_stride) = layout.d, layout.X.strides
    if once and abs(row_stride) < abs(column_stride) and scan_work(d, k) < 3 * min(d, tuning.MAX_TILE_WIDTH):
        return False  # Columns are copied into float32 tiles as they lie.
    if d <= tuning.MAX_TILE_WIDTH and layout.n * scan_work(d, k) < tuning.TINY_WORK:
        return False
    in_bytes = starts_in_bytes(layout, k, keep=not once)
    if d > MAX_WIDTH or (in_bytes and k <= LANES):
        return False
    if prune:
        overhead = tuning.YINYANG_OVERHEAD if d > tuning.SHORT_ROW else tuning.YINYANG_OVERHEAD_ON_SHORT_ROWS
        return scoring_work(d, max(k, LANES)) < overhead
    # Each centre saves in step with d, but ranking it in float32 costs as much as 32 features do.
    return not in_bytes or k * (d - 32) < tuning.BYTES_PAY_CLUSTERS * (d + 100 * once)


def _scale_free_labeller(layout: Layout, k: int, once: bool, prune: bool) -> Labeller:
    """A labeller whose precision follows each row's own size: float32 differences, or codes with a scale each."""
    n, d, scan = layout.n, layout.d, scan_work(layout.d, k)
    # Wider rows are worth transposing only if they are short.
    tiles_pay = d * max(layout.X.itemsize, 4) <= 8 * tuning.MAX_TILE_WIDTH if once else d <= tuning.MAX_TILE_WIDTH
    overhead = tuning.YINYANG_OVERHEAD_AT_ONCE if once else tuning.YINYANG_OVERHEAD
    if tiles_pay and (scan < overhead + d / 8 or n * scan < tuning.TINY_WORK):
        return NarrowLabeller(layout, k, keep=not once)
    return WideLabeller(layout, k, keep=not once, prune=prune and layout.budget >= LEAST_BOUND_BYTES * n)
