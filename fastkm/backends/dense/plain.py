"""Dense rows under an objective with its own distance or update, which the plain assigner serves."""

from typing import Any

import numpy as np

from fastkm.backends.totals import FarRows, Totals
from fastkm.kernels.dense.reduce import N_STATISTICS, VALUE, slab_count
from fastkm.kernels.plain import PlainKernels
from fastkm.kernels.simd.memory import round_up
from fastkm.kernels.threads.prange import ChunkedKernel
from fastkm.objectives.space import Space

from .points import ArrayPoints, DenseSource

# Values between the scratch space of two chunks, so that their threads share no cache line.
_GAP = 64


class PlainPoints(ArrayPoints):
    def __init__(
        self, source: DenseSource, space: Space, kernels: PlainKernels, parameters: np.ndarray, n_sums: int
    ) -> None:
        super().__init__(source, space, "auto")
        self._kernels, self._parameters, self._n_sums = kernels, parameters, n_sums
        self.row_cost = space.d

    def _run(self, kernel: ChunkedKernel, n_chunks: int, centers: np.ndarray, n_measured: int, *others: Any) -> None:
        starts = np.arange(n_chunks + 1) * self.n // n_chunks
        scratch = np.empty((n_chunks, round_up(self.space.d) + _GAP + len(centers)))
        work = self.n * (n_measured + 2) * (self.row_cost + 4)
        kernel.run(n_chunks, work, self.layout.rows, (starts, centers, self.space.weights, scratch, *others))

    def assign(self, centers: np.ndarray, labels: np.ndarray) -> tuple[Totals, np.ndarray]:
        """Bring `labels` up to date. Returns the totals, and each row's distance to its centre."""
        k, least = len(centers), np.empty(self.n)
        n_chunks = slab_count(self.n, self.space.d, k)
        sums, statistics = np.zeros((n_chunks, k, self._n_sums)), np.zeros((n_chunks, k, N_STATISTICS))
        arguments = self.weights, self._parameters, labels, least, sums, statistics
        self._run(self._kernels.assign, n_chunks, centers, k, *arguments)
        self._check_finite(least)
        totals = Totals(np.zeros((k, 2, self._n_sums)), statistics.sum(axis=0))
        totals.sums[:, VALUE] = sums.sum(axis=0)
        return totals, least

    def _measure(self, centers: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        out, n_chunks = np.empty(chosen.shape), slab_count(self.n, self.space.d, 1)
        self._run(self._kernels.measure, n_chunks, centers, chosen.shape[1], np.array(chosen, np.int32, order="C"), out)
        return out

    def _check_finite(self, distances: np.ndarray) -> None:
        if not np.isfinite(distances).all():
            self.source.check_finite()

    def assigner(self, k: int, near_convergence: bool = False) -> "PlainAssigner":
        return PlainAssigner(self)

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        labels = np.full(self.n, -1, np.int32)
        self.assign(centers, labels)
        return labels

    def nearest_centers(self, centers: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
        """It measures a few centres at a time, and merges them with the nearest so far."""
        labels, squares, step = np.empty((self.n, 0), np.int32), np.empty((self.n, 0)), max(m, 4)
        for first in range(0, len(centers), step):
            indices = np.arange(first, min(first + step, len(centers)), dtype=np.int32)
            chosen = np.broadcast_to(indices, (self.n, len(indices)))
            labels, squares = np.hstack([labels, chosen]), np.hstack([squares, self._measure(centers, chosen)])
            order = squares.argsort(kind="stable")[:, :m]
            labels, squares = np.take_along_axis(labels, order, 1), np.take_along_axis(squares, order, 1)
        self._check_finite(squares)
        return np.where(np.isnan(squares), np.int32(-1), labels), squares

    def distances(self, centers: np.ndarray, dtype: Any) -> np.ndarray:
        squares = self._measure(centers, np.broadcast_to(np.arange(len(centers)), (self.n, len(centers))))
        self._check_finite(squares)
        return self.space.distances(squares).astype(dtype, copy=False)

    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._measure(centers, labels[:, None])[:, 0]

    def plusplus(self, first: int, draws: np.ndarray) -> np.ndarray:
        chosen, trials, costs = [], np.array([first]), np.full(self.n, np.inf)
        for quantiles in draws:
            seeds = self.space.project_centers(self.values(trials))
            distances = self._measure(seeds, np.broadcast_to(np.arange(len(seeds)), (self.n, len(seeds))))
            after = np.minimum(distances * self.weights[:, None], costs[:, None])
            best = after.sum(axis=0).argmin()
            chosen.append(trials[best])
            costs = after[:, best]
            running = np.cumsum(costs)
            trials = np.searchsorted(running, quantiles * running[-1], "right").clip(max=self.n - 1)
        return np.array(chosen)


class PlainAssigner:
    """Scans every centre for every row, at every step."""

    def __init__(self, points: PlainPoints) -> None:
        self._points, self.labels = points, np.full(points.n, -1, np.int32)

    def step(self, centers: np.ndarray) -> Totals:
        totals, self._distances = self._points.assign(centers, self.labels)
        return totals

    def farthest(self, count: int) -> FarRows:
        return self._points.farthest(np.nan_to_num(self._distances), self.labels, count)

    def release_buffers(self) -> None:
        """It keeps nothing that only saves time."""
