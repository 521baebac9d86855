"""Rows and centres as the dot product kernel reads them: float32, or 8 bits with a scale.

Either way a point is a run of 32-bit words, and the kernel finds the distance between the
*encoded* points. How far encoding moved a point is measured, and widens every bound on it.
"""

import math

import numpy as np

from .across import largest, total
from .frame import ROUNDOFF, UNDERFLOW, stage
from .host import HAS_VNNI
from .jit import helper, subroutine
from .memory import load, store
from .rows import Row
from .vector import LANES, Lanes, absolute, convert, fma, maximum, reinterpret, sqrt, where, zeros

# Past this squared norm float32 products could overflow, so the exact distance decides.
_WILD = 2.0**100
#: Quantised values lie within this many levels of 0. Centres carry one more as a bias, to be unsigned.
ROW_LEVELS, NARROW_LEVELS = 127, 63
CENTER_LEVELS = ROW_LEVELS if HAS_VNNI else NARROW_LEVELS
_SIGN_BITS, _EACH_BYTE = np.int32(-0x7F7F7F80), 0x01010101
# Adding this rounds a small float32 to a whole number, and leaves that number in its low bits.
_WHOLE = 1.5 * 2**23


@subroutine
def encode(
    row: Row, frame: np.ndarray, n_levels: int, staged: np.ndarray, s: int, words: np.ndarray, slot: int
) -> tuple[float, float, float, float, float]:
    """Write the point to staged[s]. If it has `n_levels`, or is too large to score, write words[slot] too.

    Gives the encoded point's squared norm, scale, error and sum of levels, and the true squared norm.
    """
    norm = stage(row, frame, staged, s)
    if not norm < _WILD:
        for j in range(0, words.shape[1], 4):
            store(words, (slot, j), zeros(np.float32, 4))
        return 0.0, 0.0, np.inf, 0.0, 0.0
    if not n_levels:
        return np.float64(norm), 1.0, UNDERFLOW, 0.0, np.float64(norm)

    peak = zeros(np.float32, LANES)
    for j in range(0, row[1], LANES):
        peak = maximum(absolute(load(staged, (s, j))), peak)
    scale = np.float32(largest(peak) / n_levels + UNDERFLOW)
    inverse = np.float32(1) / scale
    squares, errors, sums = zeros(np.float32, LANES), zeros(np.float32, LANES), zeros(np.float32, LANES)
    for j in range(0, row[1], LANES):
        values = load(staged, (s, j))
        shifted = values * inverse + _WHOLE  # Not fused, so that every CPU finds the same levels.
        levels = shifted - _WHOLE
        error = fma(levels, -scale, values)
        squares, errors, sums = fma(levels, levels, squares), fma(error, error, errors), sums + levels
        store(words, (slot, j // 4), reinterpret(convert(reinterpret(shifted, np.int32), np.int8), np.float32))
    error = 1.01 * math.sqrt(total(errors)) + UNDERFLOW
    return (
        np.float64(total(squares)) * scale * scale,
        np.float64(scale),
        error,
        np.float64(total(sums)),
        np.float64(norm),
    )


@helper
def biased(word: Lanes, n_levels: int) -> Lanes:
    """A word of four levels with their bias. Flipping a sign bit adds 128, and no byte borrows from the next."""
    return reinterpret((reinterpret(word, np.int32) ^ _SIGN_BITS) - _EACH_BYTE * (ROW_LEVELS - n_levels), np.float32)


@helper
def unbiased(word: Lanes, n_levels: int) -> Lanes:
    return reinterpret((reinterpret(word, np.int32) + _EACH_BYTE * (ROW_LEVELS - n_levels)) ^ _SIGN_BITS, np.float32)


@helper
def rounding_rate(d: int) -> float:
    """g such that a computed squared distance D^2 is within g (|x|^2 + |c|^2) of the true one.

    Since |c| <= |x| + D, that is at most g (3 |x|^2 + 2 D^2): no bound needs a centre's norm.
    """
    return (1.1 * d + 52) * ROUNDOFF


@helper
def lower_bound(score: Lanes, slack: Lanes, error: Lanes, spread: float) -> Lanes:
    """The least distance that a score allows. slack = 3 g |x|^2, and spread >= 2 g."""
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
    widened = slack * 2.0 + error * (2 * reach)
    return where(by_norm, widened - excess, slack), where(by_norm, widened + excess, slack), where(by_norm, 0.0, error)
