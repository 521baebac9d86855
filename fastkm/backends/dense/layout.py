"""Dense rows in a space, and the forms of them that assigners share between restarts."""

import math
from typing import Any

import numpy as np

from fastkm.core.lazy import lazy
from fastkm.core.memory import UNPLANNED, MemoryPlan
from fastkm.kernels.dense import frame
from fastkm.kernels.dense.rows import NO_VALUES, Rows, view_rows
from fastkm.kernels.narrow import curve, tiles
from fastkm.kernels.narrow.scan import Tiled
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.threads.limits import pool_for
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide.row_codes import Codes
from fastkm.objectives.space import Space

NO_ORDER = np.zeros(0, np.int32)
NO_BOXES = np.zeros((0, 2, 0), np.float32)

_FRAME_ROWS = 64
# Rows are sorted in stretches of this many, so that the labels of a stretch stay in the cache.
_SORTED_ROWS = 1 << 21


class Layout:
    def __init__(
        self, X: np.ndarray, space: Space, factors: np.ndarray = NO_VALUES, memory: MemoryPlan = UNPLANNED
    ) -> None:
        self.X, self.space, self.factors, self._memory = X, space, factors, memory
        self.n, self.d = X.shape
        self.rows = view_rows(X, space.unit, factors)
        #: The encoded rows that the last wide labeller kept, and the largest k at which 8 bits did not pay.
        self.codes: Codes | None = None
        self.bytes_failed_at = 0
        self._is_single = X.dtype == np.float32 and space.unit == 1 and not len(factors)

    @property
    def budget(self) -> int:
        """Bytes that an assigner may keep, beside the labels."""
        return self._memory.cache_bytes(self.n, self.d, self.X.itemsize)

    def values(self, indices: Any) -> np.ndarray:
        """Some rows in internal units."""
        values = np.multiply(self.X[indices], self.space.unit, dtype=np.float64, order="C")  # Sums follow the order.
        return values * self.factors[indices, None] if len(self.factors) else values

    def frame_with(self, zoom: float | None) -> np.ndarray:
        """A frame about the bulk of the rows. It affects speed only, so a few rows can choose it."""
        gains = np.sqrt(self.space.weights[: self.d])
        n_rows = _FRAME_ROWS if self.n > _FRAME_ROWS**2 * 4 else _FRAME_ROWS // 4
        sample = self.values(slice(None, None, -(-self.n // n_rows)))
        sample.sort(axis=0)
        bulk = sample[len(sample) // 8 : len(sample) - len(sample) // 8]
        result = aligned((2, len(self.space.weights)), np.float64)
        with np.errstate(all="ignore"):  # The kernels report values that are not finite.
            origin = bulk.sum(axis=0) / len(bulk)
            result[frame.ORIGIN, : self.d] = origin.astype(np.float32) if self._is_single else origin
            if zoom is None:
                spread = ((bulk[-1] - bulk[0]) * gains).max() or (np.abs(sample[[0, -1]]) * gains).max()
                zoom = 2.0 ** -min(max(math.frexp(spread)[1], -400), 400)
        result[frame.GAIN, : self.d] = gains * zoom
        return result

    @lazy
    def frame(self) -> np.ndarray:
        return self.frame_with(None)

    @lazy
    def quick_frame(self) -> np.ndarray:
        """For labelling alone. Seeds would otherwise depend on the order that X is stored in."""
        return frame.with_singles(self.frame) if self._is_single else self.frame

    def new_labels(self, step: int) -> np.ndarray:
        """Only the padding is set, so that the threads are the first to touch the rest."""
        labels = np.empty(round_up(self.n, step), np.int32)
        labels[self.n :] = -1
        return labels

    def new_tiles(self, n_rows: int, dtype: Any = np.float32) -> np.ndarray:
        return aligned((-(-n_rows // tiles.TILE), self.d, tiles.TILE), dtype, np.empty)

    def fill(self, out: np.ndarray, rows: Rows, order: np.ndarray = NO_ORDER, boxes: np.ndarray = NO_BOXES) -> Tiled:
        boxes = boxes.astype(out.dtype, copy=False)
        tiles.fill_tiles(pool_for(rows.n * round_up(self.d)), rows, order, self.frame, out, boxes)
        return Tiled(out, order, boxes)

    @lazy
    def tiled(self) -> Tiled:
        return self.fill(self.new_tiles(self.n), self.rows)

    @lazy
    def sorted_tiles(self) -> Tiled:
        """Tiles along a space-filling curve, with their bounding boxes."""
        values = self.fill(self.new_tiles(self.n), self.rows).tiles
        n_tiles = len(values)
        # The curve spans the bulk of the rows, so that an outlier cannot squeeze them into one cell.
        sample = np.sort(values[:: -(-n_tiles // 512), :, ::16].transpose(1, 0, 2).reshape(self.d, -1))
        low, high = sample[:, sample.shape[1] // 200], sample[:, -1 - sample.shape[1] // 200]
        pool, order = pool_for(30 * self.n), np.empty(self.n, np.int32)
        keys = np.empty((2, min(n_tiles * tiles.TILE, _SORTED_ROWS)), np.int64)
        counts = np.empty((pool[SIZE], curve.DIGITS), np.int64)
        with np.errstate(all="ignore"):
            side = float((high - low).max()) or 1.0
            corner = low - np.float32(side / 4)
        for start in range(0, self.n, _SORTED_ROWS):
            part, first = order[start : start + _SORTED_ROWS], start // tiles.TILE
            stretch = values[first : first + _SORTED_ROWS // tiles.TILE]
            curve.sort_along_curve(pool, stretch, start, corner, 1.5 * side, keys, counts, part)
        boxes = np.empty((n_tiles + -(-n_tiles // tiles.BUNDLE), 2, self.d), np.float32)
        return self.fill(values, self.rows, order, boxes)
