"""Scalar quantisation of rows and centres for the dot product kernel: 8-bit or 16-bit levels, with a scale each.

In both cases a point is a run of 32-bit words, and the kernel finds the distance between the
*encoded* points. How far encoding moved a point is measured, and widens every bound on it.
"""

import math

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF, UNDERFLOW, stage
from fastkm.kernels.dense.rows import Row
from fastkm.kernels.runtime.host import HAS_VNNI
from fastkm.kernels.runtime.jit import helper, subroutine
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.dots import short_dot
from fastkm.kernels.simd.memory import load, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, fma, maximum, reinterpret, sqrt, where, zeros

# Past this squared norm float32 products could overflow, so the exact distance decides.
_WILD = 2.0**100
#: Levels lie within this many of 0. In 8 bits, centres carry one more as a bias, to be unsigned.
FINE_LEVELS, ROW_LEVELS, NARROW_LEVELS = 32_000, 127, 63
CENTER_LEVELS = ROW_LEVELS if HAS_VNNI else NARROW_LEVELS
# The norm of a point's levels, but for their rounding. Any dot product then fits in int32.
_LONGEST = 45_000
_SIGN_BITS, _EACH_BYTE = np.int32(-0x7F7F7F80), 0x01010101
# Adding this rounds a small float32 to a whole number, and leaves that number in its low bits.
_WHOLE = 1.5 * 2**23

#: A score is within this much of |x|^2 + |c|^2 of the squared distance D^2 between the encoded points.
#: Since |c| <= |x| + D, that is at most as much of 3 |x|^2 + 2 D^2: no bound needs a centre's norm.
ROUNDING_RATE = 24 * ROUNDOFF


@helper
def scale_of_levels(norm: float, peak: float, n_levels: int) -> np.float32:
    """For a point of that squared norm and largest magnitude. It is 0 if the point is too large to score."""
    scale = max(peak / n_levels, math.sqrt(norm) * (1 / _LONGEST)) + UNDERFLOW
    return np.float32(scale if norm < _WILD else 0.0)


@subroutine
def stage_for_levels(row: Row, frame: np.ndarray, n_levels: int, staged: np.ndarray, s: int) -> np.float32:
    """Write the point to staged[s], and give the scale of its levels."""
    norm, peak = stage(row, frame, staged, s)
    return scale_of_levels(norm, peak, n_levels)


@subroutine
def encode(
    staged: np.ndarray, s: int, d: int, scale: np.float32, n_levels: int, words: np.ndarray, slot: int
) -> tuple[float, float, float, float, float]:
    """Write the levels of staged[s] to words[slot].

    Gives the encoded point's squared norm, error and sum of levels, and the excess and the slack of `row_allowances`.
    """
    if not scale:
        for j in range(0, words.shape[1], 4):
            store(words, (slot, j), zeros(np.float32, 4))
        return 0.0, np.inf, 0.0, 0.0, 0.0
    inverse = np.float32(1) / scale
    squares, sums = zeros(np.int32, LANES), zeros(np.float32, LANES)
    errors, leanings = zeros(np.float32, LANES), zeros(np.float32, LANES)
    for j in range(0, d, LANES):
        values = load(staged, (s, j))
        shifted = values * inverse + _WHOLE  # Not fused, so that every CPU finds the same levels.
        levels, low_bits = shifted - _WHOLE, reinterpret(shifted, np.int32) & 0xFFFF
        error = fma(levels, -scale, values)
        squares, sums = short_dot(low_bits, low_bits, squares), sums + levels
        errors, leanings = fma(error, error, errors), fma(error, values, leanings)
        if n_levels == FINE_LEVELS:
            store(words, (slot, j // 2), reinterpret(convert(low_bits, np.int16), np.float32))
        else:
            store(words, (slot, j // 4), reinterpret(convert(low_bits, np.int8), np.float32))
    norm, squared_error = np.float64(total(squares)) * scale * scale, np.float64(total(errors))
    error = 1.01 * math.sqrt(squared_error) + UNDERFLOW
    slack = 3 * ROUNDING_RATE * norm + (d / 4 + 32) * ROUNDOFF * error * (math.sqrt(norm) + error)  # Of the excess.
    return norm, error, np.float64(total(sums)), 2 * total(leanings) - squared_error, slack


@helper
def biased(word: Lanes, n_levels: int) -> Lanes:
    """A word of four levels with their bias. Flipping a sign bit adds 128, and no byte borrows from the next."""
    return reinterpret((reinterpret(word, np.int32) ^ _SIGN_BITS) - _EACH_BYTE * (ROW_LEVELS - n_levels), np.float32)


@helper
def unbiased(word: Lanes, n_levels: int) -> Lanes:
    return reinterpret((reinterpret(word, np.int32) + _EACH_BYTE * (ROW_LEVELS - n_levels)) ^ _SIGN_BITS, np.float32)


@helper
def lower_bound(score: Lanes, slack: Lanes, error: Lanes, spread: float) -> Lanes:
    """The least distance that a score allows. `spread` is at least twice the ROUNDING_RATE."""
    return sqrt(maximum(score * (1 - spread) - slack, 0.0)) - error


@helper
def upper_bound(score: Lanes, slack: Lanes, error: Lanes, spread: float) -> Lanes:
    return sqrt(maximum(maximum(score, 0.0) * (1 / (1 - spread)) + slack, 0.0)) * (1 + spread) + error


@helper
def score_limit(distance: float, slack: float, error: float, spread: float) -> float:
    """The highest score of a centre that is within `distance`: the inverse of `lower_bound`."""
    return ((distance + error) * (distance + error) + slack) / (1 - spread)


@helper
def row_allowances(
    slack: Lanes, error: Lanes, excess: Lanes, distance: Lanes, reach: float
) -> tuple[Lanes, Lanes, Lanes]:
    """A row's slack for lower bounds, its slack for upper bounds, and its error.

    Encoding moved the row by `error` and took `excess` from its squared norm. That changes a distance
    by at most `error`. It also changes a squared distance by `excess`, give or take 2 error |c|, which
    is the tighter statement when every centre's norm, at most `reach`, is below the row's `distance`.
    """
    by_norm = distance > reach
    widened = slack + error * (2 * reach)
    return where(by_norm, widened - excess, slack), where(by_norm, widened + excess, slack), where(by_norm, 0.0, error)
