"""Ruling out most places for a cut, by solving the problem on bins of the sorted values.

Each value's weight is shared between the two ends of its bin, so that its mean stays (linear binning). For any
centres, that adds a constant to the RSS, and takes a little off it in the bins that hold a cut. The binned
problem therefore bounds the true one from both sides. A bin is closed once every path through it is too costly.
Values that only closed bins separate stay in one cluster, and count as one atom.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, load, put
from fastkm.kernels.simd.vector import lane_numbers, splat, where, zeros

from .paths import cheapest_paths, grow_run
from .scratch import (
    COARSENESS,
    COST,
    END,
    FORWARD,
    GAP,
    HIGH_SHARE,
    IS_OPEN,
    LOW_SHARE,
    NEXT,
    OFFSET,
    ORIGIN,
    PATH,
    RIGHT_RUNS,
    SPREAD,
    START,
    WEIGHT,
    WIDTH,
)

# Far more than the relative rounding error of a path's cost.
_ROUNDING = 1e-9
_LEAST_WEIGHT = 1e-290


class Column(NamedTuple):
    values: np.ndarray  # Ascending, with WIDTH spare items.
    weights: np.ndarray  # Positive and at most 1. Empty means ones.
    n: int
    scale: float  # A power of two that keeps the squares of large and small gaps in range.


@helper
def value_at(column: Column, i: int) -> float:
    return at(column.values, i) * column.scale


@subroutine
def sums_between(column: Column, first: int, end: int, low: float, high: float) -> tuple[float, float, float, float]:
    """Over some values x, the weighted sums of 1, x - low, high - x, and (x - low)(high - x)."""
    weight = above = below = product = zeros(np.float64, WIDTH)
    while first < end:
        is_inside = lane_numbers(WIDTH) < end - first
        x = where(is_inside, load(column.values, first, WIDTH) * column.scale, low)
        w = where(is_inside, load(column.weights, first, WIDTH) if len(column.weights) else splat(1.0, WIDTH), 0.0)
        weight, above, below = weight + w, above + w * (x - low), below + w * (high - x)
        product, first = product + w * (x - low) * (high - x), first + WIDTH
    return total(weight), total(above), total(below), total(product)


@subroutine
def set_bin(column: Column, floats: np.ndarray, integers: np.ndarray, b: int, start: int, end: int, after: int) -> None:
    """An open bin. It holds the values from `start` up to `end`, which is its high end but belongs to the next."""
    width = value_at(column, end) - value_at(column, start)
    put(integers, (START, b), start)
    put(integers, (END, b), end)
    put(integers, (NEXT, b), after)
    put(integers, (IS_OPEN, b), 1)
    put(floats, (COARSENESS, b), (end - start - 1) * width * width)


@helper
def _middle(column: Column, start: int, end: int) -> int:
    """The inner value of a bin that comes first after the middle of its range, or else the last."""
    middle = 0.5 * (value_at(column, start) + value_at(column, end))
    first, count = start + 1, end - start - 1
    while count > 1:
        half = count >> 1
        first, count = first + half * (value_at(column, first + half - 1) <= middle), count - half
    return first


@subroutine
def split_bins(column: Column, floats: np.ndarray, integers: np.ndarray, n_bins: int, n_more: int) -> int:
    """Halve the coarsest open bins until there are `n_more` more, or none has an inner value. Gives their number."""
    wanted, limit = n_bins + n_more, np.inf
    while n_bins < wanted and limit > 0:
        b, coarsest = int64(0), 0.0
        while b < n_bins:
            if at(floats, (COARSENESS, b)) > limit:
                start, end = int64(at(integers, (START, b))), int64(at(integers, (END, b)))
                middle = _middle(column, start, end)
                set_bin(column, floats, integers, n_bins, middle, end, int64(at(integers, (NEXT, b))))
                set_bin(column, floats, integers, b, start, middle, n_bins)
                n_bins += 1
            else:
                b, coarsest = b + 1, max(coarsest, at(floats, (COARSENESS, b)))
        limit = coarsest / 4
    for b in range(n_bins):
        if at(integers, (IS_OPEN, b)):
            start, end = int64(at(integers, (START, b))), int64(at(integers, (END, b)))
            low, high = value_at(column, start), value_at(column, end)
            weight, above, below, product = sums_between(column, start, end, low, high)
            width = high - low if high > low else 1.0
            put(floats, (LOW_SHARE, b), below / width if high > low else weight)
            put(floats, (HIGH_SHARE, b), above / width)
            put(floats, (SPREAD, b), product / width)
            put(integers, (IS_OPEN, b), high > low)
    return n_bins


@subroutine
def make_atoms(column: Column, floats: np.ndarray, integers: np.ndarray, of_values: bool) -> int:
    """Fill WEIGHT, GAP and ORIGIN, and count the atoms. An open bin has one cut, or one between each two values."""
    n_atoms = b = int64(0)
    # Of the atom that is being collected: its weight, its length, and its moments about its two ends.
    weight = length = moment = lag = gap_before = 0.0
    while b >= 0:
        start, end, is_open = at(integers, (START, b)), at(integers, (END, b)), at(integers, (IS_OPEN, b))
        is_itemised, is_last = of_values and is_open != 0, start == end
        for i in range(start, end if is_itemised and not is_last else start + 1):
            low_share, high_share, after = at(floats, (LOW_SHARE, b)), at(floats, (HIGH_SHARE, b)), int64(end)
            if is_itemised or is_last:
                low_share = at(column.weights, i) if len(column.weights) else 1.0
                high_share, after = 0.0, min(i + 1, after)
            gap = value_at(column, after) - value_at(column, i)
            weight, moment = weight + low_share, moment + low_share * length
            if is_last or (is_open and gap > 0):
                inverse = 1 / max(weight, _LEAST_WEIGHT)
                put(floats, (WEIGHT, n_atoms), max(weight, _LEAST_WEIGHT))
                put(floats, (GAP, n_atoms), gap_before + moment * inverse)
                put(integers, (ORIGIN, n_atoms + 1), i + 1 if of_values else b)
                n_atoms, gap_before = n_atoms + 1, lag * inverse + gap
                weight, length, moment, lag = high_share, 0.0, 0.0, 0.0
            else:
                length, lag = length + gap, lag + weight * gap
                weight, moment = weight + high_share, moment + high_share * length
        b = int64(at(integers, (NEXT, b)))
    put(integers, (ORIGIN, 0), 0)
    put(floats, (GAP, n_atoms), 0.0)
    return n_atoms


@helper
def _binning_gain(floats: np.ndarray, integers: np.ndarray, k: int) -> float:
    """The most that binning has taken off the RSS of the centres of PATH."""
    gain = lag = 0.0
    for c in range(k):
        cut = int64(at(integers, (PATH, c)))
        length, next_lag = grow_run(floats, cut, int64(1), at(integers, (PATH, c + 1)) - cut, np.inf, int64(RIGHT_RUNS))
        if c:
            between_centers = lag + at(floats, (GAP, cut)) + at(floats, (RIGHT_RUNS + OFFSET, length))
            gain += 2 * between_centers * at(floats, (SPREAD, at(integers, (ORIGIN, cut))))
        lag = next_lag
    return gain


@helper
def _reverse(floats: np.ndarray, row: int, count: int) -> None:
    for i in range(count >> 1):
        first, last = at(floats, (row, i)), at(floats, (row, count - 1 - i))
        put(floats, (row, i), last)
        put(floats, (row, count - 1 - i), first)


@subroutine
def close_bins(floats: np.ndarray, integers: np.ndarray, n_atoms: int, k: int, penalty: float) -> tuple[int, int]:
    """After a search on bins, close those that hold no cut of an optimum. Counts the others, and their values."""
    limit = (at(floats, (COST, n_atoms)) + _binning_gain(floats, integers, k)) * (1 + _ROUNDING)
    for cut in range(n_atoms):
        put(floats, (FORWARD, cut), at(floats, (COST, cut)))
    _reverse(floats, int64(WEIGHT), n_atoms)
    _reverse(floats, int64(GAP), n_atoms + 1)
    cheapest_paths(floats, integers, n_atoms, penalty)
    n_open = n_values = int64(0)
    for cut in range(1, n_atoms):
        b = at(integers, (ORIGIN, cut))
        if at(floats, (FORWARD, cut)) + at(floats, (COST, n_atoms - cut)) > limit:
            put(integers, (IS_OPEN, b), 0)
            put(floats, (COARSENESS, b), 0.0)
        else:
            n_open, n_values = n_open + 1, n_values + at(integers, (END, b)) - at(integers, (START, b))
    return n_open, n_values
