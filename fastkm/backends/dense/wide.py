"""The labeller for wide rows: group bounds, and a screen of integer dot products."""

import numpy as np

from fastkm.kernels.dense import frame
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide import scan as wide
from fastkm.kernels.wide.bounds import Bounds
from fastkm.kernels.wide.candidates import CANDIDATE_SLOTS, MAX_BLOCK, N_COUNTS, NOT_FINITE
from fastkm.kernels.wide.groups import Groups
from fastkm.kernels.wide.row_codes import Codes

from .grouping import group_centers, new_groups
from .layout import Layout
from .screen import coarse_loss, code_width, starts_coarse, word_count

# A group should hold enough words to repay its bookkeeping.
_LEAST_GROUP_WORDS, _LEAST_GROUP_WORDS_IN_A_SCAN = 256, 1024
_MOST_GROUPS, _GROUPS_PER_WORD = 128, 10
# Bounds for this many groups are worth more than kept codes.
_GROUPS_BEFORE_CODES = 8
# Rows for each centre that repay putting nearby centres in one group. A scan gains too: it rescores fewer groups.
_GROUPING_PAYS, _GROUPING_PAYS_IN_A_SCAN, _LEAST_GROUPED_ROWS = 32, 512, 5000
_BLOCK_BYTES = 1 << 19
_ALLOWANCE_BYTES, LEAST_BOUND_BYTES = 12, 8
# The first call tries 8 bits on this share of the rows.
_TRIAL = 1 / 16
# Cycles for each value. Sixteen bits take over once they would have paid for encoding the rows again.
_ENCODING = 2


