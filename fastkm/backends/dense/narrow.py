"""The labeller for narrow rows or few centres."""

import numpy as np

from fastkm.kernels.narrow.scan import Tiled, label_tiles
from fastkm.kernels.narrow.tiles import BUNDLE_ROWS, TILE
from fastkm.kernels.simd.memory import apart, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE

from .layout import NO_BOXES, NO_ORDER, Layout

_NO_TILES = Tiled(np.zeros((0, 0, 0), np.float32), NO_ORDER, NO_BOXES)


def scan_work(d: int, k: int) -> float:
    return 1 + k * (d + 2) / LANES


class NarrowLabeller:
    """Scans tiles that are kept if `keep` and they fit, else made one at a time. It may prune by bounding boxes."""

    def __init__(self, layout: Layout, k: int, keep: bool, boxes: bool = False) -> None:
        self._layout = layout
        row_work = scan_work(layout.d, k)
        self._pool = pool_for(layout.n * (min(row_work, 6) if boxes else row_work))
        self._spans = spans(-(-layout.n // BUNDLE_ROWS), layout.n * row_work, self._pool)
        n_threads, n_lists, length = int(self._pool[SIZE]), 3 if boxes else 1, round_up(k) + LANES
        self._scratch = (
            apart(n_threads, (n_lists, layout.d, length), np.float32),
            apart(n_threads, (n_lists, length), np.int32),
            apart(n_threads, (1, layout.d, TILE), np.float32),
        )
        self._not_finite = np.zeros(1, np.int64)
        self.labels = layout.new_labels(TILE)
        self._lane_labels = np.full_like(self.labels, -1) if boxes else self.labels
        if boxes:
            self._tiled = layout.sorted_tiles
        elif keep and 4 * layout.n * layout.d <= layout.budget:
            self._tiled = layout.tiled
        else:
            self._tiled = _NO_TILES

    def release_buffers(self) -> None:
        """Its tiles belong to the layout."""

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        layout = self._layout
        for span in self._spans:
            label_tiles(
                self._pool, layout.rows, centers, layout.space.weights, layout.quick_frame, self._tiled,
                *self._scratch, self._lane_labels, self.labels, self._not_finite, *span,
            )  # fmt: skip
        return not self._not_finite[0]
