"""Dense rows of which some have missing cells. The complete ones keep the fast labellers."""

import copy
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from fastkm.backends.totals import FarRows, Totals
from fastkm.core.lazy import lazy
from fastkm.core.memory import MemoryPlan
from fastkm.core.validation import not_finite_error
from fastkm.kernels.dense.frame import GAIN, ORIGIN
from fastkm.kernels.dense.reduce import ARRIVED, N_STATISTICS, slab_count
from fastkm.kernels.dense.rows import EXACT_LANES, NO_VALUES, SelectedRows, view_rows
from fastkm.kernels.gaps import exact, scan, survey
from fastkm.kernels.gaps import totals as gap_totals
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.objectives.space import Space

from .choice import choose_labeller
from .layout import Layout
from .points import ArrayPoints, DensePoints, DenseSource

# On fewer cells, or with a smaller share of complete rows, one scan of all rows is quicker than two assigners.
_LEAST_SPLIT_CELLS, _LEAST_SPLIT_SHARE = 1 << 13, 0.1
# Complete rows stand for all in seeding and training if they have this share of the weight.
_LEAST_STANDING_SHARE = 0.5
_PART_CELLS = 1 << 18
_FRAME_CENTERS = 16
_MOST_PATTERN_WIDTH, _LEAST_PATTERN_ROWS = 4, 4096
_ROWS_PER_CLUSTER_OF_TWO_SLABS = 16
_ALL_CENTERS = np.zeros((0, 0), np.int32)


def row_flags(source: DenseSource, space: Space) -> np.ndarray:
    """Each row's flags, as in `kernels.gaps.survey`. Refuses infinity."""
    X, flags = source.X, np.empty(len(source.X), np.uint8)
    survey.flag_rows(pool_for(len(X) * (X.shape[1] + 8)), view_rows(X), space.weights, flags)
    if X.dtype == np.float16 or flags.max() >= survey.HAS_INFINITY:  # The kernels read float16's infinity as NaN.
        refuse_infinity(source)
    return flags


def refuse_infinity(source: DenseSource) -> None:
    X, step = source.X, 1 + _PART_CELLS // source.shape[1]
    for start in range(0, len(X), step):
        for i, j in np.argwhere(np.isinf(X[start : start + step]))[:1]:
            raise not_finite_error(np.inf, source.first_row + start + i, j, source.names)


