"""Sparse rows in a space: their labels and distances for any centres."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastkm.core.lazy import lazy
from fastkm.kernels.dense.rows import EXACT_LANES, NO_VALUES
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.sparse import distances as sparse_distances
from fastkm.kernels.sparse import rows as sparse_rows
from fastkm.kernels.sparse.panel import WIDTH
from fastkm.kernels.sparse.recheck import ShortCenters, recheck_rows, recheck_short_centers
from fastkm.kernels.sparse.rows import BLOCK, UNDERFLOW, WORD_COLUMNS, Centers, SparseRows
from fastkm.kernels.sparse.scan import Candidates, Ranges, screen_rows
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.objectives.space import Space

# Reading one value of a centre at random costs about as much as copying this many to a panel.
_CELLS_PER_VALUE = 2
# Listing the centres' values costs about as much as rechecking this many pairs of a row and a centre.
_MANY_TIES = 5000
# Short centres have values in at most this many vectors of columns, on average.
_MOST_SHORT_VECTORS = 32
# With squared norms and stored values a row up to this, the screen's bounds on a distance lie less than 1/2 apart.
_SMALL = 500


def view_sparse_rows(matrix: Any, squares: np.ndarray = NO_VALUES) -> SparseRows:
    """A canonical CSR matrix in the one form that the kernels compile for, whether or not it is writable."""
    starts = np.ascontiguousarray(matrix.indptr, np.int32 if len(matrix.data) < 2**31 else np.int64).view()
    columns, values = np.ascontiguousarray(matrix.indices, np.int32).view(), np.ascontiguousarray(matrix.data).view()
    starts.flags.writeable = columns.flags.writeable = values.flags.writeable = False
    return SparseRows(starts, columns, values, NO_VALUES, squares)


def as_csr(rows: SparseRows, d: int) -> Any:
    """The stored values as a read-only SciPy matrix."""
    return sparse.csr_array((rows.values, rows.columns, rows.starts), shape=(len(rows.starts) - 1, d))


def prepare_centers(centers: np.ndarray | Centers, space: Space) -> Centers:
    """Internal centres with their norms and the places of their zeros. The result serves any rows, on any thread."""
    if isinstance(centers, Centers):
        return centers
    k, width = centers.shape
    occupied = np.empty((k, -(-width // WORD_COLUMNS)), np.int64)
    prepared = Centers(centers, space.weights, np.zeros(round_up(k, WIDTH)), np.empty(k, bool), occupied)
    sparse_rows.center_norms(pool_for(centers.size / 2), prepared)
    return prepared


def short_centers(centers: Centers) -> ShortCenters | None:
    """The centres as lists of their nonzero values, unless one has too many."""
    k = len(centers.values)
    is_occupied = np.unpackbits(centers.occupied.view(np.uint8), axis=1, bitorder="little").view(bool)
    if np.count_nonzero(is_occupied) > _MOST_SHORT_VECTORS * k:
        return None
    owners, vectors = np.divmod(np.flatnonzero(is_occupied), is_occupied.shape[1])
    values = centers.values.reshape(k, -1, EXACT_LANES)[owners, vectors]
    lanes, entries = np.nonzero(values.T)  # Sorted by lane, then by centre, then by column.
    owners, columns, values = owners[entries], vectors[entries] * EXACT_LANES + lanes, values[entries, lanes]
    lists = lanes * k + owners
    places = np.arange(len(lists)) - np.searchsorted(lists, lists)
    if (depth := places.max(initial=0) + 1) > 2 * _MOST_SHORT_VECTORS:
        return None
    tables = aligned((3, -(-k // LANES), EXACT_LANES, depth, LANES), np.float64)
    tables[0] = -1
    with np.errstate(over="ignore"):
        squares = centers.weights[columns] * values * values
    tables[:, owners // LANES, lanes, places, owners % LANES] = columns, values, squares
    return ShortCenters(tables[0], tables[1], tables[2], (tables[0] >= 0).any(axis=3).sum(axis=2))


def _are_small_integers(values: np.ndarray, squared_norms: np.ndarray) -> bool:
    parts = np.array_split(values.ravel(), 1 + values.size // 2**15)  # Small temporaries stay in the cache.
    return bool(squared_norms.max() <= _SMALL) and all((part == np.rint(part)).all() for part in parts)


class SparseLayout:
    def __init__(self, stored: SparseRows, space: Space, factors: np.ndarray | None = None) -> None:
        """Each stored row counts as multiplied by its factor, which by default is the space's unit."""
        self.space, self.n = space, len(stored.starts) - 1
        factors = np.array([space.unit]) if factors is None else factors
        self.rows = SparseRows(stored.starts, stored.columns, stored.values, factors, np.empty(self.n))
        self._extremes = np.empty((-(-self.n // BLOCK), 2))
        sparse_rows.row_norms(self.pool(), self.rows, space.weights, self._extremes)

    def pool(self, k: int = 0) -> np.ndarray:
        """For a pass over the rows, and over k centres."""
        return pool_for(4 * len(self.rows.values) + 20 * self.n + k * self.space.d / 2)

    def _scaled(self, indices: Any) -> Any:
        part = sparse.csr_array(as_csr(self.rows, self.space.d)[indices], dtype=np.float64)
        part.data = part.data * np.repeat(self.rows.factors.take(indices, mode="clip"), np.diff(part.indptr))
        return part

    def values(self, indices: np.ndarray) -> np.ndarray:
        """Some rows in internal units, padded as centres are."""
        part, out = self._scaled(indices).tocoo(), aligned((len(indices), len(self.space.weights)), np.float64)
        out[part.row, part.col] = part.data
        return out

    @lazy
    def euclidean_matrix(self) -> Any:
        """A copy without stored zeros, with the feature weights multiplied in, and scaled to a largest norm of 1."""
        matrix = self._scaled(np.arange(self.n))
        matrix.data *= (np.sqrt(self.space.weights) / (math.sqrt(self.rows.squares.max()) or 1.0))[matrix.indices]
        matrix.eliminate_zeros()
        return matrix

    @lazy
    def euclidean_rows(self) -> SparseRows:
        squares = np.zeros(round_up(self.n))
        squares[: self.n] = self.rows.squares / (self.rows.squares.max() or 1.0)
        return view_sparse_rows(self.euclidean_matrix, squares=squares)

    def own_distances(self, centers: Centers, labels: np.ndarray, exact_above: float = np.inf) -> np.ndarray:
        out = np.empty(self.n)
        sparse_rows.own_distances(self.pool(), self.rows, centers, labels, exact_above, out)
        return out

    def _scans(self, k: int) -> list[tuple[np.ndarray, int, int]]:
        """A pool and a range of blocks for each kernel call."""
        # Every call fills the panels again, so a range must be long beside that.
        work = -(-k // WIDTH) * (4 * len(self.rows.values) + 60 * self.n)
        pool = self.pool(k)
        n_blocks = -(-self.n // BLOCK)
        return [(pool, *span) for span in spans(n_blocks, work / (2 + k * self.space.d / 2e7), pool)]

    def label(self, centers: Centers, labels: np.ndarray) -> None:
        """Write each row's nearest centre, the lowest index on a tie. `labels` is padded to a multiple of LANES."""
        is_screened = _CELLS_PER_VALUE * (len(self.rows.values) + self.n) >= self.space.d
        if is_screened:
            self._screen(centers, labels)
        else:  # So few rows do not repay a panel, and every centre is a candidate.
            labels[:] = self._candidates.lanes[:] = self._candidates.panels[:] = -1
        undecided = (labels[: self.n] < 0).nonzero()[0]
        has_many_ties = len(undecided) * len(centers.values) > centers.occupied.size + _MANY_TIES
        short = short_centers(centers) if has_many_ties else None
        if short and is_screened and _are_small_integers(short.values, centers.squares) and self._has_small_integers:
            # The distances are whole numbers and the screen errs by less than 1, so its candidates are tied.
            np.maximum(labels[: self.n], ~labels[: self.n], out=labels[: self.n])
        elif len(undecided):
            self._recheck(centers, short, undecided, labels)

    def _screen(self, centers: Centers, labels: np.ndarray) -> None:
        k, d = centers.values.shape
        panel = self._panel_memory[: d * (LANES if k <= LANES else WIDTH)].reshape(d, -1)
        low, high, squares = float(self._extremes.min()), float(self._extremes.max()), centers.squares[:k]
        ranges = Ranges(
            row_value=max(-low, high, UNDERFLOW),
            root_weight=self._root_weight,
            center_norm=math.sqrt(squares.max() + UNDERFLOW),
            least_square=float(squares.min()),
            is_signed=low < 0 or bool(centers.is_signed.any()),
        )
        for pool, first, end in self._scans(k):
            screen_rows(pool, self.rows, centers, ranges, panel, self._candidates, labels, first, end)

    def _recheck(self, centers: Centers, short: ShortCenters | None, indices: np.ndarray, labels: np.ndarray) -> None:
        work = len(indices) * len(centers.values) * 4 * (4 + len(self.rows.values) / self.n)
        pool = pool_for(work)
        for first, end in spans(len(indices), work, pool):
            if short:
                recheck_short_centers(pool, self.rows, centers, short, self._candidates, indices[first:end], labels)
            else:
                recheck_rows(pool, self.rows, centers, self._candidates, indices[first:end], labels)

    @lazy
    def _candidates(self) -> Candidates:
        return Candidates(*(np.empty(round_up(self.n), dtype) for dtype in ("f4", "f4", "i4", "i4")))

    @lazy
    def _panel_memory(self) -> np.ndarray:
        return aligned((len(self.space.weights) * WIDTH,), np.float32, np.empty)

    @lazy
    def _root_weight(self) -> float:
        return math.sqrt(self.space.weights.max())

    @lazy
    def _has_small_integers(self) -> bool:
        rows, weights = self.rows, self.space.weights[: self.space.d]
        is_unscaled = bool((weights == 1).all() and (rows.factors == 1).all())
        return is_unscaled and _are_small_integers(rows.values, rows.squares) and np.diff(rows.starts).max() <= _SMALL

    def distances(self, centers: Centers, root: bool, scale: float, dtype: Any) -> np.ndarray:
        k = len(centers.values)
        panel, out = aligned((len(self.space.weights), WIDTH), np.float64, np.empty), np.empty((self.n, k), dtype)
        for pool, first, end in self._scans(k):
            sparse_distances.all_distances(pool, self.rows, centers, panel, root, scale, out, first, end)
        return out

    def nearest_centers(self, centers: Centers, m: int) -> tuple[np.ndarray, np.ndarray]:
        panel = aligned((len(self.space.weights), WIDTH), np.float64, np.empty)
        labels, distances = np.empty((self.n, m), np.int32), np.empty((self.n, m))
        for pool, first, end in self._scans(len(centers.values)):
            sparse_distances.nearest_centers(pool, self.rows, centers, panel, labels, distances, first, end)
        return labels, distances