class WideLabeller:
    """Keeps encoded rows between calls if `keep` and they fit, and bounds too if `prune`."""

    def __init__(self, layout: Layout, k: int, keep: bool, prune: bool) -> None:
        self._layout, self._k, self._keep, self._prune = layout, int(k), keep, prune
        self.labels = layout.new_labels(LANES)
        self.coarse = starts_coarse(layout, self._k, keep)
        self.bounds: Bounds | None = None
        #: Cycles that 8 bits have lost of late.
        self._regret = 0.0

    def _code_bytes(self, n_groups: int, coarse: bool) -> int:
        """What kept codes take, or 0 if they do not fit beside the bounds of that many groups."""
        n, row_bytes = self._layout.n, 4 * code_width(self._layout.d, coarse) + _ALLOWANCE_BYTES
        fits = n * (row_bytes + 4 * (n_groups + 1) * self._prune) <= self._layout.budget
        return n * row_bytes * (self._keep and fits)

    def _start(self, centers: np.ndarray) -> None:
        layout, n_words = self._layout, word_count(self._layout.d, self.coarse)
        self._work = work = layout.n * (layout.d + 30 + -(-self._k // LANES) * (n_words + 8))
        self._pool = pool_for(work)
        n_threads = int(self._pool[SIZE])
        block = round_up(min(MAX_BLOCK, max(128, _BLOCK_BYTES // (4 * n_words)), -(-layout.n // (4 * n_threads))))
        self._block, self._n_blocks = block, -(-layout.n // block)
        self._spans = spans(self._n_blocks, work, self._pool)
        self._scratch = apart(n_threads, (2, max(round_up(layout.d) + LANES, CANDIDATE_SLOTS)), np.float32)
        self._candidates = np.empty((n_threads, block * CANDIDATE_SLOTS), np.int32)
        self._counts = apart(n_threads, (N_COUNTS,), np.int64)
        self.groups = self._group(centers, n_words)
        self._n_groups = -(-self._k // self.groups.size)
        self._make_codes()
        n_sets = self._n_blocks if self._prune else n_threads
        lower = aligned((n_sets, self._n_groups, block), np.float32, np.empty)
        self.bounds = Bounds(aligned((n_sets, block), np.float32), lower, kept=self._prune, ready=False)

    def _group(self, centers: np.ndarray, n_words: int) -> Groups:
        layout, k = self._layout, self._k
        least_size = round_up(-(-(_LEAST_GROUP_WORDS if self._prune else _LEAST_GROUP_WORDS_IN_A_SCAN) // n_words))
        n_groups = min(_MOST_GROUPS, _GROUPS_PER_WORD * n_words, -(-k // least_size))
        if self._prune:
            spare = layout.budget - self._code_bytes(min(n_groups, _GROUPS_BEFORE_CODES), self.coarse)
            n_groups = max(1, min(n_groups, spare // (4 * layout.n) - 1))
        size = round_up(-(-k // n_groups))
        order = np.arange(k, dtype=np.int32)
        rows_per_center = _GROUPING_PAYS if self._prune else _GROUPING_PAYS_IN_A_SCAN
        if size < k and layout.n > max(rows_per_center * k, _LEAST_GROUPED_ROWS):
            with np.errstate(all="ignore"):
                points = ((centers - layout.frame[frame.ORIGIN]) * layout.frame[frame.GAIN]).astype(np.float32)
                order = group_centers(points, size)
        return new_groups(order, size, layout.d, self.coarse)

    def _make_codes(self) -> None:
        """Reuse the encoded rows of an earlier restart, or make room for the kernel to fill."""
        layout, kept = self._layout, self._code_bytes(self._n_groups, self.coarse) > 0
        self._codes: Codes | None = layout.codes
        if self._codes is not None and self._codes.coarse == self.coarse and (kept or not self._keep):
            return
        if self._keep:  # The old codes and the new need not fit at once.
            self._codes = layout.codes = None
        n_slots = LANES + (layout.n if kept else len(self._counts) * self._block)
        words = aligned((n_slots, code_width(layout.d, self.coarse)), np.float32, np.empty)
        self._codes = Codes(words, aligned((3, n_slots), np.float32), kept, ready=False, coarse=self.coarse)

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        layout = self._layout
        parts = self._first_spans(centers) if self.bounds is None else self._spans
        if self.coarse and self._regret > _ENCODING * layout.X.size:
            self._refine()
        assert self.bounds is not None and self._codes is not None
        self._counts.fill(0)
        for first, end in parts:
            wide.label_by_groups(
                self._pool, layout.rows, centers, previous, layout.space.weights, layout.quick_frame, self.groups,
                self._codes, self.bounds, self._scratch, self._candidates, self.labels, self._counts, first, end,
            )  # fmt: skip
            counts = list(map(sum, zip(*self._counts[:, :N_COUNTS].tolist(), strict=True)))
            loss = self._loss(counts) if self.coarse else 0
            # Starting again repeats the blocks that are done, and saves on those that are left.
            if loss * (self._n_blocks - end) / end > 2 * self._work * end / self._n_blocks:
                self._refine()
                return self.label(centers, previous)
        self._regret = max(0, self._regret + loss)
        if self._codes.kept and not self._codes.ready:  # Only now may a restart on another thread see them.
            self._codes = layout.codes = self._codes._replace(ready=True)
        if self._prune and not self.bounds.ready:
            self.bounds = self.bounds._replace(ready=True)
        return not counts[NOT_FINITE]

    def _first_spans(self, centers: np.ndarray) -> list[tuple[int, int]]:
        self._start(centers)
        (_, end), *others = self._spans
        trial = round_up(int(self._n_blocks * _TRIAL), len(self._counts))
        return [(0, trial), (trial, end), *others] if self.coarse and 0 < trial < end else self._spans

    def _loss(self, counts: list[int]) -> float:
        loses_codes = self._code_bytes(self._n_groups, True) > 0 == self._code_bytes(self._n_groups, False)
        return coarse_loss(self._layout, counts, self.groups.size, loses_codes)

    def _refine(self) -> None:
        """The bounds and the groups stay as they are."""
        self.coarse, self._layout.too_coarse_at = False, max(self._k, self._layout.too_coarse_at)
        self.groups = new_groups(self.groups.members[: self._k], self.groups.size, self._layout.d, self.coarse)
        self._make_codes()

    def release_buffers(self) -> None:
        self.bounds = self._codes = None
        vars(self).pop("groups", None)
