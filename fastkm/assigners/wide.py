"""The labeller for wide rows: group bounds, and the 8-bit screen while it pays."""

from typing import Any

import numpy as np

from ..kernels import frame, wide
from ..kernels.bounds import Bounds
from ..kernels.contenders import ACTIVE, CONTENDER_SLOTS, CONTENDERS, DOUBTFUL, N_COUNTS, NOT_FINITE, PAIRS
from ..kernels.host import BYTE_DOT_LANES, HAS_VNNI
from ..kernels.memory import aligned, apart, round_up
from ..kernels.panels import N_TERMS, STEP, Panels
from ..kernels.tasks import SIZE
from ..kernels.threads import spans, team_for
from ..kernels.vector import LANES
from .grouping import group_centers
from .layout import Layout

# Below this width the screen saves less than its rechecks cost. Above the other, int32 sums could overflow.
_SCREEN_WIDTHS = range(6, 1 << 15)
_LONG = 256
# 8-bit products against float32 ones.
_SCREEN_GAIN = 4 if HAS_VNNI else 2
# A group should cost enough to score to repay its bookkeeping. The screen rescores groups, so its own are small.
_LEAST_GROUP_WORDS = {"screened": 16, "pruned": 48, "scanned": 256}
# Rows for each centre that repay putting nearby centres in one group. A scan gains too: it rescores fewer groups.
_GROUPING_PAYS, _GROUPING_PAYS_IN_A_SCAN = 32, 512
_MOST_GROUPS = 128
_BLOCK_BYTES = 1 << 19
_ALLOWANCE_BYTES, LEAST_BOUND_BYTES = 12, 8


def _words(d: int, quantised: bool) -> int:
    return round_up(d, 4 * STEP) // 4 if quantised else d


def _code_width(d: int, quantised: bool) -> int:
    width = _words(d, quantised) + N_TERMS
    width = width if quantised else round_up(width)
    return width + LANES * (width % 256 == 0)  # Or the rows of a batch would fight over one cache set.