class GappedPoints(ArrayPoints):
    """A row without a usable cell has weight 0, label -1, and NaN for a distance."""

    def __init__(
        self, source: DenseSource, space: Space, algorithm: str, memory: MemoryPlan, flags: np.ndarray
    ) -> None:
        super().__init__(source, space, algorithm, memory)
        self._flags, self._memory = flags, memory
        if flags.max() >= survey.IS_UNUSABLE:
            self.sample_weight = self.weights * (flags < survey.IS_UNUSABLE)
        n_complete = self.n - np.count_nonzero(flags)
        self.is_split = source.X.size >= _LEAST_SPLIT_CELLS and n_complete >= _LEAST_SPLIT_SHARE * self.n
        #: The rows that the kernels for missing cells work on.
        self.listed = np.flatnonzero(flags == survey.HAS_GAP if self.is_split else flags <= survey.HAS_GAP)
        self.listed = self.listed.astype(np.int32)
        self.listed_weights = self.sample_weight[self.listed] if len(self.sample_weight) else self.sample_weight

    @lazy
    def complete_indices(self) -> np.ndarray:
        return np.flatnonzero(self._flags == 0).astype(np.int32)

    @lazy
    def complete(self) -> DensePoints:
        source, indices = copy.copy(self.source), self.complete_indices
        source.X, source.shape = cast(Any, SelectedRows(source.X, indices)), (len(indices), self.space.d)
        source.sample_weight = source.sample_weight[indices] if len(source.sample_weight) else source.sample_weight
        return DensePoints(source, self.space, self.algorithm, self._memory)

    def complete_rows_suffice(self, count: int) -> bool:
        """Whether they are most of the weight, and at least `count`."""
        if not len(self.sample_weight):
            return len(self.complete_indices) >= max(count, _LEAST_STANDING_SHARE * self.n)
        weights = self.sample_weight[self.complete_indices]
        share = float(weights.sum() / self.sample_weight.sum())
        return int(np.count_nonzero(weights)) >= count and share >= _LEAST_STANDING_SHARE

    def values(self, indices: np.ndarray) -> np.ndarray:
        """With the column's mean in each missing cell, since a centre needs a value there."""
        values = self.layout.values(indices)
        return self.space.pad(np.where(np.isnan(values), self.space.column_means * self.space.unit, values))

    def plusplus(self, first: int, draws: np.ndarray) -> np.ndarray:
        """Among the complete rows if they suffice: a row that is filled with means may lie far from every cluster."""
        if self.complete_rows_suffice(2 * len(draws)):
            places = self.complete.positive()[0]
            first = places[np.searchsorted(self.complete_indices[places], first) % len(places)]
            return self.complete_indices[self.complete.plusplus(first, draws)]
        filled = DenseSource(self.space.external(self.values(np.arange(self.n))))
        filled.sample_weight = self.sample_weight
        return DensePoints(filled, self.space, self.algorithm).plusplus(first, draws)

    def assigner(self, k: int, near_convergence: bool = False) -> "GappedAssigner":
        return GappedAssigner(self, k, near_convergence)

    def joined(self, of_listed: np.ndarray, of_complete: Any, of_unusable: float) -> np.ndarray:
        """An array with an item for every row."""
        out = np.full((self.n, *of_listed.shape[1:]), of_unusable, of_listed.dtype)
        out[self.listed] = of_listed
        if self.is_split:
            out[self.complete_indices] = of_complete
        return out

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        labeller = GapLabeller(self, len(centers), prune=False)
        labeller.label(centers)
        return self.joined(labeller.labels, self.is_split and self.complete.nearest(centers), -1)

    def _measure(self, listed: np.ndarray, centers: np.ndarray, chosen: np.ndarray = _ALL_CENTERS) -> np.ndarray:
        out = np.empty((len(listed), chosen.shape[1] or len(centers)))
        pool = pool_for(out.size * (self.space.d / 2 + 10))
        exact.measure_rows(pool, self.layout.rows, listed, centers, self.space.weights, chosen, out)
        return out

    def _tables(self, centers: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """The squared distances to all centres, for a few of the listed rows at a time."""
        step = 1 + _PART_CELLS // len(centers)
        for first in range(0, len(self.listed), step):
            yield slice(first, first + step), self._measure(self.listed[first : first + step], centers)

    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        chosen = np.maximum(labels, 0, dtype=np.int32)[:, None]
        return self._measure(np.arange(self.n, dtype=np.int32), centers, chosen)[:, 0]

    def nearest_centers(self, centers: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
        if m == 1:
            labels = self.nearest(centers)
            return labels[:, None], np.where(labels < 0, np.nan, self.own_distances(centers, labels))[:, None]
        labels, squares = np.empty((len(self.listed), m), np.int32), np.empty((len(self.listed), m))
        for part, table in self._tables(centers):
            labels[part] = table.argsort(kind="stable")[:, :m]
            squares[part] = np.take_along_axis(table, labels[part], 1)
        others = self.complete.nearest_centers(centers, m) if self.is_split else (None, None)
        return self.joined(labels, others[0], -1), self.joined(squares, others[1], np.nan)

    def distances(self, centers: np.ndarray, dtype: Any) -> np.ndarray:
        out = np.full((self.n, len(centers)), np.nan, dtype)
        for part, table in self._tables(centers):
            out[self.listed[part]] = self.space.distances(table)
        step = max(1024, _PART_CELLS // len(centers))
        for first in range(0, len(self.complete_indices) if self.is_split else 0, step):
            indices = self.complete_indices[first : first + step]
            out[indices] = DensePoints(DenseSource(self.rows(indices)), self.space, "auto").distances(centers, dtype)
        return out

    @lazy
    def patterns(self) -> list[tuple[np.ndarray, Layout]]:
        """The places of the listed rows that lack the same columns, and a copy in which those have no weight."""
        rows, space, patterns = self.source.X[self.listed], self.space, []
        codes = np.isnan(rows).view(np.uint8) @ (1 << np.arange(space.d, dtype=np.uint8))
        for code in np.flatnonzero(np.bincount(codes)):
            places, weights = np.flatnonzero(codes == code), space.pad(space.weights[None, : space.d])[0]
            part, is_missing = rows[places], np.isnan(rows[places[0]])
            part[:, is_missing] = weights[: space.d][is_missing] = 0
            patterns.append((places, Layout(part, space.replace(weights=weights), memory=self._memory)))
        return patterns

    def totals_of(self, indices: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> Totals:
        """Of the rows at `indices`, with these labels."""
        all_labels = np.full(self.n, -1, np.int32)
        all_labels[indices] = labels
        totals = GapTotals(self, len(centers)).update(all_labels[self.listed], centers)
        if not self.is_split:
            return totals
        labels = all_labels[self.complete_indices]
        return totals.merge(self.complete.totals_of(np.flatnonzero(labels >= 0), labels[labels >= 0], centers))


class GapLabeller:
    """Labels the listed rows of `GappedPoints`. If `prune`, it keeps bounds from one call to the next."""

    def __init__(self, points: GappedPoints, k: int, prune: bool) -> None:
        self._points, n = points, len(points.listed)
        self.labels, self._n_panels = np.full(n, -1, np.int32), -(-int(k) // scan.PANEL)
        # The bounds may take the listed rows' share of the budget.
        affordable = min(scan.MOST_GROUPS, points.layout.budget // (4 * points.n) - 1)
        self._prune = prune and affordable > 0
        self._shift = ((self._n_panels - 1) // max(affordable, 1)).bit_length()
        self._groups: scan.Groups | None = None

    def release_buffers(self) -> None:
        self._groups = None
        vars(self).pop("_bounds", None)

    def _start(self, centers: np.ndarray) -> scan.Groups:
        """In a frame about the centres, which affects speed only."""
        space, (k, width), n_panels = self._points.space, centers.shape, self._n_panels
        some, frame = np.sort(centers[:: -(-k // _FRAME_CENTERS)], axis=0), np.empty((2, width))
        frame[ORIGIN], frame[GAIN] = some[len(some) // 2], np.sqrt(space.weights)
        spread = ((some[-1 - len(some) // 4] - some[len(some) // 4]) * frame[GAIN]).max()
        zoom = 2.0 ** -min(max(math.frexp(spread)[1], -400), 400)
        frame[GAIN] *= zoom
        panels = aligned((n_panels, space.d, scan.VECTORS, LANES), np.float32, np.empty)
        panels[-1], n_groups = np.inf, (n_panels - 1 >> self._shift) + 1
        n = len(self.labels) * self._prune
        self._bounds = scan.Bounds(np.zeros(n and n * n_groups + LANES, np.float32), np.zeros(n, np.float32))
        self._work = len(self.labels) * (n_panels * (6 * space.d + 20) + space.d + 80)
        self._pool, stride = pool_for(self._work), scan.BLOCK + 4  # Spare slots keep the threads' cache lines apart.
        n_slots = int(self._pool[SIZE]) * stride
        self._staged = scan.Staged(
            np.empty((n_slots, width), np.float32),
            np.empty((n_slots, width + LANES), np.int32),
            aligned((n_slots, n_panels * scan.VECTORS + 1, LANES), np.float32, np.empty),
            stride,
        )
        travelled = np.zeros(scan.MOST_GROUPS)
        return scan.Groups(
            centers, space.weights, centers.copy(), frame, zoom, panels, self._shift, n_groups, travelled, np.zeros(k)
        )

    def label(self, centers: np.ndarray) -> None:
        groups = self._groups = self._start(centers) if self._groups is None else self._groups._replace(centers=centers)
        scan.place_centers(groups)
        rows, listed = self._points.layout.rows, self._points.listed
        for span in spans(-(-len(listed) // scan.TASK_ROWS), self._work, self._pool):
            scan.label_rows(self._pool, rows, listed, groups, self._staged, self._bounds, self.labels, *span)


class PatternLabeller:
    """Labels the listed rows with an ordinary labeller for each set of missing columns. Narrow rows have few."""

    def __init__(self, points: GappedPoints, k: int) -> None:
        self._parts = [(places, choose_labeller(layout, k, points.algorithm)) for places, layout in points.patterns]
        self.labels, self._previous = np.empty(len(points.listed), np.int32), NO_VALUES

    def label(self, centers: np.ndarray) -> None:
        for places, labeller in self._parts:
            labeller.label(centers, self._previous if len(self._previous) else centers)
            self.labels[places] = labeller.labels[: len(places)]
        self._previous = centers.copy()

    def release_buffers(self) -> None:
        for _, labeller in self._parts:
            labeller.release_buffers()


class GapTotals:
    """The running totals of the listed rows of `GappedPoints`."""

    def __init__(self, points: GappedPoints, k: int) -> None:
        n, d, width = len(points.listed), points.space.d, round_up(points.space.d, EXACT_LANES)
        n_slabs = 1 + max(slab_count(n, d, k), 1 + (n > _ROWS_PER_CLUSTER_OF_TWO_SLABS * k))
        self._points, self._pool = points, pool_for(n * (d + 20) / 2)
        # Spare clusters keep the slabs of two threads out of each other's cache lines.
        self._running = gap_totals.RunningTotals(
            np.zeros((n_slabs, k + 1, gap_totals.N_PARTS, width)),
            np.zeros((n_slabs, k + 2, N_STATISTICS)),
            np.zeros((k, width)),
            np.full(n, -1, np.int32),
            np.zeros(1, np.int64),
        )

    def update(self, labels: np.ndarray, centers: np.ndarray) -> Totals:
        """Those of these labels, where -1 leaves a row out."""
        points, running = self._points, self._running
        sums, statistics = running.sums[0, : len(centers)], running.statistics[0, : len(centers)]
        arguments = points.layout.rows, points.listed, points.listed_weights, labels, centers, points.space.weights
        gap_totals.update_totals(self._pool, *arguments, running)
        if running.is_stale[0]:
            arrivals = statistics[:, ARRIVED].copy()
            sums[:], statistics[:], running.counted[:] = 0, 0, -1
            gap_totals.update_totals(self._pool, *arguments, running)
            statistics[:, ARRIVED], running.is_stale[0] = arrivals, 0
        cell_weights = sums[:, gap_totals.CELL_WEIGHT] + sums[:, gap_totals.CELL_WEIGHT + 1]
        return Totals(sums[:, : gap_totals.CELL_WEIGHT].copy(), statistics, cell_weights)


class GappedAssigner:
    """Adds the totals of the listed rows to those of an ordinary assigner for the complete ones."""

    def __init__(self, points: GappedPoints, k: int, near_convergence: bool) -> None:
        # Bounds rule out little among many centres in so few dimensions, where boxes rule out most.
        is_narrow = points.space.d <= _MOST_PATTERN_WIDTH and k > LANES
        by_pattern = is_narrow and _LEAST_PATTERN_ROWS <= len(points.listed) <= points.n / 2
        self._labeller = (
            PatternLabeller(points, k) if by_pattern else GapLabeller(points, k, points.algorithm != "lloyd")
        )
        self._points, self._totals = points, GapTotals(points, k)
        self._of_complete = points.complete.assigner(k, near_convergence) if points.is_split else None

    @property
    def labels(self) -> np.ndarray:
        return self._points.joined(self._labeller.labels, self._of_complete and self._of_complete.labels, -1)

    def step(self, centers: np.ndarray) -> Totals:
        self._labeller.label(centers)
        self._centers, totals = centers, self._totals.update(self._labeller.labels, centers)
        return totals if self._of_complete is None else totals.merge(self._of_complete.step(centers))

    def farthest(self, count: int) -> FarRows:
        points, labels = self._points, self.labels
        return points.farthest(points.own_distances(self._centers, labels), labels, count)

    def release_buffers(self) -> None:
        self._labeller.release_buffers()
        if self._of_complete is not None:
            self._of_complete.release_buffers()
