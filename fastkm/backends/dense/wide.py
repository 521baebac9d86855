"""The labeller for many centres: Yinyang's group bounds, and integer dot products of scalar-quantised rows."""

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

from . import tuning
from .grouping import group_centers, new_groups
from .labeller import with_trial
from .layout import Layout
from .screen import code_width, loss_of_bytes, starts_in_bytes, word_count

_ALLOWANCE_BYTES, LEAST_BOUND_BYTES = 12, 8


class WideLabeller:
    """Keeps encoded rows between calls if `keep` and they fit, and bounds too if `prune`."""

    def __init__(self, layout: Layout, k: int, keep: bool, prune: bool) -> None:
        self._layout, self._k, self._keep, self._prune = layout, int(k), keep, prune
        self.labels = layout.new_labels(LANES)
        self.in_bytes = starts_in_bytes(layout, self._k, keep)
        self.bounds: Bounds | None = None
        #: The work that 8 bits have lost of late.
        self._lost_work = 0.0

    def _code_bytes(self, n_groups: int, in_bytes: bool) -> int:
        """What kept codes take, or 0 if they do not fit beside the bounds of that many groups."""
        n, row_bytes = self._layout.n, 4 * code_width(self._layout.d, in_bytes) + _ALLOWANCE_BYTES
        fits = n * (row_bytes + 4 * (n_groups + 1) * self._prune) <= self._layout.budget
        return n * row_bytes * (self._keep and fits)

    def _start(self, centers: np.ndarray) -> None:
        layout, n_words = self._layout, word_count(self._layout.d, self.in_bytes)
        self._work = work = layout.n * (layout.d + 30 + -(-self._k // LANES) * (n_words + 8))
        self._pool = pool_for(work)
        n_threads = int(self._pool[SIZE])
        block = round_up(min(MAX_BLOCK, max(128, tuning.BLOCK_BYTES // (4 * n_words)), -(-layout.n // (4 * n_threads))))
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
        least_size = round_up(
            -(-(tuning.LEAST_GROUP_WORDS if self._prune else tuning.LEAST_GROUP_WORDS_IN_A_SCAN) // n_words)
        )
        n_groups = min(tuning.MOST_GROUPS, tuning.GROUPS_PER_WORD * n_words, -(-k // least_size))
        if self._prune:
            spare = layout.budget - self._code_bytes(min(n_groups, tuning.GROUPS_BEFORE_CODES), self.in_bytes)
            n_groups = max(1, min(n_groups, spare // (4 * layout.n) - 1))
        size = round_up(-(-k // n_groups))
        order = np.arange(k, dtype=np.int32)
        rows_per_center = tuning.GROUPING_PAYS if self._prune else tuning.GROUPING_PAYS_IN_A_SCAN
        if size < k and layout.n > max(rows_per_center * k, tuning.LEAST_GROUPED_ROWS):
            with np.errstate(all="ignore"):
                framed = ((centers - layout.frame[frame.ORIGIN]) * layout.frame[frame.GAIN]).astype(np.float32)
                order = group_centers(framed, size)
        return new_groups(order, size, layout.d, self.in_bytes)

    def _make_codes(self) -> None:
        """Reuse the encoded rows of an earlier restart, or make room for the kernel to fill."""
        layout, kept = self._layout, self._code_bytes(self._n_groups, self.in_bytes) > 0
        self._codes: Codes | None = layout.codes
        if self._codes is not None and self._codes.in_bytes == self.in_bytes and (kept or not self._keep):
            return
        if self._keep:  # The old codes and the new need not fit at once.
            self._codes = layout.codes = None
        n_slots = LANES + (layout.n if kept else len(self._counts) * self._block)
        words = aligned((n_slots, code_width(layout.d, self.in_bytes)), np.float32, np.empty)
        self._codes = Codes(words, aligned((3, n_slots), np.float32), kept, ready=False, in_bytes=self.in_bytes)

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        layout = self._layout
        parts = self._first_spans(centers) if self.bounds is None else self._spans
        if self.in_bytes and self._lost_work > tuning.ENCODING_WORK * layout.X.size:
            self._use_16_bits()
        assert self.bounds is not None and self._codes is not None
        self._counts.fill(0)
        for first, end in parts:
            wide.label_by_groups(
                self._pool, layout.rows, centers, previous, layout.space.weights, layout.quick_frame, self.groups,
                self._codes, self.bounds, self._scratch, self._candidates, self.labels, self._counts, first, end,
            )  # fmt: skip
            counts = list(map(sum, zip(*self._counts[:, :N_COUNTS].tolist(), strict=True)))
            loss = self._loss(counts) if self.in_bytes else 0
            # Starting again repeats the blocks that are done, and saves on those that are left.
            if loss * (self._n_blocks - end) / end > 2 * self._work * end / self._n_blocks:
                self._use_16_bits()
                return self.label(centers, previous)
        self._lost_work = max(0, self._lost_work + loss)
        if self._codes.kept and not self._codes.ready:  # Only now may a restart on another thread see them.
            self._codes = layout.codes = self._codes._replace(ready=True)
        if self._prune and not self.bounds.ready:
            self.bounds = self.bounds._replace(ready=True)
        return not counts[NOT_FINITE]

    def _first_spans(self, centers: np.ndarray) -> list[tuple[int, int]]:
        self._start(centers)
        return with_trial(self._spans, len(self._counts)) if self.in_bytes else self._spans

    def _loss(self, counts: list[int]) -> float:
        loses_codes = self._code_bytes(self._n_groups, True) > 0 == self._code_bytes(self._n_groups, False)
        return loss_of_bytes(self._layout, counts, self.groups.size, loses_codes)

    def _use_16_bits(self) -> None:
        """The bounds and the groups stay as they are."""
        self.in_bytes, self._layout.bytes_failed_at = False, max(self._k, self._layout.bytes_failed_at)
        self.groups = new_groups(self.groups.members[: self._k], self.groups.size, self._layout.d, self.in_bytes)
        self._make_codes()

    def release_buffers(self) -> None:
        self.bounds = self._codes = None
        vars(self).pop("groups", None)
