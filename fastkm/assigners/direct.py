"""The labeller for wide rows and a few centres, which no copy of the rows would repay."""

import numpy as np

from ..kernels.direct import BLOCK, label_rows
from ..kernels.memory import apart, round_up
from ..kernels.tasks import SIZE
from ..kernels.threads import spans, team_for
from ..kernels.vector import LANES
from .layout import Layout
from .margins import MarginKeeper


class DirectLabeller:
    """For at most LANES centres."""

    def __init__(self, layout: Layout, k: int, prune: bool) -> None:
        self._layout, self._prune = layout, prune
        self._work = layout.n * (80 + layout.d * (round_up(k, 4) + 3) / 12)
        self._team = team_for(self._work)
        self._scratch = [apart(int(self._team[SIZE]), (n, round_up(layout.d) + LANES), np.float32) for n in (k, 2)]
        self._not_finite = np.zeros(1, np.int64)
        self.labels = np.full(round_up(layout.n), -1, np.int32)
        self.keeper = MarginKeeper(layout)

    def rest(self) -> None:
        self.keeper.margins = None

    def label(self, centers: np.ndarray) -> bool:
        layout, margins = self._layout, self.keeper.towards(centers)
        for span in spans(-(-layout.n // BLOCK), self._work, self._team):
            label_rows(
                self._team, layout.rows, centers, layout.space.weights, layout.quick_frame,
                margins, *self._scratch, self.labels, self._not_finite, *span,
            )  # fmt: skip
        if not self._prune:
            self.rest()
        return not self._not_finite[0]
