"""The labeller that scans every centre in 16-bit fixed point, with Hamerly's bound."""

from collections.abc import Callable

import numpy as np

from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import BATCH, LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide.candidates import ACTIVE, N_COUNTS, NOT_FINITE
from fastkm.kernels.wide.fixed_point import NO_SCORE, FixedCenters
from fastkm.kernels.wide.hamerly import MAX_BLOCK, TILE_ROWS, RowState, Scratch, label_by_margins

from . import tuning
from .labeller import Labeller, with_trial
from .layout import Layout
from .screen import recheck_work

_NO_STATE = RowState(np.zeros((0, 0), np.float32), np.zeros(0, np.float32), np.zeros(0, np.float32))


def scoring_work(d: int, k: int) -> float:
    """Of one row against every centre."""
    return k * (d + 6) / 28


def _tiles(n_threads: int, length: int, dtype: type) -> np.ndarray:
    """Flat at first, so that even a small one starts on a cache line."""
    return apart(n_threads, (length * TILE_ROWS,), dtype).reshape(n_threads, -1, TILE_ROWS)


class HamerlyLabeller:
    """Keeps the encoded rows between calls if `keep` and they fit, and their margins if `prune`.

    One scale is too coarse for rows of very different sizes. Once rechecks cost more than scans, `fallback` takes over.
    """

    def __init__(
        self, layout: Layout, k: int, keep: bool, prune: bool, fallback: Callable[[], Labeller] | None = None
    ) -> None:
        self._layout, self._keep, self._prune, self._make_fallback = layout, keep, prune, fallback
        self.fallback: Labeller | None = None
        (n, d), self._is_first, self._excess_work = layout.X.shape, True, 0.0
        self._row_work = 20 + d / 2 + scoring_work(d, k)
        work, n_words, n_places = n * self._row_work, -(-d // 2), round_up(k)
        self._pool = pool_for(work)
        n_threads, self._width = int(self._pool[SIZE]), round_up(d) // 2
        self._block = round_up(min(MAX_BLOCK, -(-n // (4 * n_threads)), int(2e6 * n / work) + 1), TILE_ROWS)
        self._spans = spans(-(-n // self._block), work, self._pool)
        self._fixed = FixedCenters(
            words=np.zeros((-(-k // BATCH), n_words, BATCH), np.float32),
            half_norms=np.full(n_places, NO_SCORE),
            values=aligned((k, round_up(d)), np.float32, np.empty),
            norms=np.empty(k, np.float32),
            drifts=np.empty(k, np.float32),
            losses=np.zeros(n_places, np.float32),
            zoom=np.zeros(1, np.float32),
        )
        self._scratch = Scratch(
            words=apart(n_threads, (TILE_ROWS, self._width), np.float32),
            tile=_tiles(n_threads, self._width, np.float32),
            scores=_tiles(n_threads, BATCH + n_places // BATCH, np.int32),
            candidates=apart(n_threads, (3, n_places + 2 * LANES), np.int32),
            floats=apart(n_threads, (2, max(round_up(d), n_places) + 2 * LANES), np.float32),
            counts=apart(n_threads, (N_COUNTS,), np.int64),
        )
        self.labels = np.zeros(round_up(n), np.int32) if prune else layout.new_labels(LANES)
        self.labels[n:] = -1
        self.state = _NO_STATE

    def _new_state(self) -> RowState:
        layout = self._layout
        n_kept = layout.n * (self._keep and 4 * layout.n * (self._width + self._prune) <= layout.budget)
        if n_kept:  # Codes that another labeller left need not fit beside these.
            layout.codes = None
        return RowState(
            words=aligned((n_kept, self._width), np.float32, np.empty),
            zooms=np.full(self._spans[-1][1], -1, np.float32),
            margins=aligned((len(self.labels) * self._prune,), np.float32),
        )

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        if self.fallback is None and self._scan(centers, previous):
            return not self._scratch.counts[:, NOT_FINITE].any()
        if self.fallback is None:
            assert self._make_fallback is not None
            self.state, self.fallback = _NO_STATE, self._make_fallback()
        is_finite = self.fallback.label(centers, previous)
        self.labels = self.fallback.labels
        return is_finite

    def _scan(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        """False if it gave up."""
        layout, counts = self._layout, self._scratch.counts
        if self.state is _NO_STATE and (self._keep or self._prune):
            self.state = self._new_state()
        parts, self._is_first = with_trial(self._spans, len(counts)) if self._is_first else self._spans, False
        for span in parts:
            if self._make_fallback is not None and self._excess_work > tuning.TINY_WORK:
                return False
            counts[:, :NOT_FINITE] = 0
            label_by_margins(
                self._pool, layout.rows, centers, previous, layout.space.weights, layout.quick_frame, self._fixed,
                self.state, self._scratch, self.labels, self._block, *span,
            )  # fmt: skip
            n_scanned, n_doubtful, n_candidates = map(sum, zip(*counts[:, ACTIVE:NOT_FINITE].tolist(), strict=True))
            excess = recheck_work(layout, n_doubtful, n_candidates) - n_scanned * self._row_work
            self._excess_work = max(0.0, self._excess_work + excess)
        return True

    def release_buffers(self) -> None:
        self.state = _NO_STATE
        if self.fallback is not None:
            self.fallback.release_buffers()
