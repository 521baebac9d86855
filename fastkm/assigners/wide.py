"""The labeller for wide rows: group bounds, and a screen of 8 bits while that pays, and else of 16."""

import numpy as np

from ..kernels import frame, ranking, wide
from ..kernels.bounds import Bounds
from ..kernels.contenders import (
    ACTIVE,
    CONTENDER_SLOTS,
    CONTENDERS,
    DOUBTFUL,
    MAX_BLOCK,
    N_COUNTS,
    NOT_FINITE,
    PAIRS,
    RESCORED,
)  # fmt: skip
from ..kernels.groups import N_TERMS, STEP, Groups
from ..kernels.host import HAS_VNNI
from ..kernels.memory import aligned, apart, round_up
from ..kernels.row_codes import Codes
from ..kernels.tasks import SIZE
from ..kernels.threads import spans, team_for
from ..kernels.vector import LANES
from .grouping import group_centers
from .layout import CACHED_CELLS, Layout

# Narrower rows take no more words in 16 bits. Wider ones could overflow int32 in 8.
_COARSE_WIDTHS = range(9, 1 << 15)
# A group should cost enough to score to repay its bookkeeping.
_LEAST_GROUP_WORDS = 256
# Rows for each centre that repay putting nearby centres in one group. A scan gains too: it rescores fewer groups.
_GROUPING_PAYS, _GROUPING_PAYS_IN_A_SCAN = 32, 512
_MOST_GROUPS, _GROUPS_BEFORE_CODES = 128, 8
_BLOCK_BYTES = 1 << 19
_ALLOWANCE_BYTES, LEAST_BOUND_BYTES = 12, 8
# The first call tries the 8-bit screen on this share of the rows.
FEW = 16
_ALIGNED_WORDS = 96
_TRIAL = 1 / 16


