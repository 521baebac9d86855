"""The first stage of labelling sparse rows: float32 bounds on the distances rule out all centres but a few.

The bounds are on a score: the squared distance, less terms that all centres share, in units that suit
float32. Most rows are left with one candidate, and `recheck` decides the others.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits
from fastkm.kernels.simd.memory import at, load, load_columns, on_stack, put, splat_each, store, tail
from fastkm.kernels.simd.vector import (
    LANES,
    Lanes,
    convert,
    fma,
    lane_numbers,
    minimum,
    splat,
    sqrt,
    unpack,
    where,
    zeros,
)
from fastkm.kernels.threads.parallel import parallel_region, tasks

from .panel import WIDTH, dot_products, fill_panel
from .rows import BLOCK, UNDERFLOW, Centers, SparseRows, expansion_rate, row_factor

# More than underflow can take from a product of float32 factors up to 1.
_SINGLE_UNDERFLOW = 1e-36
# Roundings in a bound, besides one for each stored value.
_MORE_ROUNDINGS = 12
_HIGH, _LOW, _NORM = range(3)
_GROUP = tuple(range(LANES))


class Ranges(NamedTuple):
    """What is known of the values. It scales the factors of each product into [-1, 1], and tightens the bounds."""

    row_value: float  # The largest magnitude.
    root_weight: float  # The square root of the largest feature weight.
    center_norm: float  # The largest.
    least_square: float  # The least squared norm of a centre.
    is_signed: bool  # Whether a row or a centre has a negative value.


class Candidates(NamedTuple):
    """For each row, the centres that may be its nearest: those whose lane and whose panel are both marked."""

    upper: np.ndarray  # float32 bounds on the least score in the panels so far.
    lower: np.ndarray
    lanes: np.ndarray  # int32: a bit for each centre modulo WIDTH.
    panels: np.ndarray  # int32: a bit for each panel modulo 32.


@helper
def _center_terms(centers: Centers, first: int, ranges: Ranges, unit: float, out: np.ndarray) -> None:
    """For the panel's centres: bounds on the score at a dot product of 0, and the norm as a share of the largest."""
    squares, is_center = load(centers.squares, first, WIDTH), lane_numbers(WIDTH) < len(centers.values) - first
    scores = squares - ranges.least_square
    errors = scores * (8 * ROUNDOFF) + squares * expansion_rate(centers)
    store(out, (_HIGH, 0), convert(where(is_center, (scores + errors) * unit, np.inf), np.float32))
    store(out, (_LOW, 0), convert(where(is_center, (scores - errors) * unit, np.inf), np.float32))
    store(out, (_NORM, 0), convert(sqrt(squares) * (1 / ranges.center_norm), np.float32))


@helper
def _row_errors(counts: Lanes, squares: Lanes, centers: Centers, ranges: Ranges, unit: float) -> tuple[Lanes, ...]:
    """For LANES rows, the error of a score: as a share of the dot product, for each unit of _NORM, and the rest.

    A dot product errs by a share of the sum of its terms' magnitudes. Without signs that sum is the dot
    product itself, so centres that share no column with a row are told apart by their norms alone.
    """
    n_roundings = convert(counts, np.float32) + _MORE_ROUNDINGS
    share = n_roundings * ROUNDOFF
    is_relative = share < (0.0 if ranges.is_signed else 0.1)
    scale = 1 / (ranges.row_value * ranges.root_weight)
    norms = sqrt(convert(squares * scale * scale, np.float32) + _SINGLE_UNDERFLOW)
    rest = convert((squares * expansion_rate(centers) + UNDERFLOW) * (2 * unit), np.float32)
    return (
        where(is_relative, share, 0.0),
        where(is_relative, 0.0, share * norms),
        rest + n_roundings * _SINGLE_UNDERFLOW,
    )


@helper
def _bounds(
    dots: np.ndarray, terms: np.ndarray, size: int, relative: Lanes, per_norm: Lanes, lowers: np.ndarray
) -> tuple[Lanes, Lanes]:
    """For LANES rows, fill lowers[centre, row] from dots[row, centre]. Returns the least upper and lower bounds."""
    upper = lower = splat(np.float32(np.inf), LANES)
    for c in range(0, size, 4):
        products, norms = load_columns(dots, _GROUP, c), splat_each(terms, (_NORM, c), LANES, 4)
        highs = fma(norms, per_norm, fma(products, relative - 1.0, splat_each(terms, (_HIGH, c), LANES, 4)))
        lows = fma(norms, per_norm * -1.0, fma(products, -1.0 - relative, splat_each(terms, (_LOW, c), LANES, 4)))
        store(lowers, (c, 0), lows)
        upper, lower = _least(highs, upper), _least(lows, lower)
    return upper, lower


