"""The first stage of labelling sparse rows: float32 scores with error bounds rule out all centres but a few.

A score is the squared distance less the row's squared norm, in units that keep it within float32's range.
Most rows are left with one candidate. `recheck` decides the others.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, lowest_bit, smallest
from fastkm.kernels.simd.memory import at, load, put
from fastkm.kernels.simd.vector import LANES, Lanes, convert, fma, lane_numbers, sqrt, where
from fastkm.kernels.threads.parallel import parallel_region, tasks

from .panel import WIDTH, dot_products, fill_panel
from .rows import BLOCK, UNDERFLOW, Centers, SparseRows, expansion_rate

#: The label of a row with several candidates.
UNDECIDED = -1
# More than underflow can take from a product of float32 factors up to 1.
_SINGLE_UNDERFLOW = 1e-36


class Scales(NamedTuple):
    """Upper bounds that bring the factors of each product into [-1, 1]."""

    row_value: float
    root_weight: float  # The square root of the largest feature weight.
    center_norm: float


class Candidates(NamedTuple):
    """For each row, the centres that may be its nearest: those whose lane and whose panel are both marked."""

    upper: np.ndarray  # float32 bounds on the least score in the panels so far.
    lower: np.ndarray
    lanes: np.ndarray  # A bit for each centre modulo WIDTH.
    panels: np.ndarray  # A bit for each panel modulo 64.


@helper
def _merge(candidates: Candidates, i: int, first: int, lanes: int, upper: float, lowers: Lanes) -> bool:
    """Add a panel's candidates to those of earlier panels. Returns whether they replace them all."""
    lower = smallest(where(lowers == lowers, lowers, -np.inf))
    replaces = first == 0 or at(candidates.lower, i) > upper
    panels = 1 << (first // WIDTH & 63)
    if not replaces:
        lanes, panels = lanes | at(candidates.lanes, i), panels | at(candidates.panels, i)
        lower = min(lower, at(candidates.lower, i))
    put(candidates.upper, i, upper)
    put(candidates.lower, i, lower)
    put(candidates.lanes, i, lanes)
    put(candidates.panels, i, panels)
    return replaces


@helper
def _screen_block(
    rows: SparseRows,
    block: int,
    centers: Centers,
    scales: Scales,
    panel: np.ndarray,
    first: int,
    candidates: Candidates,
    labels: np.ndarray,
    width: int,
) -> None:
    """Update a block's candidates and labels with the panel's centres, which are those from `first` on."""
    k, rate, row_scale = len(centers.values), expansion_rate(centers), 1 / scales.row_value
    unit = 0.5 * row_scale / (scales.center_norm * scales.root_weight)
    unit = unit if unit > UNDERFLOW else np.nan  # A bound that is NaN rules out no centre.
    squares, is_center = load(centers.squares, first, width), lane_numbers(width) < k - first
    high = where(is_center, convert(squares * (unit * (1 + 8 * ROUNDOFF + rate)), np.float32), np.inf)
    low = where(is_center, convert(squares * (unit * (1 - 8 * ROUNDOFF - rate)), np.float32), np.inf)
    norms = convert(sqrt(squares) * (ROUNDOFF / scales.center_norm), np.float32)
    norm_scale, floor_rate, least_floor = row_scale / scales.root_weight, 2 * rate * unit, 2 * UNDERFLOW * unit

    for i in range(block * BLOCK, min(len(labels), (block + 1) * BLOCK)):
        dots = dot_products(rows, i, at(rows.factors, i) * row_scale, panel, int64(0), width)
        # Rounding takes at most n_roundings * ROUNDOFF * |row| * |centre| from a dot product.
        n_roundings, square = at(rows.starts, i + 1) - at(rows.starts, i) + 12.0, at(rows.squares, i)
        error = n_roundings * math.sqrt(square) * norm_scale
        floor = np.float32(floor_rate * square + least_floor + n_roundings * _SINGLE_UNDERFLOW)
        upper, lowers = smallest(fma(norms, error, high - dots)) + floor, fma(norms, -error, low - dots)
        if first and at(candidates.upper, i) < upper:
            upper = at(candidates.upper, i)
        lanes = bits(is_center) & ~bits(lowers > upper)
        if lanes:
            is_sure = lanes & (lanes - 1) == 0
            if k > width or not is_sure:
                is_sure &= _merge(candidates, i, first, lanes, upper, lowers)
            put(labels, i, first + lowest_bit(lanes) if is_sure else UNDECIDED)


@kernel
def screen_rows(
    pool: np.ndarray,
    rows: SparseRows,  # in
    centers: Centers,  # in
    scales: Scales,
    panel: np.ndarray,  # scratch [column, WIDTH] of float32, or [column, LANES] if that holds all centres
    candidates: Candidates,  # out [row], for the undecided rows
    labels: np.ndarray,  # out [row]
    first_block: int,
    end_block: int,
) -> None:
    """Give each row in a range of blocks its nearest centre, or UNDECIDED where float32 cannot tell."""
    worker = parallel_region(pool)
    for first in range(0, len(centers.values), WIDTH):
        for word in tasks(worker, centers.occupied.shape[1]):
            fill_panel(panel, centers, first, word, 1 / (scales.center_norm * scales.root_weight))
        for task in tasks(worker, end_block - first_block):
            if panel.shape[1] == LANES:
                _screen_block(rows, first_block + task, centers, scales, panel, first, candidates, labels, LANES)
            else:
                _screen_block(rows, first_block + task, centers, scales, panel, first, candidates, labels, WIDTH)
