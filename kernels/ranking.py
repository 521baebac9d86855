"""The two lowest scores of each listed row in a group of centres, with the centre's place in their low bits.

Floats of one sign order as their bits do, and a negative score only ever means "about zero".
"""

import numpy as np

from .across import smallest_of_each, total_of_each
from .dots import byte_dot, short_dot
from .jit import subroutine
from .memory import address_of, at, load, load_column, load_rows, load_tuple, on_stack, prefetch, store
from .panels import BATCH, NORM, OFFSET, SCALE, scores
from .vector import LANES, convert, fma, lane_numbers, maximum, minimum, reinterpret, splat, where, zeros

_CHUNK = 64
_NO_SCORE = np.int32(np.iinfo(np.int32).max)
_WORDS_AHEAD = 128


@subroutine
def rank_panels(
    row_words: np.ndarray,
    words: np.ndarray,
    terms: np.ndarray,
    coarse: bool,
    first_panel: int,
    depth: int,
    place_mask: int,
    listed: np.ndarray,
    count: int,
    out: np.ndarray,
    into: int,
    both: bool,
) -> None:
    """out[into, row] gets the lowest, and if `both`, out[into + 1, row] the second."""
    lanewise, lowest = on_stack(np.int32, 2, _CHUNK, LANES), on_stack(np.int32, _CHUNK)
    for chunk in range(0, count, _CHUNK):
        size = min(_CHUNK, count - chunk)
        for first in range(0, size, BATCH):
            best = second = zeros(np.int32, LANES, BATCH) + _NO_SCORE
            for step in range(depth):
                score = scores(row_words, listed, chunk + first, words, terms, first_panel + step, coarse)
                marked = (reinterpret(score, np.int32) & ~place_mask) | (lane_numbers(LANES) + step * LANES)
                if both:
                    second = minimum(maximum(best, marked), second)
                best = minimum(best, marked)
            store(lanewise, (0, first, 0), best)
            if both:
                store(lanewise, (1, first, 0), second)
        for rank in range(1 + both):
            for first in range(0, size, LANES):
                store(lowest, first, smallest_of_each(load(lanewise, (0, first, 0), LANES, LANES)))
            for place in range(size):
                store(out, (into + rank, at(listed, chunk + place)), reinterpret(load(lowest, place, 1), np.float32))
                if rank < both:  # The winner gives way to the second of its lane.
                    lane = at(lowest, place) & (LANES - 1)
                    store(lanewise, (0, place, lane), load(lanewise, (1, place, lane), 1))


@subroutine
def rank_along_rows(
    row_words: np.ndarray,
    straight: np.ndarray,
    terms: np.ndarray,
    coarse: bool,
    end: int,
    listed: np.ndarray,
    count: int,
    out: np.ndarray,
    into: int,
) -> None:
    """As `rank_panels`, for centres too few to fill one. A batch of rows meets two centres, a vector of words a time.

    The centres' words are 0 from `end` on, where a row has its terms.
    """
    halves, is_odd = on_stack(np.int32, 2, LANES), (lane_numbers(LANES) & BATCH) != 0
    k, ahead = len(straight), BATCH * (1 + _WORDS_AHEAD // end)
    asked_at_once = (2 * BATCH + k - 1) // k
    for first in range(0, count, BATCH):
        slots, asked = load_tuple(listed, first, BATCH), first + ahead
        norms, scales = load_column(row_words, slots, end + NORM), load_column(row_words, slots, end + SCALE)
        best = second = splat(_NO_SCORE, LANES)
        for c in range(0, k, 2):
            evens = odds = zeros(np.int32, LANES, BATCH)
            last_asked = min(asked + asked_at_once, first + ahead + BATCH, count)
            for w in range(0, end, LANES):
                for coming in range(asked, last_asked):
                    prefetch(address_of(row_words, (at(listed, coming), w)))
                even, odd, values = load(straight, (c, w)), load(straight, (c + 1, w)), load_rows(row_words, slots, w)
                if coarse:
                    evens, odds = byte_dot(even, values, evens), byte_dot(odd, values, odds)
                else:
                    evens, odds = short_dot(even, values, evens), short_dot(odd, values, odds)
            sums, asked = total_of_each(evens, odds), last_asked
            if coarse:
                sums += reinterpret(load_column(row_words, slots, end + OFFSET), np.int32)
            scale = where(is_odd, splat(at(terms, (0, SCALE, c + 1)), LANES), at(terms, (0, SCALE, c)))
            norm = where(is_odd, splat(at(terms, (0, NORM, c + 1)), LANES), at(terms, (0, NORM, c)))
            score = reinterpret(fma(convert(sums, np.float32) * scales, scale, norm + norms), np.int32)
            marked = (score & -LANES) | where(is_odd, splat(np.int32(c + 1), LANES), c)
            best, second = minimum(best, marked), minimum(maximum(best, marked), second)
        store(halves, (0, 0), best)
        store(halves, (1, 0), second)
        even, odd = load(halves, (0, 0), BATCH), load(halves, (0, BATCH), BATCH)
        seconds = minimum(load(halves, (1, 0), BATCH), load(halves, (1, BATCH), BATCH))
        store(halves, (0, 0), minimum(even, odd))
        store(halves, (1, 0), minimum(maximum(even, odd), seconds))
        for member in range(BATCH):
            r = at(listed, first + member)
            store(out, (into, r), reinterpret(load(halves, (0, member), 1), np.float32))
            store(out, (into + 1, r), reinterpret(load(halves, (1, member), 1), np.float32))
