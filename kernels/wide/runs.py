"""Summing 8-bit products in 16 bits, which without VNNI is nearly twice as fast as widening each.

The words of a *run* are summed before they are widened, each half of a word by itself. By Cauchy-Schwarz no sum
overflows if the levels that it takes from a row have at most the norm ROW_RUN_NORM, and those from a centre
CENTER_RUN_NORM. The centres' bias does overflow, but a *start* that is stored with the row cancels it modulo 2^16.
"""

import math

import numpy as np

from fastkm.kernels.runtime.jit import helper, subroutine
from fastkm.kernels.simd.across import largest, pair_totals
from fastkm.kernels.simd.dots import short_dot
from fastkm.kernels.simd.memory import load, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, fma, maximum, reinterpret, zeros

from .codes import NARROW_LEVELS

RUN_WORDS = 8
#: Rounding 16 levels adds at most 2 to their norm, and 232 * 141 < 2^15.
ROW_RUN_NORM, CENTER_RUN_NORM = 229.9, 138.9
#: The starts follow this many of a row's terms.
FIRST_START = 3

_ONES = np.int32(0x00010001)


@subroutine
def scale_for_runs(staged: np.ndarray, s: int, d: int, scale: np.float32, most_norm: float) -> np.float32:
    """The least scale, from `scale` up, at which no half of a run of staged[s] exceeds that norm. 0 stays 0."""
    longest = zeros(np.float32, 2)
    for j in range(0, d, 2 * LANES):
        squares = load(staged, (s, j)) * load(staged, (s, j))
        if j + LANES < d:
            squares = fma(load(staged, (s, j + LANES)), load(staged, (s, j + LANES)), squares)
        longest = maximum(pair_totals(squares), longest)
    return max(scale, np.float32(math.sqrt(largest(longest)) / most_norm)) if scale else scale


@helper
def write_starts(words: np.ndarray, r: int, n_words: int) -> None:
    for w in range(0, n_words, RUN_WORDS):
        levels = convert(reinterpret(load(words, (r, w), 4), np.int8), np.int16)
        if w + 4 < n_words:
            levels += convert(reinterpret(load(words, (r, w + 4), 4), np.int8), np.int16)
        start = pair_totals(levels) * -(NARROW_LEVELS + 1)
        store(words, (r, n_words + FIRST_START + w // RUN_WORDS), reinterpret(start, np.float32))


@helper
def widened(run: Lanes, sums: Lanes) -> Lanes:
    """Add both halves of each lane of a run to the int32 sums."""
    return short_dot(run, _ONES, sums)
