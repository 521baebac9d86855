"""The assigner for dense rows in memory: a labeller, and running totals of what it labelled."""

import numpy as np

from fastkm.backends.totals import FarRows, Totals, farthest_first
from fastkm.kernels.dense import reduce
from fastkm.kernels.dense.distance import own_distances
from fastkm.kernels.dense.rows import EXACT_LANES, NO_VALUES
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.threads.limits import pool_for

from .labeller import Labeller
from .layout import Layout

# Of the centres. Smaller running totals are not worth a pass over the rows to count them again.
_MOST_RESTING_CELLS = 1 << 16


def new_running_totals(n: int, d: int, k: int) -> reduce.RunningTotals:
    n_slabs = reduce.slab_count(n, d, k)
    sums = aligned((n_slabs, k, 2, round_up(d, EXACT_LANES)), np.float64, np.empty if n_slabs == 1 else np.zeros)
    return reduce.RunningTotals(
        sums=sums,
        statistics=aligned((n_slabs, k, reduce.N_STATISTICS), np.float64),
        anchors=aligned((k, round_up(d)), np.float64, np.empty),
        counted=np.full(round_up(n), -1, np.int32),
        stale=np.zeros(k + 1, np.int32),
    )


def distances_to(layout: Layout, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's exact squared distance to the centre that its label names."""
    out = np.empty(layout.n)
    own_distances(pool_for(layout.n * (layout.d + 10)), layout.rows, centers, layout.space.weights, labels, out)
    return out


class LocalAssigner:
    def __init__(self, layout: Layout, sample_weight: np.ndarray, labeller: Labeller, k: int) -> None:
        self._layout, self._sample_weight, self.labeller, self._k = layout, sample_weight, labeller, k
        self._pool = pool_for(layout.n * (layout.d + 20) / 8 + 2 * k * layout.d)
        self._running: reduce.RunningTotals | None = None
        #: Of the last step.
        self._centers = NO_VALUES

    @property
    def labels(self) -> np.ndarray:
        return self.labeller.labels[: self._layout.n]

    def step(self, centers: np.ndarray) -> Totals:
        previous = centers if self._running is None else self._running.anchors
        if self._running is None:
            self._running = new_running_totals(self._layout.n, self._layout.d, self._k)
            self._totals = Totals(self._running.sums[0], self._running.statistics[0])
            if len(self._centers):  # After a rest, moves still count from the last labels.
                self._count(self._centers)
        self.labeller.label(centers, previous)
        self._count(centers)
        self._centers = centers
        return self._totals

    def _count(self, centers: np.ndarray) -> None:
        layout = self._layout
        reduce.update_totals(
            self._pool, layout.rows, self._sample_weight, centers, layout.space.weights,
            self.labeller.labels, self._running,
        )  # fmt: skip

    def release_buffers(self) -> None:
        self.labeller.release_buffers()
        if self._running is not None and self._centers.size > _MOST_RESTING_CELLS:
            self._running = None
            del self._totals

    def distances(self) -> np.ndarray:
        """Each row's squared distance to its centre, as of the last step."""
        return distances_to(self._layout, self._centers, self.labels)

    def farthest(self, count: int) -> FarRows:
        distances, weighted = self.distances(), len(self._sample_weight)
        if weighted:
            distances[self._sample_weight == 0] = 0
        rows = farthest_first(distances, count)
        weights = self._sample_weight[rows] if weighted else np.ones(len(rows))
        return FarRows(distances[rows], self._layout.space.pad(self._layout.values(rows)), weights, self.labels[rows])