@helper
def _least(batch: Lanes, least: Lanes) -> Lanes:
    a, b, c, d = unpack(batch)
    return minimum(minimum(minimum(a, b), minimum(c, d)), least)


@helper
def _survivors(lowers: np.ndarray, size: int, limit: Lanes) -> tuple[Lanes, Lanes]:
    """For LANES rows, a bit for each of the panel's centres that the limit does not rule out, and the first of them."""
    lanes = firsts = zeros(np.int32, LANES)
    for c in range(size - 1, -1, -1):
        is_out = load(lowers, (c, 0)) > limit
        lanes, firsts = where(is_out, lanes << 1, lanes << 1 | 1), where(is_out, firsts, c)
    return lanes, firsts


@helper
def _screen_block(
    rows: SparseRows,
    start: int,
    centers: Centers,
    first: int,
    ranges: Ranges,
    panel: np.ndarray,
    candidates: Candidates,
    labels: np.ndarray,
) -> None:
    """Update the candidates and labels of the rows from `start` on, with the panel's centres from `first` on."""
    n_rows, size = min(BLOCK, len(rows.squares) - start), min(WIDTH, len(centers.values) - first)
    dots, lowers = on_stack(np.float32, BLOCK, WIDTH), on_stack(np.float32, WIDTH, LANES)
    counts, squares, terms = on_stack(np.int32, BLOCK), on_stack(np.float64, BLOCK), on_stack(np.float32, 3, WIDTH)
    row_scale = 1 / ranges.row_value
    unit = 0.5 * row_scale / (ranges.center_norm * ranges.root_weight)
    unit = unit if unit > UNDERFLOW else np.nan  # A limit that is NaN rules out no centre.
    _center_terms(centers, first, ranges, unit, terms)

    for r in range(n_rows):
        i, factor = start + r, row_factor(rows, start + r) * row_scale
        put(counts, r, at(rows.starts, i + 1) - at(rows.starts, i))
        put(squares, r, at(rows.squares, i))
        if size <= LANES:
            store(dots, (r, 0), dot_products(rows, i, factor, panel, int64(0), LANES))
        else:
            store(dots, (r, 0), dot_products(rows, i, factor, panel, int64(0), WIDTH))

    for r in range(0, n_rows, LANES):
        i = start + r
        relative, per_norm, rest = _row_errors(load(counts, r), load(squares, r), centers, ranges, unit)
        upper, lower = _bounds(tail(dots, r), terms, size, relative, per_norm, lowers)
        upper = minimum(upper, load(candidates.upper, i)) if first else upper
        lanes, label = _survivors(lowers, size, upper + rest)
        panels = where(lanes != 0, splat(np.int32(1 << (first // WIDTH & 31)), LANES), 0)
        label = where(lanes & (lanes - 1) == 0, label + first, (label + first) ^ -1)
        if first:  # The earlier panels' candidates stay, unless all of them are now ruled out.
            is_out, earlier = load(candidates.lower, i) > upper + rest, load(labels, i)
            label = where(is_out, label, where(lanes == 0, earlier, minimum(earlier, earlier ^ -1)))
            lanes = lanes | where(is_out, 0, load(candidates.lanes, i))
            panels = panels | where(is_out, 0, load(candidates.panels, i))
            lower = minimum(lower, load(candidates.lower, i))
        store(labels, i, where(lane_numbers(LANES) < n_rows - r, label, -1))
        if len(centers.values) > WIDTH:
            store(candidates.upper, i, upper)
            store(candidates.lower, i, lower)
        if len(centers.values) > WIDTH or bits(label < 0):
            store(candidates.lanes, i, lanes)
            store(candidates.panels, i, panels)


@kernel
def screen_rows(
    pool: np.ndarray,
    rows: SparseRows,  # in
    centers: Centers,  # in
    ranges: Ranges,
    panel: np.ndarray,  # scratch [column, WIDTH] of float32, or [column, LANES] if that holds all centres
    candidates: Candidates,  # out [row], padded as the labels are
    labels: np.ndarray,  # out [row], padded with -1 to a multiple of LANES
    first_block: int,
    end_block: int,
) -> None:
    """Label each row in a range of blocks: with c for its only candidate, or with ~c for the first of several."""
    worker = parallel_region(pool)
    for first in range(0, len(centers.values), WIDTH):
        for word in tasks(worker, centers.occupied.shape[1]):
            fill_panel(panel, centers, first, word, 1 / (ranges.center_norm * ranges.root_weight))
        for task in tasks(worker, end_block - first_block):
            _screen_block(rows, (first_block + task) * BLOCK, centers, first, ranges, panel, candidates, labels)
