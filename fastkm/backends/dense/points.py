"""A dense array in memory, read where it lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkm.backends.base import LocalPoints, LocalSource
from fastkm.backends.totals import Totals
from fastkm.core.memory import UNPLANNED, MemoryPlan
from fastkm.core.moments import Moments
from fastkm.core.validation import as_matrix, as_sample_weight, check_finite, column_names, weights_for_kernels
from fastkm.kernels.dense import moments, pairwise
from fastkm.kernels.dense.distance import label_directly
from fastkm.kernels.dense.reduce import update_totals
from fastkm.kernels.dense.rows import view_rows
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide.nearest import EncodedCenters
from fastkm.objectives.space import Space

from .assigner import LocalAssigner, distances_to, new_running_totals
from .choice import LazyLabeller, choose_labeller
from .layout import Layout
from .nearest import encode_centers, find_nearest
from .plusplus import greedy_rows

_MOST_SLABS = 64
_SLAB_CELLS = 1 << 16
# Cycles of exact distances that cost less than setting up a labeller.
_DIRECT_WORK = 200_000
# Those that cost less than a call on centres that are encoded already.
_ENCODED_CALL_WORK = 20_000
# A labeller scans faster, but its set-up takes as long as it saves on this many rows, and on this many more products.
_SET_UP_ROWS, _SET_UP_PRODUCTS = 256, 1 << 24
#: More rows than this always go to a labeller.
SMALL_BATCH = 1024


class DenseSource(LocalSource):
    def __init__(self, X: Any, sample_weight: Any = None, first_row: int = 0) -> None:
        """Errors count rows from `first_row`."""
        self.X, self.first_row = as_matrix(X), first_row
        self.names = None if self.X is X else column_names(X)
        self.shape = self.X.shape  # type: ignore[assignment]
        self.dtype = np.dtype(np.float32 if self.X.dtype == np.float32 else np.float64)
        self.sample_weight = as_sample_weight(sample_weight, len(self.X))

    def check_finite(self) -> None:
        check_finite(self.X, self.names, self.first_row)

    def moments(self, unit: float, origin: np.ndarray | None) -> Moments:
        X, weights, (n, d) = self.X, self.sample_weight, self.shape
        padded = aligned((round_up(d),), np.float64)
        padded[:d] = X[np.argmax(weights > 0) if len(weights) else 0] if origin is None else origin
        if origin is None:
            padded *= unit
        # A power of two, so that a few threads get equal shares.
        n_slabs = 1 << (min(_MOST_SLABS, n // 256, X.size // _SLAB_CELLS) // 2).bit_length()
        slabs = aligned((n_slabs, moments.N_MOMENTS, len(padded)), np.float64)
        slabs[:, moments.LOW], slabs[:, moments.HIGH] = np.inf, -np.inf
        moments.column_moments(pool_for(n * (d + 8)), view_rows(X, unit), weights, padded, slabs)
        low, high, sums, squares, absolute = slabs[0, :, :d]
        if n_slabs > 1:
            low, high = slabs[:, moments.LOW, :d].min(axis=0), slabs[:, moments.HIGH, :d].max(axis=0)
            with np.errstate(all="ignore"):
                sums, squares, absolute = slabs[:, moments.SUM :, :d].sum(axis=0)
        if not np.isfinite(sums).all():
            self.check_finite()
        return Moments(unit, padded[:d], weights.sum() if len(weights) else n, low, high, sums, squares, absolute)

    def euclidean_points(self, space: Space, algorithm: str, memory: MemoryPlan) -> "DensePoints":
        return DensePoints(self, space, algorithm, memory)


def joined(parts: Sequence[np.ndarray], weights: np.ndarray) -> DenseSource:
    """Rows drawn from checked ones. Their weights stand for many rows each, so the limit on a user's does not apply."""
    source = DenseSource(parts[0] if len(parts) == 1 else np.concatenate(parts))
    source.sample_weight = weights_for_kernels(weights)
    return source


