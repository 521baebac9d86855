"""Scores, |x|^2 + |c|^2 - 2 x.c, of listed rows against a group of centres.

Rows are read where they lie, so any that survive pruning run at full speed. A row's terms follow its words.
Scores carry the centre's mark in their low bits, and are compared as integers: floats of one sign order as their
bits do, and a negative score only ever means "about zero".
"""

import numpy as np

from .across import total_of_each
from .dots import byte_dot, short_dot
from .groups import MARK, N_TERMS, NORM, SCALE, STEP
from .jit import helper, int64, subroutine
from .memory import (
    address_of,
    at,
    load,
    load_columns,
    load_rows,
    load_tuple,
    on_stack,
    prefetch,
    splat_each,
    splat_rows,
    store,
)
from .tasks import ceil_div
from .vector import (
    BATCH,
    LANES,
    Lanes,
    convert,
    fma,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    splat,
    unpack,
    where,
    zeros,
)

#: Rows that are transposed together.
STRIP = 4 * BATCH
_MOST_STRIP_WORDS = 256
_TILE_WORDS = _MOST_STRIP_WORDS + N_TERMS
_NO_SCORE = np.int32(np.iinfo(np.int32).max)
_WORDS_AHEAD = 128


@helper
def pad_list(listed: np.ndarray, count: int) -> None:
    """Repeat the last row of a list, to fill its last strip."""
    store(listed, count, splat(at(listed, max(count - 1, 0)), STRIP))


@helper
def _ranked(best: Lanes, second: Lanes, score: Lanes) -> tuple[Lanes, Lanes]:
    return minimum(best, score), minimum(maximum(best, score), second)


@helper
def _of_pair(terms: np.ndarray, term: int, place: int) -> Lanes:
    even, odd = unpack(splat_each(terms, (term, place), LANES, 2))
    return where((lane_numbers(LANES) & BATCH) != 0, odd, even)


@helper
def pair_scores(
    row_words: np.ndarray,
    slots: tuple,
    row_terms: Lanes,
    words: np.ndarray,
    terms: np.ndarray,
    place: int,
    n_words: int,
    coarse: bool,
    coming: np.ndarray,
    first_coming: int,
    end_coming: int,
) -> Lanes:
    """A batch of rows against the centre at `place` in the first BATCH lanes, and against the next one in the next.

    Meanwhile it asks memory for the rows coming[first_coming:end_coming].
    """
    evens = odds = zeros(np.int32, LANES, BATCH)
    for w in range(0, n_words, LANES):
        for later in range(first_coming, end_coming):
            prefetch(address_of(row_words, (at(coming, later), w)))
        even, odd = unpack(load(words, (place, w), LANES, 2))
        values = load_rows(row_words, slots, w)  # What it reads past a row's words meets the centres' zeros.
        if coarse:
            evens, odds = byte_dot(even, values, evens), byte_dot(odd, values, odds)
        else:
            evens, odds = short_dot(even, values, evens), short_dot(odd, values, odds)
    norms, scales, offsets, _ = unpack(row_terms)
    dots = convert(total_of_each(evens, odds) + reinterpret(offsets, np.int32), np.float32) * scales
    return fma(dots, _of_pair(terms, int64(SCALE), place), _of_pair(terms, int64(NORM), place) + norms)


