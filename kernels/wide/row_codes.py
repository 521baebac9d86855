"""The encoded rows, with what their bounds must allow for."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.rows import Rows, locate, rows_ahead
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, lane_numbers, reinterpret, splat, where
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .codes import CENTER_LEVELS, FINE_LEVELS, ROW_LEVELS, encode, stage_for_levels
from .groups import NORM, OFFSET, SCALE
from .runs import ROW_RUN_NORM, scale_for_runs, write_starts

SLACK, ROW_ERROR, EXCESS = range(3)
_ROWS_PER_TASK = 256


class Codes(NamedTuple):
    """All rows if `kept`, else one block for each thread."""

    words: np.ndarray  # [slot, word], and then NORM, SCALE, OFFSET and the starts of runs.py.
    allowances: np.ndarray  # [SLACK, ROW_ERROR or EXCESS, slot].
    kept: bool
    ready: bool  # Whether an earlier call has encoded every row.
    in_bytes: bool  # Whether levels have 8 bits, not 16.


@helper
def encode_staged(
    staged: np.ndarray, s: int, d: int, scale: np.float32, in_bytes: bool, words: np.ndarray, r: int, n_words: int
) -> tuple[float, float, float]:
    """Write the levels and the terms of staged[s] to words[r], and give its error, excess and slack."""
    n_levels = int64(ROW_LEVELS if in_bytes else FINE_LEVELS)
    norm, error, levels, excess, slack = encode(staged, s, d, scale, n_levels, words, r)
    offset = splat(np.int32(-(CENTER_LEVELS + 1) * levels * in_bytes), 1)
    store(words, (r, n_words + OFFSET), reinterpret(offset, np.float32))
    put(words, (r, n_words + NORM), norm)
    put(words, (r, n_words + SCALE), scale)
    if SUMS_IN_16_BITS and in_bytes:
        write_starts(words, r, n_words)
    return error, excess, slack


@helper
def encode_rows(
    rows: Rows,
    start: int,
    listed: np.ndarray,
    count: int,
    frame: np.ndarray,
    in_bytes: bool,
    scratch: np.ndarray,
    words: np.ndarray,
    n_words: int,
    allowances: np.ndarray,
    base: int,
) -> None:
    """Encode row start + r to words[r] and allowances[:, base + r], for each r in listed[:count]."""
    n_levels, look_ahead = int64(ROW_LEVELS if in_bytes else FINE_LEVELS), rows_ahead(rows.d)
    next_scale = np.float32(0)
    for place in range(count + 1):  # Staging runs one row ahead, so that nothing waits for a scale.
        scale = next_scale
        if place < count:
            row = locate(rows, start + at(listed, place), start + at(listed, min(place + look_ahead, count - 1)))
            next_scale = stage_for_levels(row, frame, n_levels, scratch, place & 1)
            if SUMS_IN_16_BITS and in_bytes:
                next_scale = scale_for_runs(scratch, place & 1, rows.d, next_scale, ROW_RUN_NORM)
        if place:
            r = int64(at(listed, place - 1))
            error, excess, slack = encode_staged(scratch, ~place & 1, rows.d, scale, in_bytes, words, r, n_words)
            put(allowances, (SLACK, base + r), slack)
            put(allowances, (ROW_ERROR, base + r), error)
            put(allowances, (EXCESS, base + r), excess)


@kernel
def encode_listed(
    pool: np.ndarray,
    rows: Rows,  # in
    indices: np.ndarray,  # in: the rows to encode.
    frame: np.ndarray,  # in
    in_bytes: bool,
    n_words: int,
    all_scratch: np.ndarray,  # [thread, 2, feature]
    words: np.ndarray,  # out [place in indices, word]
    errors: np.ndarray,  # out [place in indices]: how far encoding moved the row.
) -> None:
    """Encode some rows side by side."""
    worker = parallel_region(pool)
    scratch, n_levels = all_scratch[worker[THREAD]], int64(ROW_LEVELS if in_bytes else FINE_LEVELS)
    for task in tasks(worker, ceil_div(len(indices), _ROWS_PER_TASK)):
        for place in range(task * _ROWS_PER_TASK, min(len(indices), (task + 1) * _ROWS_PER_TASK)):
            later = at(indices, min(place + rows_ahead(rows.d), len(indices) - 1))
            scale = stage_for_levels(locate(rows, at(indices, place), later), frame, n_levels, scratch, int64(0))
            if in_bytes:  # On every CPU, so that all find the same levels.
                scale = scale_for_runs(scratch, int64(0), rows.d, scale, ROW_RUN_NORM)
            error, _, _ = encode_staged(scratch, int64(0), rows.d, scale, in_bytes, words, place, n_words)
            put(errors, place, error)


@helper
def decode(words: np.ndarray, i: int, j: int, n_words: int, in_bytes: bool) -> Lanes:
    """The levels of row i from feature j on, as float32."""
    if in_bytes:
        return convert(reinterpret(load(words, (i, j >> 2), 4), np.int8), np.float32)
    levels = convert(reinterpret(load(words, (i, j >> 1), 8), np.int16), np.float32)
    return where(lane_numbers(LANES) < 2 * n_words - j, levels, 0.0)  # The row's terms may follow within a vector.
