"""Rows and centres in 16-bit fixed point: scalar quantisation with one scale for all of them.

A coordinate's *level* is its value in the frame times the `zoom`, rounded. With one scale, centres are compared
in integers, and encoding takes a single pass. A row whose levels are too long for that is *out of range*.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import drift, framed, stage
from fastkm.kernels.dense.rows import Rows, locate, locate_center, unswitched
from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.dots import rounded_pairs
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import BATCH, LANES, convert, reinterpret, zeros

#: The largest norm of a point's levels. Then |c|^2 / 2 - x.c fits in int32, and no level has been clipped.
MAX_NORM = 32_000
#: The largest width at which rounding cannot carry a centre's levels past MAX_NORM.
MAX_WIDTH = 1 << 20
NO_SCORE = np.int32(np.iinfo(np.int32).max)

_MAX_CENTER_NORM = 31_000
# A new zoom leaves this much room for longer rows than those sampled, and for centres that move outwards.
_HEADROOM, _SAMPLED_ROWS = 1.25, 64
# Squared norms in the frame outside this range could underflow or overflow in float32.
_LEAST_NORM, _MOST_NORM = 1e-20, 1e30
_WORDS = LANES // 2


class FixedCenters(NamedTuple):
    words: np.ndarray  # [batch of centres, word, member]: their negated levels, two to a word.
    half_norms: np.ndarray  # [centre], int32: of the levels. NO_SCORE pads the last batch.
    values: np.ndarray  # [centre, feature]: float32, in the frame.
    norms: np.ndarray  # [centre]: squared, of `values`.
    drifts: np.ndarray  # [centre]: how far it has moved since the last call.
    losses: np.ndarray  # [centre]: its drift plus the largest other one.
    zoom: np.ndarray  # [1]: 0 at first, and while a centre is too large for float32.


@helper
def rounding_error(d: int) -> float:
    """How far, in levels, rounding may have moved a row and a centre together. That includes float32's part."""
    return math.sqrt(d) + 0.05


@subroutine
def _stage_row(row: tuple, frame: np.ndarray, out: np.ndarray, slot: int) -> float:
    return stage(row, frame, out, slot)[0]


@subroutine
def measure_center(
    fixed: FixedCenters, c: int, centers: np.ndarray, previous: np.ndarray, d: int, frame: np.ndarray
) -> None:
    put(fixed.norms, c, _stage_row(locate_center(centers, c, d), frame, fixed.values, c))
    put(fixed.drifts, c, drift(centers, previous, c, frame))


@subroutine
def update_zoom(fixed: FixedCenters, rows: Rows, frame: np.ndarray, scratch: np.ndarray) -> None:
    """Set the losses, and choose a new zoom if there is none or a centre has left its range."""
    norm = largest = second = 0.0
    for c in range(len(fixed.values)):
        norm = max(norm, at(fixed.norms, c) if at(fixed.norms, c) < _MOST_NORM else np.inf)
        moved = at(fixed.drifts, c)
        largest, second = max(largest, moved), max(second, min(largest, moved))
    for c in range(len(fixed.values)):
        moved = at(fixed.drifts, c)
        put(fixed.losses, c, moved + (second if moved == largest else largest))
    if not 0 < at(fixed.zoom, 0) * math.sqrt(norm + _LEAST_NORM) <= _MAX_CENTER_NORM:
        for i in range(0, rows.n, 1 + rows.n // _SAMPLED_ROWS):
            row_norm = _stage_row(locate(rows, i), frame, scratch, int64(0))
            norm = max(norm, row_norm if row_norm < _MOST_NORM else 0.0)
        put(fixed.zoom, 0, MAX_NORM / _HEADROOM / math.sqrt(norm + _LEAST_NORM))


@helper
def encode_center(fixed: FixedCenters, c: int) -> None:
    pairs, squares = on_stack(np.float32, _WORDS), zeros(np.float64, LANES)
    n_words = fixed.words.shape[1]
    for w in range(0, n_words, _WORDS):
        store(pairs, 0, rounded_pairs(load(fixed.values, (c, 2 * w)) * -at(fixed.zoom, 0)))
        levels = convert(reinterpret(load(pairs, 0, _WORDS), np.int16), np.float64)
        squares += levels * levels
        for word in range(w, min(n_words, w + _WORDS)):
            store(fixed.words, (c // BATCH, word, c % BATCH), load(pairs, word - w, 1))
    put(fixed.half_norms, c, int64(total(squares)) >> 1)


@unswitched
def _encode_row_range(
    rows: Rows, indices: np.ndarray, count: int, frame: np.ndarray, zoom: float, words: np.ndarray, like: np.ndarray
) -> None:
    for place in range(count):
        row = locate(rows, at(indices, place))
        for j in range(0, rows.d, LANES):
            store(words, (place, j >> 1), rounded_pairs(framed(row, frame, j, like) * zoom))


@subroutine
def encode_rows(
    rows: Rows,  # in
    indices: np.ndarray,  # in
    count: int,
    frame: np.ndarray,  # in
    zoom: np.float32,
    words: np.ndarray,  # out [place in indices, word], in whole vectors of 8 words.
) -> None:
    _encode_row_range(rows, indices, count, frame, zoom, words, words)
