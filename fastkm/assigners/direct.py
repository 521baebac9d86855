"""The labeller for wide rows and a few centres, which keeps no copy of the rows."""

import numpy as np

from ..kernels.direct import BLOCK, label_rows
from ..kernels.memory import aligned, apart, round_up
from ..kernels.tasks import SIZE
from ..kernels.threads import spans, team_for
from ..kernels.vector import LANES
from .layout import Layout


def direct_bounds_fit(layout: Layout) -> bool:
    return 4 * LANES * layout.n <= layout.budget


class DirectLabeller:
    """For at most LANES centres. It keeps bounds if `prune` and they fit."""

    def __init__(self, layout: Layout, k: int, prune: bool) -> None:
        self._layout, self._prune = layout, prune and direct_bounds_fit(layout)
        self._work = layout.n * (80 + layout.d * (round_up(k, 4) + 3) / 12)
        self._team = team_for(self._work)
        self._scratch = [apart(int(self._team[SIZE]), (n, round_up(layout.d) + LANES), np.float32) for n in (k, 2)]
        self._not_finite = np.zeros(1, np.int64)
        self.labels = np.full(round_up(layout.n), -1, np.int32)
        self.rest()

    def rest(self) -> None:
        self.bounds = np.zeros((0, LANES), np.float32)

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        layout = self._layout
        if self._prune and not len(self.bounds):
            self.bounds = aligned((layout.n, LANES), np.float32)
        for span in spans(-(-layout.n // BLOCK), self._work, self._team):
            label_rows(
                self._team, layout.rows, centers, previous, layout.space.weights, layout.quick_frame,
                self.bounds, *self._scratch, self.labels, self._not_finite, *span,
            )  # fmt: skip
        return not self._not_finite[0]
