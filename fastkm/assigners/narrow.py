"""The labeller for narrow rows or few centres."""

import numpy as np

from ..kernels.memory import round_up
from ..kernels.narrow import Tiled, label_tiles
from ..kernels.rows import Rows
from ..kernels.tasks import SIZE
from ..kernels.threads import spans, team_for
from ..kernels.tiles import BUNDLE, TILE
from ..kernels.vector import LANES
from .layout import Layout

_BUNDLE_ROWS = BUNDLE * TILE
_CHUNK_BYTES_PER_THREAD = 1 << 19


def scan_cycles(d: int, k: int) -> float:
    return 1 + k * (d + 2) / LANES


class NarrowLabeller:
    """Scans tiles that are kept if `keep` and they fit, else made a chunk at a time."""

    def __init__(self, layout: Layout, k: int, keep: bool, boxes: bool) -> None:
        self._layout = layout
        self._cycles = scan_cycles(layout.d, k)
        self._team = team_for(layout.n * (min(self._cycles, 6) if boxes else self._cycles))
        n_lists, length = 1 + 2 * int(self._team[SIZE]), round_up(k) + LANES
        self._lists = np.zeros((n_lists, layout.d, length), np.float32), np.zeros((n_lists, length), np.int32)
        self._not_finite = np.zeros(1, np.int64)
        self.labels = np.full(round_up(layout.n, TILE), -1, np.int32)
        self._lane_labels = self.labels.copy() if boxes else self.labels
        self._tiled = None
        if boxes:
            self._tiled = layout.sorted_tiles
        elif keep and 4 * layout.n * layout.d <= layout.budget:
            self._tiled = layout.tiled

    def label(self, centers: np.ndarray) -> bool:
        layout = self._layout
        if self._tiled is not None:
            self._label(layout.rows, centers, self._tiled, self._lane_labels)
            return not self._not_finite[0]
        step = int(self._team[SIZE]) * round_up(_CHUNK_BYTES_PER_THREAD // (4 * layout.d), 2 * _BUNDLE_ROWS)
        scratch = layout.new_tiles(min(step, layout.n))
        for start in range(0, layout.n, step):
            rows = layout.part(start, start + step)
            self._label(rows, centers, layout.fill(scratch, rows), self.labels[start:])
        return not self._not_finite[0]

    def _label(self, rows: Rows, centers: np.ndarray, tiled: Tiled, lane_labels: np.ndarray) -> None:
        team, layout = self._team, self._layout
        for span in spans(-(-rows.n // _BUNDLE_ROWS), rows.n * self._cycles, team):
            label_tiles(
                team, rows, centers, layout.space.weights, layout.frame, tiled, *self._lists,
                lane_labels, self.labels, self._not_finite, *span,
            )  # fmt: skip
