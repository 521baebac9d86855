"""The labeller for narrow rows or few centres."""

import numpy as np

from ..kernels.memory import round_up
from ..kernels.narrow import Tiled, label_tiles
from ..kernels.tasks import SIZE
from ..kernels.threads import spans, team_for
from ..kernels.tiles import BUNDLE, TILE
from ..kernels.vector import LANES
from .layout import NO_BOXES, NO_ORDER, Layout

_BUNDLE_ROWS = BUNDLE * TILE


def scan_cycles(d: int, k: int) -> float:
    return 1 + k * (d + 2) / LANES


class NarrowLabeller:
    """Scans tiles that are kept if `keep` and they fit, else made one at a time."""

    def __init__(self, layout: Layout, k: int, keep: bool, boxes: bool) -> None:
        self._layout = layout
        self._cycles = scan_cycles(layout.d, k)
        self._team = team_for(layout.n * (min(self._cycles, 6) if boxes else self._cycles))
        n_lists, length = 1 + 2 * int(self._team[SIZE]), round_up(k) + LANES
        self._lists = np.zeros((n_lists, layout.d, length), np.float32), np.zeros((n_lists, length), np.int32)
        self._not_finite = np.zeros(1, np.int64)
        self.labels = np.full(round_up(layout.n, TILE), -1, np.int32)
        self._lane_labels = self.labels.copy() if boxes else self.labels
        if boxes:
            self._tiled = layout.sorted_tiles
        elif keep and 4 * layout.n * layout.d <= layout.budget:
            self._tiled = layout.tiled
        else:
            self._tiled = Tiled(layout.new_tiles(2 * TILE * int(self._team[SIZE])), NO_ORDER, NO_BOXES, kept=False)

    def rest(self) -> None:
        """Nothing of its own is large."""

    def label(self, centers: np.ndarray) -> bool:
        team, layout = self._team, self._layout
        for span in spans(-(-layout.n // _BUNDLE_ROWS), layout.n * self._cycles, team):
            label_tiles(
                team, layout.rows, centers, layout.space.weights, layout.frame, self._tiled, *self._lists,
                self._lane_labels, self.labels, self._not_finite, *span,
            )  # fmt: skip
        return not self._not_finite[0]
