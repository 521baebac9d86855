"""The two lowest scores of each listed row in a group of centres, found by one of three kernels, the *rankers*.

Scores carry the centre's mark in their low bits, and are compared as integers: floats of one sign order as their
bits do, and a negative score only ever means "about zero". They go to out[0, row] and out[1, row], but
unless `both` are asked for, the lowest may stand in for the second.
"""

import functools
from typing import Any

import numpy as np
from numba import types

from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.runtime.lowering import emit_call_at, kernel_address
from fastkm.kernels.simd.across import smallest_of_each, total_of_each
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS, byte_dot, byte_pairs, short_dot
from fastkm.kernels.simd.memory import (
    address_of,
    at,
    load,
    load_columns,
    load_rows,
    load_tuple,
    on_stack,
    prefetch,
    splat_each,
    store,
)
from fastkm.kernels.simd.vector import (
    BATCH,
    LANES,
    Lanes,
    instruction,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    splat,
    unpack,
    where,
    zeros,
)
from fastkm.kernels.threads.parallel import ceil_div

from .groups import GROUPS_TYPE, MARK, N_TERMS, NORM, SCALE, STEP, Groups
from .runs import RUN_WORDS, widened
from .scores import panel_scores, score_of

#: Rows that are transposed together.
STRIP = 4 * BATCH
# Transposing longer rows costs more than it saves.
_STRIP_WORDS = RUN_WORDS
_TILE_WORDS = _STRIP_WORDS + N_TERMS
_CHUNK = 64
_NO_SCORE = np.int32(np.iinfo(np.int32).max)
_WORDS_AHEAD = 128


@helper
def pad_list(listed: np.ndarray, count: int) -> None:
    """Repeat the last row of a list, to fill its last strip."""
    store(listed, count, splat(at(listed, max(count - 1, 0)), STRIP))


@helper
def _marked(scores: Lanes, marks: Lanes, mark_mask: int) -> Lanes:
    return (reinterpret(scores, np.int32) & ~mark_mask) | reinterpret(marks, np.int32)


@helper
def _ranked(best: Lanes, second: Lanes, score: Lanes) -> tuple[Lanes, Lanes]:
    return minimum(best, score), minimum(maximum(best, score), second)


@helper
def _write_scores(lowest: np.ndarray, listed: np.ndarray, first: int, count: int, out: np.ndarray) -> None:
    for member in range(count):
        store(out, (0, at(listed, first + member)), reinterpret(load(lowest, (0, member), 1, 2), np.float32))


@kernel
def by_panels(
    row_words: np.ndarray, groups: Groups, g: int, listed: np.ndarray, count: int, out: np.ndarray, both: bool
) -> None:
    """One centre to a lane."""
    panels, _, terms, _, group_of, _, _, _, group_size, mark_mask, in_bytes, _, _ = groups
    first_place, end_place = g * group_size, min((g + 1) * group_size, len(group_of))
    lanewise, lowest = on_stack(np.int32, 2, _CHUNK, LANES), on_stack(np.int32, 2, _CHUNK)
    for chunk in range(0, count, _CHUNK):
        size = min(_CHUNK, count - chunk)
        for place in range(first_place, end_place, LANES):
            for first in range(0, size, BATCH):
                scores = panel_scores(row_words, listed, chunk + first, panels, terms, place >> 4, in_bytes)
                best = _marked(scores, load(terms, (MARK, place)), mark_mask)
                if place > first_place:
                    earlier = load(lanewise, (0, first, 0), LANES, BATCH)
                    if both:
                        second = maximum(earlier, best)
                        if place > first_place + LANES:
                            second = minimum(second, load(lanewise, (1, first, 0), LANES, BATCH))
                        store(lanewise, (1, first, 0), second)
                    best = minimum(earlier, best)
                store(lanewise, (0, first, 0), best)
        for rank in range(1 + both):
            for member in range(size * rank):  # The winner is replaced by the second of its lane.
                lane = at(lowest, (0, member)) & (LANES - 1)
                next_best = at(lanewise, (1, member, lane)) if end_place > first_place + LANES else _NO_SCORE
                store(lanewise, (0, member, lane), splat(next_best, 1))
            for first in range(0, size, LANES):
                least = smallest_of_each(load(lanewise, (0, first, 0), LANES, LANES))
                store(lowest, (rank, first), least)
                store(lowest, (1, first), least)
        _write_scores(lowest, listed, chunk, size, out)