class WideLabeller:
    """Keeps encoded rows between calls if `keep` and they fit, and bounds too if `prune`."""

    def __init__(self, layout: Layout, k: int, keep: bool, prune: bool) -> None:
        self._layout, self._k, self._keep, self._prune = layout, k, keep, prune
        self._n_panels = -(-k // LANES)
        self.labels = np.full(round_up(layout.n), -1, np.int32)
        # Quantising a row costs about as much as scoring one panel in float32, or less if it is _LONG.
        pays_at_once = self._n_panels > 2 or (not keep and layout.d >= _LONG)
        pays = layout.d in _SCREEN_WIDTHS and (pays_at_once or self._keeps_codes(quantised=True))
        has_screen = HAS_VNNI or (BYTE_DOT_LANES > 0 and self._n_panels > 1)
        self.quantised = has_screen and pays and not layout.shared.get(("quantises badly", k))
        self.bounds: Bounds | None = None
        #: Cycles that the screen has lost of late. It goes once they would have paid for a new start.
        self._regret = 0.0

    def _keeps_codes(self, quantised: bool) -> bool:
        row_bytes = 4 * _code_width(self._layout.d, quantised) + _ALLOWANCE_BYTES + LEAST_BOUND_BYTES
        return self._keep and self._layout.n * row_bytes <= self._layout.budget

    def _work(self, quantised: bool) -> int:
        """Cycles of a whole scan."""
        return self._layout.n * (self._layout.d + 30 + self._n_panels * (_words(self._layout.d, quantised) + 8))

    def _start(self, centers: np.ndarray) -> None:
        layout, k = self._layout, self._k
        self._team = team_for(self._work(self.quantised))
        n_threads, n_words = int(self._team[SIZE]), _words(layout.d, self.quantised)
        block = min(wide.MAX_BLOCK, max(128, _BLOCK_BYTES // (4 * n_words)), -(-layout.n // (4 * n_threads)))
        self._block = round_up(block)
        self._n_blocks = -(-layout.n // self._block)
        self._spans = spans(self._n_blocks, self._work(self.quantised), self._team)
        self._scratch = apart(n_threads, (2, round_up(max(layout.d, k)) + LANES), np.float32)
        self._contenders = np.empty((n_threads, self._block * CONTENDER_SLOTS + round_up(k) + LANES), np.int32)
        self._counts = apart(n_threads, (N_COUNTS,), np.int64)
        self._encode_rows()

        least_words = _LEAST_GROUP_WORDS["screened" if self.quantised else "pruned" if self._prune else "scanned"]
        n_groups = min(_MOST_GROUPS, -(-self._n_panels // -(-least_words // n_words)))
        if self._prune:
            spare = layout.budget - (self._codes.words.nbytes + _ALLOWANCE_BYTES * layout.n) * self._codes.kept
            n_groups = max(1, min(n_groups, spare // (4 * layout.n) - 1))
        depth = -(-self._n_panels // n_groups)
        n_groups = -(-self._n_panels // depth)
        members = np.full(n_groups * depth * LANES, -1, np.int32)
        members[:k] = np.arange(k)
        if n_groups > 1 and layout.n > (_GROUPING_PAYS if self._prune else _GROUPING_PAYS_IN_A_SCAN) * k:
            with np.errstate(all="ignore"):
                points = ((centers - layout.frame[frame.ORIGIN]) * layout.frame[frame.GAIN]).astype(np.float32)
                members[:k] = group_centers(points, depth * LANES)
        group_of = np.empty(k, np.int32)
        group_of[members[:k]] = np.arange(k) // (depth * LANES)
        self.panels = Panels(
            words=aligned((n_groups * depth, n_words, LANES), np.float32),
            terms=aligned((n_groups * depth, 2, LANES), np.float32),
            members=members,
            group_of=group_of,
            drift=np.zeros(k, np.float32),
            groups=np.zeros((3, n_groups), np.float32),
            points=aligned(centers.shape, np.float32, np.empty),
            depth=depth,
            quantised=self.quantised,
        )
        n_sets = self._n_blocks if self._prune else n_threads
        upper, lower = (
            aligned((n_sets, self._block), np.float32),
            aligned((n_sets, n_groups, self._block), np.float32, np.empty),
        )
        self.bounds = Bounds(upper, lower, kept=self._prune, ready=False)

    def _encode_rows(self) -> None:
        """Reuse the encoded rows of an earlier restart, or make room for the next call to fill."""
        layout = self._layout
        self._codes: Any = layout.shared.get(("codes", self.quantised))
        if self._codes is None:
            width, kept = _code_width(layout.d, self.quantised), self._keeps_codes(self.quantised)
            n_slots = layout.n + wide.MAX_BLOCK if kept else len(self._counts) * self._block
            words, allowances = aligned((n_slots, width), np.float32, np.empty), aligned((3, n_slots), np.float32)
            self._codes = wide.Codes(words, allowances, kept=kept, ready=False)

    def label(self, centers: np.ndarray, previous: np.ndarray) -> bool:
        layout = self._layout
        if self.quantised and self._regret > self._work(quantised=False):
            self._drop_screen()
        if self.bounds is None:
            self._start(centers)
        assert self.bounds is not None
        self._counts.fill(0)
        for first, end in self._spans:
            wide.label_by_groups(
                self._team, layout.rows, centers, previous, layout.space.weights, layout.quick_frame, self.panels,
                self._codes, self.bounds, self._scratch, self._contenders, self.labels, self._counts, first, end,
            )  # fmt: skip
            counts = list(map(sum, zip(*self._counts[:, :N_COUNTS].tolist(), strict=True)))
            excess = self._excess(counts) if self.quantised else 0
            # Starting again repeats the blocks that are done, and saves on those that are left.
            if excess * (self._n_blocks - end) / end > self._work(quantised=False) * end / self._n_blocks:
                self._drop_screen()
                return self.label(centers, previous)
        self._regret = max(0, self._regret + excess)
        if self._codes.kept and not self._codes.ready:
            self._codes = layout.shared["codes", self.quantised] = self._codes._replace(ready=True)
        if self._prune and not self.bounds.ready:
            self.bounds = self.bounds._replace(ready=True)
        return not counts[NOT_FINITE]

    def _drop_screen(self) -> None:
        self._layout.shared["quantises badly", self._k] = True
        self._layout.shared.pop(("codes", True), None)
        self.quantised = False
        self.bounds = self._codes = None

    def rest(self) -> None:
        self.bounds = None
        vars(self).pop("panels", None)

    def _excess(self, counts: list[int]) -> float:
        """How many cycles, beyond doubt, float32 would have saved on the work just done."""
        pairs, active, doubtful, contenders = counts[PAIRS], counts[ACTIVE], counts[DOUBTFUL], counts[CONTENDERS]
        d, depth = self._layout.d, self._n_panels / self.panels.groups.shape[1]
        fetch = 30 + 0.3 * d * self._layout.X.itemsize
        screened = pairs * depth * (d / _SCREEN_GAIN + 12) + doubtful * (fetch + 50) + contenders * (d / 10 + 3)
        plain = (pairs - doubtful) * depth * (d + 12) + active * fetch * (not self._keeps_codes(quantised=False))
        if self._prune:  # Its errors also loosen the bounds.
            plain *= 1 - 0.5 * doubtful / max(active, 1)
        return screened - 1.15 * plain
