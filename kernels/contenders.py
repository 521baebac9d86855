"""The rows of a block that their scores leave in doubt: list the centres that may be nearest, and decide.

`lists` holds CONTENDER_SLOTS for each row of a block.
"""

import numpy as np

from .across import bits, lowest_bit
from .jit import int64, subroutine
from .memory import at, gather, load_columns, load_tuple, on_stack, put, tail
from .ranking import pair_scores
from .recheck import recheck
from .rows import Rows, locate, rows_ahead
from .vector import BATCH, LANES, lane_numbers

# What a call counts, for each thread.
PAIRS, RESCORED, ACTIVE, DOUBTFUL, CONTENDERS, NOT_FINITE, N_COUNTS = range(7)

MAX_BLOCK = 512
#: A list that reaches this length is cut down to its nearest centre.
FULL = 32
#: So many centres may be added to a list at once.
MOST_ADDED = 32
CONTENDER_SLOTS = FULL + MOST_ADDED + LANES


@subroutine
def list_contenders(
    row_words: np.ndarray,
    words: np.ndarray,
    terms: np.ndarray,
    n_words: int,
    coarse: bool,
    first_place: int,
    end_place: int,
    members: np.ndarray,
    listed: np.ndarray,
    count: int,
    highest: np.ndarray,
    lists: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Add to the list of each row listed[i] the centres that score at most highest[i]. Gives the longest list."""
    longest, none = int64(0), int64(0)
    for first in range(0, count, BATCH):
        slots = load_tuple(listed, first, BATCH)
        row_terms, present = load_columns(row_words, slots, n_words), (1 << min(BATCH, count - first)) - 1
        limit = gather(highest, (lane_numbers(LANES) & BATCH - 1) + first)
        for place in range(first_place, end_place, 2):
            score = pair_scores(row_words, slots, row_terms, words, terms, place, n_words, coarse, listed, none, none)
            found = bits(score <= limit) & (present | present * (place + 1 < end_place) << BATCH)
            while found:
                lane = lowest_bit(found)
                found &= found - 1
                r = at(listed, first + (lane & BATCH - 1))
                length = int64(at(lengths, r))
                put(lists, r * CONTENDER_SLOTS + length, at(members, place + (lane >= BATCH)))
                put(lengths, r, length + 1)
                longest = max(longest, length + 1)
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
    weights: np.ndarray,
    frame: np.ndarray,
    points: np.ndarray,
    scratch: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Cut down the lists of the listed rows of the block at `start`, unless they are shorter than `shortest`.

    That sets the labels, and tightens the upper bounds. A row without a finite bound is always measured.
    """
    contested, n_contested, look_ahead = on_stack(np.int32, MAX_BLOCK), int64(0), rows_ahead(rows.d)
    for place in range(count):
        r = int64(at(listed, place))
        put(labels, r, at(lists, r * CONTENDER_SLOTS) if at(lengths, r) else at(labels, r))
        put(contested, n_contested, r)
        n_contested += at(lengths, r) + (at(upper, r) == np.inf) >= shortest
    counts[DOUBTFUL] += n_contested
    for place in range(n_contested):
        r, later = int64(at(contested, place)), at(contested, min(place + look_ahead, n_contested - 1))
        row, rivals, length = locate(rows, start + r, start + later), tail(lists, r * CONTENDER_SLOTS), at(lengths, r)
        label, distance, _, finite = recheck(row, rivals, int64(length), centers, weights, frame, points, scratch)
        put(labels, r, label)
        put(rivals, 0, label)
        put(lengths, r, 1)
        put(upper, r, distance if distance < at(upper, r) else at(upper, r))
        counts[CONTENDERS] += length
        counts[NOT_FINITE] += not finite