@kernel
def by_strips(
    row_words: np.ndarray, groups: Groups, g: int, listed: np.ndarray, count: int, out: np.ndarray, both: bool
) -> None:
    """For short rows: one row to a lane, against four centres at a time."""
    panels, _, terms, _, group_of, _, _, _, group_size, mark_mask, in_bytes, n_filled, _ = groups
    tile, lowest, end = on_stack(np.float32, _TILE_WORDS, STRIP), on_stack(np.int32, 2, STRIP), panels.shape[1]
    for first in range(0, count, STRIP):
        for part in range(0, STRIP, LANES):
            for w in range(0, end + N_TERMS, STEP):
                store(tile, (w, part), load_columns(row_words, load_tuple(listed, first + part, LANES), w))
        norms, scales, offsets, starts = unpack(load(tile, (end, 0), STRIP, N_TERMS))
        best = second = splat(_NO_SCORE, STRIP)
        for place in range(g * group_size, min((g + 1) * group_size, len(group_of)), 4):
            sums = zeros(np.int32, STRIP, 4) + reinterpret(
                starts if SUMS_IN_16_BITS and in_bytes else offsets, np.int32
            )
            for w in range(n_filled if in_bytes else 0):
                centers, values = (
                    splat_each(panels, (place >> 4, w, place & LANES - 1), STRIP, 4),
                    load(tile, (w, 0), STRIP),
                )
                sums = byte_pairs(centers, values, sums) if SUMS_IN_16_BITS else byte_dot(centers, values, sums)
            if SUMS_IN_16_BITS and in_bytes:  # A strip's words are one run.
                sums = widened(sums, zeros(np.int32, STRIP))
            for w in range(0 if in_bytes else n_filled):
                centers = splat_each(panels, (place >> 4, w, place & LANES - 1), STRIP, 4)
                sums = short_dot(centers, load(tile, (w, 0), STRIP), sums)
            center_norms = splat_each(terms, (NORM, place), STRIP, 4)
            scores = score_of(sums, norms, scales, center_norms, splat_each(terms, (SCALE, place), STRIP, 4))
            a, b, c, d = unpack(_marked(scores, splat_each(terms, (MARK, place), STRIP, 4), mark_mask))
            if both:
                best, second = _ranked(best, second, a)
                best, second = _ranked(best, second, b)
                best, second = _ranked(best, second, c)
                best, second = _ranked(best, second, d)
            else:
                best = second = minimum(minimum(minimum(a, b), minimum(c, d)), best)
        store(lowest, (0, 0), best)
        store(lowest, (1, 0), second)
        _write_scores(lowest, listed, first, min(STRIP, count - first), out)


@helper
def _of_pair(terms: np.ndarray, term: int, place: int) -> Lanes:
    even, odd = unpack(splat_each(terms, (term, place), LANES, 2))
    return where((lane_numbers(LANES) & BATCH) != 0, odd, even)


@kernel
def along_rows(
    row_words: np.ndarray, groups: Groups, g: int, listed: np.ndarray, count: int, out: np.ndarray, both: bool
) -> None:
    """For centres too few to fill a panel: one word to a lane, for a batch of rows and two centres at a time."""
    panels, straight, terms, _, _, _, _, _, _, mark_mask, in_bytes, _, _ = groups
    lowest, k, end = on_stack(np.int32, 2, LANES), len(straight), panels.shape[1]
    ahead, asked_at_once = BATCH * (1 + _WORDS_AHEAD // end), ceil_div(int64(2 * BATCH), k)
    for first in range(0, count, BATCH):
        slots, asked = load_tuple(listed, first, BATCH), first + ahead
        norms, scales, offsets, _ = unpack(load_columns(row_words, slots, end))
        best = second = splat(_NO_SCORE, LANES)
        for c in range(0, k, 2):
            evens = odds = zeros(np.int32, LANES, BATCH)
            last_asked = min(asked + asked_at_once, first + ahead + BATCH, count)
            for w in range(0, end, LANES):
                for coming in range(asked, last_asked):
                    prefetch(address_of(row_words, (at(listed, coming), w)) + 4 * N_TERMS)
                even, odd = unpack(load(straight, (c, w), LANES, 2))
                values = load_rows(row_words, slots, w)  # What it reads past a row's words meets the centres' zeros.
                if in_bytes:
                    evens, odds = byte_dot(even, values, evens), byte_dot(odd, values, odds)
                else:
                    evens, odds = short_dot(even, values, evens), short_dot(odd, values, odds)
            sums, asked = total_of_each(evens, odds) + reinterpret(offsets, np.int32), last_asked
            scores = score_of(sums, norms, scales, _of_pair(terms, int64(NORM), c), _of_pair(terms, int64(SCALE), c))
            best, second = _ranked(best, second, _marked(scores, _of_pair(terms, int64(MARK), c), mark_mask))
        store(lowest, (0, 0), best)
        store(lowest, (1, 0), second)
        of_evens, second_of_evens = unpack(load(lowest, (0, 0), BATCH, 2))
        of_odds, second_of_odds = unpack(load(lowest, (0, BATCH), BATCH, 2))
        store(lowest, (0, 0), minimum(of_evens, of_odds))
        store(lowest, (1, 0), minimum(maximum(of_evens, of_odds), minimum(second_of_evens, second_of_odds)))
        _write_scores(lowest, listed, first, min(BATCH, count - first), out)


def ranker_for(k: int, n_words: int) -> Any:
    return by_strips if n_words <= _STRIP_WORDS else by_panels if k > LANES else along_rows


_SIGNATURE = types.none(
    types.float32[:, ::1], GROUPS_TYPE, types.int64, types.int32[::1], types.int64, types.float32[:, ::1], types.boolean
)


@functools.cache
def address_of_ranker(ranker: Any) -> int:
    """A fit needs one ranker, so each compiles on its own, and is called by its address."""
    return kernel_address(ranker, _SIGNATURE.args)


@instruction
def rank_group(_: Any, *operands: Any) -> Any:
    """rank_group(address, the arguments of the ranker there). The list must be padded."""

    def emit(context: Any, builder: Any, address: Any, *values: Any) -> None:
        arguments = map(functools.partial(context.cast, builder), values, operands, _SIGNATURE.args)
        emit_call_at(context, builder, address, _SIGNATURE.args, list(arguments))

    return types.none, emit