def _words(d: int, coarse: bool) -> int:
    return round_up(-(-d // (4 if coarse else 2)), STEP)


def _code_width(d: int, coarse: bool) -> int:
    n_words = _words(d, coarse)
    width = round_up(n_words + N_TERMS) if n_words >= _ALIGNED_WORDS else n_words + N_TERMS
    return width + LANES * (width % 256 == 0)  # Or the rows of a batch would fight over one cache set.


class WideLabeller:
    """Keeps encoded rows between calls if `keep` and they fit, and bounds too if `prune`."""

    def __init__(self, layout: Layout, k: int, keep: bool, prune: bool) -> None:
        self._layout, self._k, self._keep, self._prune = layout, k, keep, prune
        self.labels = np.full(round_up(layout.n), -1, np.int32)
        # A few centres are scored about as fast as rows are read, so 8 bits only spare reading them from memory.
        pays = k > LANES or (keep and layout.X.size > CACHED_CELLS)
        has_bytes = HAS_VNNI
        self.coarse = has_bytes and pays and layout.d in _COARSE_WIDTHS and not layout.shared.get(("needs 16 bits", k))
        self.bounds: Bounds | None = None
        #: Cycles that 8 bits have lost of late.
        self._regret = 0.0

    def _code_bytes(self, n_groups: int, coarse: bool) -> int:
        """What kept codes take, or 0 if they do not fit beside the bounds of that many groups."""
        n, row_bytes = self._layout.n, 4 * _code_width(self._layout.d, coarse) + _ALLOWANCE_BYTES
        fits = n * (row_bytes + 4 * (n_groups + 1) * self._prune) <= self._layout.budget
        return n * row_bytes * (self._keep and fits)

    def _start(self, centers: np.ndarray) -> None:
        layout, k, n_words = self._layout, self._k, _words(self._layout.d, self.coarse)
        work = layout.n * (layout.d + 30 + -(-k // LANES) * (n_words + 8))
        self._team = team_for(work)
        n_threads = int(self._team[SIZE])
        block = round_up(min(MAX_BLOCK, max(128, _BLOCK_BYTES // (4 * n_words)), -(-layout.n // (4 * n_threads))))
        self._block, self._n_blocks = block, -(-layout.n // block)
        self._spans = spans(self._n_blocks, work, self._team)
        self._scratch = apart(n_threads, (2, max(round_up(layout.d) + LANES, CONTENDER_SLOTS)), np.float32)
        self._contenders = np.empty((n_threads, block * CONTENDER_SLOTS), np.int32)
        self._counts = apart(n_threads, (N_COUNTS,), np.int64)

        n_groups = min(_MOST_GROUPS, -(-k // round_up(-(-_LEAST_GROUP_WORDS // n_words))))
        if self._prune:
            spare = layout.budget - self._code_bytes(min(n_groups, _GROUPS_BEFORE_CODES), self.coarse)
            n_groups = max(1, min(n_groups, spare // (4 * layout.n) - 1))
        size = round_up(-(-k // n_groups))
        n_groups = -(-k // size)
        members = np.full(round_up(k), -1, np.int32)
        members[:k] = np.arange(k)
        if n_groups > 1 and layout.n > (_GROUPING_PAYS if self._prune else _GROUPING_PAYS_IN_A_SCAN) * k:
            with np.errstate(all="ignore"):
                points = ((centers - layout.frame[frame.ORIGIN]) * layout.frame[frame.GAIN]).astype(np.float32)
                members[:k] = group_centers(points, size)
        group_of = np.empty(k, np.int32)
        group_of[members[:k]] = np.arange(k) // size
        self.groups = Groups(
            terms=aligned((3, len(members)), np.float32),
            members=members,
            group_of=group_of,
            drift=np.zeros(k, np.float32),
            figures=np.zeros((3, n_groups), np.float32),
            points=aligned(centers.shape, np.float32, np.empty),
            size=size,
            mark_mask=(1 << (size - 1).bit_length()) - 1,
            **self._room_for_words(),
        )
        self._make_codes(n_groups)
        n_sets = self._n_blocks if self._prune else n_threads
        upper, lower = aligned((n_sets, block), np.float32), aligned((n_sets, n_groups, block), np.float32, np.empty)
        self.bounds = Bounds(upper, lower, kept=self._prune, ready=False)

    def _room_for_words(self) -> dict:
        n_words = _words(self._layout.d, self.coarse)
        way = (
            ranking.by_strips
            if n_words <= ranking.STRIP_WORDS
            else ranking.by_panels
            if self._k > FEW
            else ranking.along_rows
        )
        n_straight = round_up(self._k, 2) if way is ranking.along_rows else 0
        return {
            "panels": aligned((-(-self._k // LANES), n_words, LANES), np.float32),
            "straight": aligned((n_straight, round_up(n_words)), np.float32),
            "coarse": self.coarse,
            "way": ranking.address_of_way(way),
        }

    def _make_codes(self, n_groups: int) -> None:
        """Reuse the encoded rows of an earlier restart, or make room for the kernel to fill."""
        layout, kept = self._layout, self._code_bytes(n_groups, self.coarse) > 0
        coarse, self._codes = layout.shared.pop("codes", (None, None))
        if coarse != self.coarse or not kept:
            self._codes = None  # So that its memory is free for the next.
            n_slots = layout.n + MAX_BLOCK if kept else len(self._counts) * self._block + 1
            words = aligned((n_slots, _code_width(layout.d, self.coarse)), np.float32, np.empty)
            self._codes = Codes(words, aligned((3, n_slots), np.float32), kept)
        if kept:
            layout.shared["codes"] = self.coarse, self._codes

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        layout, is_first = self._layout, self.bounds is None
        if is_first:
            self._start(centers)
        assert self.bounds is not None
        parts, pack, finite, coming = self._spans, True, True, 0.0
        trial = round_up(int(self._n_blocks * _TRIAL), len(self._counts))
        if is_first and self.coarse and 0 < trial < parts[0][1]:
            parts = [(0, trial), (trial, parts[0][1]), *parts[1:]]
        for first, end in parts:
            # Sixteen bits take over once they would have paid for encoding the rows again.
            if self.coarse and self._regret + coming > layout.d * (first * self._block if is_first else layout.n):
                self._refine()
                pack = True
            self._counts.fill(0)
            wide.label_by_groups(
                self._team, layout.rows, centers, previous, layout.space.weights, layout.quick_frame, self.groups,
                self._codes, self.bounds, self._scratch, self._contenders, self.labels, self._counts, pack, first, end,
            )  # fmt: skip
            counts = list(map(sum, zip(*self._counts[:, :N_COUNTS].tolist(), strict=True)))
            pack, finite = False, finite and not counts[NOT_FINITE]
            if self.coarse:  # What is left of this call is likely to go the same way.
                excess = self._excess(counts)
                self._regret, coming = max(0, self._regret + excess), excess * (self._n_blocks - end) / (end - first)
        if self._prune and is_first:
            self.bounds = self.bounds._replace(ready=True)
        return finite

    def _refine(self) -> None:
        """The bounds and the groups stay as they are."""
        self.coarse, self._layout.shared["needs 16 bits", self._k] = False, True
        self.groups = self.groups._replace(**self._room_for_words())
        self._make_codes(self.groups.figures.shape[1])

    def rest(self) -> None:
        self.bounds = None
        vars(self).pop("groups", None)
        vars(self).pop("_codes", None)

    def _excess(self, counts: list[int]) -> float:
        """How many cycles 16 bits would have saved on the work just done in 8."""
        d, depth = self._layout.d, self.groups.size / LANES
        fetch = 30 + 0.3 * d * self._layout.X.itemsize
        doubts = counts[RESCORED] * depth * (d / 4 + 12) + counts[DOUBTFUL] * (fetch + 50)
        doubts += counts[CONTENDERS] * (d / 10 + 3)
        more_words = counts[PAIRS] * depth * (_words(d, False) - _words(d, True))
        loses_codes = self._codes.kept and not self._code_bytes(self.groups.figures.shape[1], coarse=False)
        return 0.9 * doubts - more_words - counts[ACTIVE] * fetch * loses_codes
