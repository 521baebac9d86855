"""The rows of a block that their scores leave in doubt: list the centres that may be nearest, and decide.

`lists` holds CANDIDATE_SLOTS for each row of a block.
"""

import numpy as np

from fastkm.kernels.dense.rows import Rows, locate, rows_ahead
from fastkm.kernels.runtime.jit import int64, subroutine
from fastkm.kernels.simd.lists import extend
from fastkm.kernels.simd.memory import at, load, on_stack, put, store, tail
from fastkm.kernels.simd.vector import BATCH, LANES

from .codes import score_limit
from .recheck import recheck
from .scores import panel_scores

# What a call counts, for each thread.
PAIRS, RESCORED, ACTIVE, DOUBTFUL, CANDIDATES, NOT_FINITE, N_COUNTS = range(7)

MAX_BLOCK = 1024
#: A list that reaches this length is cut down to its nearest centre.
FULL = 48
CANDIDATE_SLOTS = FULL + 2 * LANES


@subroutine
def list_candidates(
    row_words: np.ndarray,
    listed: np.ndarray,
    count: int,
    panels: np.ndarray,
    terms: np.ndarray,
    p: int,
    in_bytes: bool,
    members: np.ndarray,
    limits: np.ndarray,
    slacks: np.ndarray,
    errors: np.ndarray,
    group_error: float,
    spread: float,
    lists: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Add to the list of each listed row the centres of panel p that may be within its limit. Gives the longest."""
    batch_scores, indices, longest = on_stack(np.float32, BATCH, LANES), load(members, p * LANES), int64(0)
    for first in range(0, count, BATCH):
        store(batch_scores, (0, 0), panel_scores(row_words, listed, first, panels, terms, p, in_bytes))
        for member in range(min(BATCH, count - first)):
            r = int64(at(listed, first + member))
            highest = score_limit(at(limits, r), at(slacks, r), at(errors, r) + group_error, spread)
            is_close = (load(batch_scores, (member, 0)) <= highest) & (indices >= 0)
            length = extend(tail(lists, r * CANDIDATE_SLOTS), int64(at(lengths, r)), indices, is_close)
            put(lengths, r, length)
            longest = max(longest, length)
    return longest


@subroutine
def decide(
    rows: Rows,
    start: int,
    listed: np.ndarray,
    count: int,
    shortest: int,
    lists: np.ndarray,
    lengths: np.ndarray,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    frame: np.ndarray,
    center_values: np.ndarray,
    scratch: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Cut down the lists of the listed rows of the block at `start`, unless they are shorter than `shortest`.

    That sets the labels, and tightens the upper bounds. A row without a finite bound is always measured.
    """
    doubtful, n_doubtful, look_ahead = on_stack(np.int32, MAX_BLOCK), int64(0), rows_ahead(rows.d)
    for place in range(count):
        r = int64(at(listed, place))
        put(labels, r, at(lists, r * CANDIDATE_SLOTS) if at(lengths, r) else at(labels, r))
        put(doubtful, n_doubtful, r)
        n_doubtful += at(lengths, r) + (at(upper, r) == np.inf) >= shortest
    counts[DOUBTFUL] += n_doubtful
    for place in range(n_doubtful):
        r, later = int64(at(doubtful, place)), at(doubtful, min(place + look_ahead, n_doubtful - 1))
        row, candidates, length = (
            locate(rows, start + r, start + later),
            tail(lists, r * CANDIDATE_SLOTS),
            at(lengths, r),
        )
        label, distance, _, finite = recheck(
            row, candidates, int64(length), centers, feature_weights, frame, center_values, scratch
        )
        put(labels, r, label)
        put(candidates, 0, label)
        put(lengths, r, 1)
        put(upper, r, distance if distance < at(upper, r) else at(upper, r))
        counts[CANDIDATES] += length
        counts[NOT_FINITE] += not finite