@subroutine
def rank_group(
    row_words: np.ndarray,
    words: np.ndarray,
    terms: np.ndarray,
    n_words: int,
    coarse: bool,
    first_place: int,
    end_place: int,
    mark_mask: int,
    listed: np.ndarray,
    count: int,
    out: np.ndarray,
    into: int,
) -> None:
    """Set out[into, row] and out[into + 1, row] to each listed row's two lowest scores.

    A strip is quicker for short rows and many centres, and batches for the others and for a strip's remainder.
    """
    tile, lowest = on_stack(np.float32, _TILE_WORDS, STRIP), on_stack(np.int32, 2, STRIP)
    pad_list(listed, count)
    n_pairs = ceil_div(end_place - first_place, int64(2))
    strip_cycles = (n_words + 3) * 8 * ceil_div(n_pairs, int64(2)) + 7 * n_words + 60
    batch_cycles = n_pairs * (((n_words + LANES - 1) & -LANES) + 34) + 30
    strip_pays = BATCH * (strip_cycles // batch_cycles) if n_words <= _MOST_STRIP_WORDS else STRIP
    ahead, asked_at_once = BATCH * (1 + _WORDS_AHEAD // n_words), ceil_div(int64(BATCH), n_pairs)
    first = int64(0)
    while first < count:
        if min(count - first, STRIP) > strip_pays:
            for part in range(0, STRIP, LANES):
                strip = load_tuple(listed, first + part, LANES)
                for w in range(0, n_words + N_TERMS, STEP):
                    store(tile, (w, part), load_columns(row_words, strip, w))
            norms, scales, offsets, _ = unpack(load(tile, (n_words, 0), STRIP, N_TERMS))
            bests = seconds = splat(_NO_SCORE, STRIP)
            asked, done = first + STRIP, first + STRIP
            for place in range(first_place, end_place, STEP):
                last_asked = min(asked + 2 * STRIP // BATCH * asked_at_once, done + STRIP, count)
                for later in range(asked, last_asked if n_words > 2 * STEP else 0):
                    for w in range(0, n_words + N_TERMS, LANES):
                        prefetch(address_of(row_words, (at(listed, later), w)))
                asked = last_asked
                sums = zeros(np.int32, STRIP, STEP) + reinterpret(offsets, np.int32)
                four = place, place + 1, place + 2, place + 3
                for w in range(n_words):
                    centers, values = splat_rows(words, four, w, STRIP), load(tile, (w, 0), STRIP)
                    sums = byte_dot(centers, values, sums) if coarse else short_dot(centers, values, sums)
                both = splat_each(terms, (NORM, place), STRIP, STEP) + norms
                scores = fma(convert(sums, np.float32) * scales, splat_each(terms, (SCALE, place), STRIP, STEP), both)
                marks = reinterpret(splat_each(terms, (MARK, place), STRIP, STEP), np.int32)
                a, b, c, d = unpack((reinterpret(scores, np.int32) & ~mark_mask) | marks)
                bests, seconds = _ranked(bests, seconds, a)
                bests, seconds = _ranked(bests, seconds, b)
                bests, seconds = _ranked(bests, seconds, c)
                bests, seconds = _ranked(bests, seconds, d)
            store(lowest, (0, 0), bests)
            store(lowest, (1, 0), seconds)
        else:
            slots, asked, done = load_tuple(listed, first, BATCH), first + ahead, first + BATCH
            row_terms = load_columns(row_words, slots, n_words)
            best = second = splat(_NO_SCORE, LANES)
            for place in range(first_place, end_place, 2):
                last_asked = min(asked + asked_at_once, done + ahead, count)
                score = pair_scores(
                    row_words, slots, row_terms, words, terms, place, n_words, coarse, listed, asked, last_asked
                )
                mark, asked = reinterpret(_of_pair(terms, int64(MARK), place), np.int32), last_asked
                best, second = _ranked(best, second, (reinterpret(score, np.int32) & ~mark_mask) | mark)
            store(lowest, (0, 0), best)
            store(lowest, (1, 0), second)
            even, even_second = unpack(load(lowest, (0, 0), BATCH, 2))
            odd, odd_second = unpack(load(lowest, (0, BATCH), BATCH, 2))
            store(lowest, (0, 0), minimum(even, odd))
            store(lowest, (1, 0), minimum(maximum(even, odd), minimum(even_second, odd_second)))
        for member in range(min(done, count) - first):
            store(out, (into, at(listed, first + member)), reinterpret(load(lowest, (0, member), 1, 2), np.float32))
        first = done
