"""Dense rows under fuzzy c-means. Labels and distances are those of k-means; only the totals differ."""

from typing import Any

import numpy as np

from fastkm.backends.totals import FarRows, Totals
from fastkm.core.memory import MemoryPlan
from fastkm.kernels.dense.frame import GAIN, ORIGIN, with_singles
from fastkm.kernels.dense.fuzzy import CENTERS, TILE, Scratch, fuzzy_pass
from fastkm.kernels.dense.reduce import N_STATISTICS, RSS, VALUE, WEIGHT
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.objectives.space import Space

from .points import DensePoints, DenseSource

_MOST_SLABS, _LEAST_SLAB_ROWS, _SLAB_ROWS_PER_CLUSTER = 32, 512, 64
# float32 serves while each cluster's radius is this share of its centre's distance from the frame's origin,
_LEAST_RADIUS = 1e-3
# and neither its weight nor a column's values are so small that they underflow.
_TINY = 1e-15
# Many wide float64 rows are multiplied in float32 too, at twice the speed. The errors average out over the rows.
_WIDE, _MANY_CELLS = 32, 1 << 19


class FuzzyPoints(DensePoints):
    def __init__(self, source: DenseSource, space: Space, algorithm: str, memory: MemoryPlan, m: float) -> None:
        super().__init__(source, space, algorithm, memory)
        self._m, self._heaviest = m, float(self.sample_weight.max(initial=0)) or 1.0
        is_large = space.d >= _WIDE and self.n * space.d >= _MANY_CELLS
        self._tries_float32 = source.dtype == np.float32 or is_large

    def assigner(self, k: int, near_convergence: bool = False) -> Any:
        return FuzzyAssigner(self)

    def step_once(self, centers: np.ndarray, before: np.ndarray | None, kept: Any) -> tuple[np.ndarray, Totals, Any]:
        labels = np.full(self.n, -1, np.int32) if before is None else np.array(before, np.int32)
        return labels, self.fuzzy_totals(centers, labels), None

    def rss(self, centers: np.ndarray) -> float:
        self.nearest(centers)  # Refuses NaN and infinity.
        return float(self.step_once(centers, None, None)[1].rss.sum())

    def fuzzy_totals(self, centers: np.ndarray, labels: np.ndarray) -> Totals:
        """Sums and weights count each row (k * membership) ** m times, and the RSS is the objective.

        It brings `labels` up to date, which are exact only up to rounding.
        """
        (origin, gains), k = self.layout.frame, len(centers)
        with np.errstate(all="ignore"):
            offsets, found = centers - origin, labels.copy()
            if self._tries_float32:
                sums, statistics = self._run(offsets, np.dtype(np.float32), found)
            if not (self._tries_float32 and _suits_float32(offsets, gains, sums, statistics)):
                found = labels
                sums, statistics = self._run(offsets, np.dtype(np.float64), found)
            labels[:], totals = found, Totals(np.zeros((k, 2, len(origin))), statistics)
            totals.sums[:, VALUE] = (sums + statistics[:, WEIGHT, None] * origin) * self._heaviest
            statistics[:, WEIGHT] *= self._heaviest
            statistics[:, RSS] *= self._heaviest * float(k) ** -self._m * (self.space.weights.max() / gains.max() ** 2)
        return totals

    def _run(self, offsets: np.ndarray, dtype: np.dtype, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's sums and statistics, for centres at `offsets` from the frame's origin."""
        (k, width), origin, gains = offsets.shape, self.layout.frame[ORIGIN], self.layout.frame[GAIN].astype(dtype)
        frame, n_padded = np.stack([origin, np.ones(width)]), round_up(k, CENTERS)
        if dtype == np.float32 and (origin == origin.astype(dtype)).all():
            frame = with_singles(frame)
        padded = np.zeros((n_padded, width), dtype)
        padded[:k] = offsets.astype(dtype) * gains  # Rounded as the rows are, so that a row can lie on a centre.
        work = self.n * (k + 4) * (self.space.d * dtype.itemsize / 32 + 6)
        pool = pool_for(work)
        shapes = (TILE, width + LANES), (n_padded, TILE), (k, LANES)
        scratch = Scratch(*map(apart, [int(pool[SIZE])] * 3, shapes, [dtype, dtype, np.float64]))
        n_slabs = min(_MOST_SLABS, self.n // max(_LEAST_SLAB_ROWS, _SLAB_ROWS_PER_CLUSTER * k)) & -2 or 1
        tallies, sums = (aligned((n_slabs, *shape), np.float64) for shape in [(k, 2, LANES), (n_padded, width + LANES)])
        statistics = np.zeros((n_slabs, k, N_STATISTICS))
        for span in spans(-(-self.n // (n_slabs * TILE)), work, pool):
            fuzzy_pass(
                pool, self.layout.rows, self.sample_weight, self._heaviest, frame, gains, padded,
                self._m, scratch, tallies, labels, sums, statistics, *span,
            )  # fmt: skip
        return sums.sum(axis=0)[:k, :width], statistics.sum(axis=0)


def _suits_float32(offsets: np.ndarray, gains: np.ndarray, sums: np.ndarray, statistics: np.ndarray) -> bool:
    """Whether a pass in float32 stayed within its range, and rounded far more finely than the clusters are wide."""
    weights, costs, sizes = statistics[:, WEIGHT], statistics[:, RSS], np.abs(offsets).max(axis=0)
    is_in_range = (
        np.isfinite(sums.sum() + costs.sum()) and min(weights.min(), sizes.min(where=sizes > 0, initial=1)) > _TINY
    )
    return is_in_range and bool((costs >= _LEAST_RADIUS**2 * weights * ((offsets * gains) ** 2).sum(axis=1)).all())


class FuzzyAssigner:
    def __init__(self, points: FuzzyPoints) -> None:
        self._points, self.labels = points, np.full(points.n, -1, np.int32)

    def step(self, centers: np.ndarray) -> Totals:
        self._centers = centers.copy()
        return self._points.fuzzy_totals(centers, self.labels)

    def farthest(self, count: int) -> FarRows:
        return self._points.farthest(self._points.own_distances(self._centers, self.labels), self.labels, count)

    def release_buffers(self) -> None:
        """It keeps nothing that only saves time."""
