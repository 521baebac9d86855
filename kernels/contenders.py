"""The rows of a block that their scores leave in doubt: list the centres that may be nearest, and decide.

`lists` holds CONTENDER_SLOTS for each row of a block, and then room for all centres.
"""

import numpy as np

from .codes import score_limit
from .jit import int64, subroutine
from .lists import extend
from .memory import at, load, on_stack, store, tail
from .panels import BATCH, scores
from .recheck import recheck
from .rows import Rows, locate, rows_ahead
from .vector import LANES, lane_numbers

# What a call counts, for each thread.
PAIRS, ACTIVE, DOUBTFUL, CONTENDERS, NOT_FINITE, N_COUNTS = range(6)

# A list that reaches this length stands for all centres.
_MOST_CONTENDERS = 64
CONTENDER_SLOTS = _MOST_CONTENDERS + LANES


@subroutine
def list_contenders(
    row_words: np.ndarray,
    listed: np.ndarray,
    count: int,
    words: np.ndarray,
    terms: np.ndarray,
    p: int,
    quantised: bool,
    members: np.ndarray,
    limits: np.ndarray,
    slacks: np.ndarray,
    errors: np.ndarray,
    group_error: float,
    spread: float,
    lists: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Add to the list of each listed row the centres of panel p that may be within its limit."""
    batch_scores, names = on_stack(np.float32, BATCH, LANES), load(members, p * LANES)
    for first in range(0, count, BATCH):
        store(batch_scores, (0, 0), scores(row_words, listed, first, words, terms, p, quantised))
        for member in range(min(BATCH, count - first)):
            r = int64(at(listed, first + member))
            highest = score_limit(at(limits, r), at(slacks, r), at(errors, r) + group_error, spread)
            contends = (load(batch_scores, (member, 0)) <= highest) & (names >= 0)
            lengths[r] = min(
                extend(tail(lists, r * CONTENDER_SLOTS), at(lengths, r), names, contends), _MOST_CONTENDERS
            )


@subroutine
def decide(
    rows: Rows,
    start: int,
    doubtful: np.ndarray,
    n_doubtful: int,
    lists: np.ndarray,
    lengths: np.ndarray,
    centers: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    points: np.ndarray,
    scratch: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Set the labels and upper bounds of the doubtful rows of the block at `start`. It overwrites `doubtful`."""
    n_contested, look_ahead = int64(0), rows_ahead(rows.d)
    for place in range(n_doubtful):
        r = int64(at(doubtful, place))
        labels[r], doubtful[n_contested] = at(lists, r * CONTENDER_SLOTS), r
        n_contested += (at(lengths, r) != 1) | (at(upper, r) == np.inf)
    counts[DOUBTFUL] += n_contested
    for place in range(n_contested):
        r, later = int64(at(doubtful, place)), at(doubtful, min(place + look_ahead, n_contested - 1))
        rivals, count = tail(lists, r * CONTENDER_SLOTS), int64(at(lengths, r))
        if not 0 < count < _MOST_CONTENDERS:
            rivals, count = tail(lists, len(upper) * CONTENDER_SLOTS), len(centers)
            for c in range(0, count, LANES):
                store(rivals, c, lane_numbers(LANES) + c)
        row = locate(rows, start + r, start + later)
        labels[r], distance, _, finite = recheck(row, rivals, count, centers, weights, frame, points, scratch)
        upper[r] = distance if distance < at(upper, r) else at(upper, r)
        counts[CONTENDERS] += count
        counts[NOT_FINITE] += not finite