class ArrayPoints(LocalPoints):
    """What dense rows in memory offer under any distance."""

    source: DenseSource

    def __init__(self, source: DenseSource, space: Space, algorithm: str, memory: MemoryPlan = UNPLANNED) -> None:
        self.source, self.space, self.algorithm = source, space, algorithm
        self.n, self.sample_weight = source.shape[0], source.sample_weight
        self.layout = Layout(source.X, space, memory=memory)
        if space.objective.normalizes_rows:
            squares = distances_to(self.layout, space.pad(np.zeros((1, 1))), np.zeros(self.n, np.int32))
            if not np.isfinite(squares).all():
                source.check_finite()
            self.layout = Layout(source.X, space, self.normalising_factors(squares), memory)
        self.row_cost, self.row_bytes = space.d / LANES, space.d * source.X.itemsize

    def careful_lengths(self, indices: np.ndarray) -> np.ndarray:
        gains = np.sqrt(self.space.feature_weights)
        parts = np.array_split(indices, 1 + len(indices) * self.space.d // _SLAB_CELLS)
        return np.concatenate([np.hypot.reduce(self.layout.values(part) * gains, 1, initial=0) for part in parts])

    def rows(self, indices: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.source.X[indices])

    def from_rows(self, parts: Sequence[np.ndarray], weights: np.ndarray) -> LocalPoints:
        return joined(parts, weights).bind(self.space, self.algorithm)

    def values(self, indices: np.ndarray) -> np.ndarray:
        return self.space.pad(self.layout.values(indices))


class DensePoints(ArrayPoints):
    """Dense rows under the squared Euclidean distance, with the fast labellers."""

    def assigner(self, k: int, near_convergence: bool = False) -> LocalAssigner:
        labeller = (LazyLabeller if near_convergence else choose_labeller)(self.layout, k, self.algorithm)
        return LocalAssigner(self.layout, self.sample_weight, labeller, k)

    def step_once(self, centers: np.ndarray, before: np.ndarray | None, kept: Any) -> tuple[np.ndarray, Totals, Any]:
        """It returns running totals, which the next call updates from the rows that have moved."""
        layout, k = self.layout, len(centers)
        labeller = choose_labeller(layout, k, self.algorithm, once=True)
        labeller.label(centers, centers)
        if kept is None:
            running = new_running_totals(self.n, layout.d, k)
        else:
            running = kept._replace(counted=np.full(round_up(self.n), -1, np.int32))
            running.counted[: self.n] = before
        pool = pool_for(self.n * (layout.d + 20) / 8)
        update_totals(pool, layout.rows, self.sample_weight, centers, self.space.weights, labeller.labels, running)
        labels, totals = labeller.labels[: self.n], Totals(running.sums[0], running.statistics[0])
        if kept is None and before is not None:  # To fresh totals, every row has arrived.
            totals.arrivals[:] = self._arrivals(labels, before, k)
        return labels, totals, running._replace(counted=np.zeros(0, np.int32))

    def totals_of(self, indices: np.ndarray | slice, labels: np.ndarray, centers: np.ndarray) -> Totals:
        """Of the rows at `indices`, with these labels."""
        running = new_running_totals(self.n, self.space.d, len(centers))
        all_labels = running.counted.copy()
        all_labels[indices] = labels
        pool = pool_for(len(labels) * (self.space.d + 8))
        update_totals(pool, self.layout.rows, self.sample_weight, centers, self.space.weights, all_labels, running)
        return Totals(running.sums[0], running.statistics[0])

    def prefers_encoded(self, k: int, m: int) -> bool:
        """Whether centres that are encoded already would be the quickest way to the m nearest."""
        most_rows = min(SMALL_BATCH, _SET_UP_ROWS + _SET_UP_PRODUCTS / (k * self.space.d))
        return m > 1 or (self.n <= most_rows and self._direct_work(k) > _ENCODED_CALL_WORK)

    def _direct_work(self, k: int) -> float:
        return self.n * k * (self.space.d / 2 + 16)

    def nearest(self, centers: np.ndarray | EncodedCenters) -> np.ndarray:
        if isinstance(centers, EncodedCenters):
            labels, _, finite = find_nearest(self.layout.rows, centers, 1, needs_costs=False)
            labels = labels.reshape(self.n)
        elif self.n <= 4 or self._direct_work(len(centers)) < _DIRECT_WORK:
            labels = np.empty(self.n, np.int32)
            finite = label_directly(self.layout.rows, centers, self.space.weights, labels)
        else:
            labeller = choose_labeller(self.layout, len(centers), self.algorithm, once=True)
            finite, labels = labeller.label(centers, centers), labeller.labels[: self.n]
        if not finite:
            self.source.check_finite()
        return self.final_labels(labels)

    def cheapest_centers(self, centers: np.ndarray, m: int, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.nearest_centers(encode_centers(centers, self.space, self.layout.quick_frame, m, prices), m)

    def nearest_centers(self, centers: np.ndarray | EncodedCenters, m: int) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(centers, EncodedCenters):
            if m == 1:
                labels = self.nearest(centers)
                return labels[:, None], self.own_distances(centers, labels)[:, None]
            centers = encode_centers(centers, self.space, self.layout.quick_frame, m)
        labels, squares, finite = find_nearest(self.layout.rows, centers, m)
        if not finite:
            self.source.check_finite()
        return labels, squares

    def distances(self, centers: np.ndarray, dtype: Any) -> np.ndarray:
        space, k = self.space, len(centers)
        work = 2 * self.n * round_up(k) * (space.d + 16) / LANES
        pool, not_finite = pool_for(work), np.zeros(1, np.int64)
        panels, norms = aligned((-(-k // LANES), space.d, LANES), np.float64), np.zeros(round_up(k))
        staged = aligned((int(pool[SIZE]) * pairwise.BLOCK, len(space.weights) + 8), np.float64)
        frame, out = self.layout.frame_with(1.0), np.empty((self.n, k), dtype)
        for span in spans(-(-self.n // pairwise.BLOCK), work, pool):
            pairwise.all_distances(
                pool, self.layout.rows, centers, space.weights, frame, panels, norms, staged,
                space.objective.takes_root, space.distance_factor, out, not_finite, *span,
            )  # fmt: skip
        if not_finite[0]:
            self.source.check_finite()
        out[self.directionless] = 1
        return out

    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return distances_to(self.layout, centers, labels)

    def plusplus(self, first: int, draws: np.ndarray) -> np.ndarray:
        return greedy_rows(self.layout, self.sample_weight, first, draws)
