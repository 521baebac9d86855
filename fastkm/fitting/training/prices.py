"""Prices that steer the trainer's clusters towards limits on their sizes, by ascent on the dual after each batch."""

import numpy as np

from fastkm.kernels.training.codebook import PRICE, REMOVAL_COST, SIDE_WEIGHT

from .learner import Learner

# A step is this share of what would remove a cluster's excess. The centres follow the prices, so more would oscillate.
_STEP = 0.05
# A cluster's gap is averaged with this share of the others', so that an empty cluster has one too.
_POOLED = 0.1
# Where dense and sparse regions need very different prices, such steps leave the sizes far from their limits.
# This is how far they may be, as a share of the mean size, at the first pass and at the last.
_MOST_EXCESS = 0.7, 0.2


class Prices:
    """`low` and `high` limit each cluster's weight, as multiples of the mean."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high
        # The trainer's scores must not be negative, so it holds each price plus this.
        self._offset = 0.0

    def of(self, learner: Learner) -> np.ndarray:
        """In the trainer's frame, and 0 for a cluster within its limits."""
        return learner.statistics[:, PRICE] - self._offset

    def run_pass(self, learner: Learner, n_batches: int, memory: float) -> float:
        """As `Learner.run_pass`."""
        statistics, before = learner.statistics, np.zeros(learner.k)

        def step() -> None:
            seen = _weights(learner)
            sizes, before[:] = seen - before, seen
            sizes /= sizes.mean() or 1
            # The mean gap between its rows' two lowest scores is about the rise in price that would empty a cluster.
            gaps = statistics[:, REMOVAL_COST] + _POOLED * statistics[:, REMOVAL_COST].mean()
            steps = _STEP * gaps / (seen + _POOLED * seen.mean() + 1e-300)
            # An isolated cluster has a wide gap, and would cheapen itself until it took the rows of all the others.
            steps = np.where(sizes < 1, np.minimum(steps, np.median(steps)), steps)
            # On wide rows, a cluster that grows draws its centre towards the mean of all rows, and so grows further.
            # Its price must rise as fast, so only the steps down are limited.
            above, below = (self.of(learner) + steps * (sizes - limit).clip(-2) for limit in (self._high, self._low))
            prices = above.clip(min=0) + below.clip(max=0)
            self._offset = -prices.min()
            statistics[:, PRICE] = prices + self._offset

        return learner.run_pass(n_batches, memory, step)

    def have_failed(self, learner: Learner, progress: float) -> bool:
        """Whether the last pass's sizes were too far from the limits, at that share of the training."""
        sizes = _weights(learner) / _weights(learner).mean()
        return bool(
            np.abs(sizes - sizes.clip(self._low, self._high)).mean() > np.interp(progress, (0, 1), _MOST_EXCESS)
        )


def _weights(learner: Learner) -> np.ndarray:
    return learner.statistics[:, SIDE_WEIGHT : SIDE_WEIGHT + 2].sum(axis=1)
