"""Keeping the margins of `kernels.margins` in step with the centres."""

import numpy as np

from ..kernels.frame import GAIN, UNDERFLOW
from ..kernels.margins import Margins
from ..kernels.memory import aligned, round_up
from ..kernels.tiles import TILE
from .layout import Layout


class MarginKeeper:
    def __init__(self, layout: Layout, most_picked: int = 0) -> None:
        self._layout, self._most_picked = layout, most_picked
        self.margins: Margins | None = None

    def towards(self, centers: np.ndarray) -> Margins:
        """The margins for a call with these centres. At first they are 0, so that every row is labelled."""
        if self.margins is None:
            self.margins = Margins(aligned((round_up(self._layout.n, TILE),), np.float32), 0.0, self._most_picked)
        else:
            # A margin shrinks by at most the moves of the row's own centre and of one other.
            steps, gains = centers - self._previous, self._layout.frame[GAIN]
            squares = sorted(np.einsum("ij,j,ij,j->i", steps, gains, steps, gains).tolist())
            loss = sum(square**0.5 for square in squares[-2:]) * (1 + 1e-6) + UNDERFLOW
            self.margins = Margins(self.margins.values, loss, self._most_picked)
        self._previous: np.ndarray = centers.copy()
        return self.margins
