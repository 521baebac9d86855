"""Reading compressed sparse rows, and their exact distance to dense centres.

Column j goes to lane j % EXACT_LANES, in ascending order, as it does for a dense row. The columns
that are skipped would add 0, so both storages give the same bits, and break ties alike.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, lowest_bit, total
from fastkm.kernels.simd.memory import at, load, put
from fastkm.kernels.simd.vector import Lanes, minimum, reinterpret, splat, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

#: The rows of one parallel task.
BLOCK = 128
#: The columns that one word of `Centers.occupied` covers.
WORD_COLUMNS = 64 * EXACT_LANES
#: A squared distance below this share of the squared norms has lost too many digits in the expanded form.
CANCELLATION = 1e-3
#: More than underflow can take from a float64 distance.
UNDERFLOW = 1e-300
_LANE_MASKS = -np.eye(EXACT_LANES, dtype=np.int64)


class SparseRows(NamedTuple):
    """Row i is values[starts[i] : starts[i + 1]] * factors[i], in ascending columns without repeats."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    factors: np.ndarray  # One for each row, or one for all.
    squares: np.ndarray  # Each row's exact squared norm.


class Centers(NamedTuple):
    """Dense centres, with what `center_norms` computes from them."""

    values: np.ndarray  # [centre, column]
    weights: np.ndarray  # [column]: the feature weights.
    squares: np.ndarray  # Each centre's exact squared norm, padded with zeros to whole panels.
    is_signed: np.ndarray  # [centre]: whether it has a negative value.
    occupied: np.ndarray  # [centre, word]: a bit for each vector of EXACT_LANES columns that is not all zeros.


@helper
def row_factor(rows: SparseRows, i: int) -> float:
    return at(rows.factors, min(i, len(rows.factors) - 1))


@helper
def in_lane(j: int, term: float) -> Lanes:
    """A vector with `term` in the lane of column j, and zeros elsewhere."""
    mask = load(_LANE_MASKS, (j & (EXACT_LANES - 1), 0), EXACT_LANES)
    return reinterpret(reinterpret(splat(term, EXACT_LANES), np.int64) & mask, np.float64)


@kernel
def row_norms(
    pool: np.ndarray,
    rows: SparseRows,  # in, and out for its squares
    feature_weights: np.ndarray,  # in [column]
    extremes: np.ndarray,  # out [block, 2]: the least and the largest value, or 0
) -> None:
    worker = parallel_region(pool)
    for block in tasks(worker, len(extremes)):
        low = high = 0.0
        for i in range(block * BLOCK, min(len(rows.squares), (block + 1) * BLOCK)):
            sums, factor = zeros(np.float64, EXACT_LANES), row_factor(rows, i)
            for e in range(at(rows.starts, i), at(rows.starts, i + 1)):
                j, x = at(rows.columns, e), at(rows.values, e) * factor
                sums += in_lane(j, at(feature_weights, j) * x * x)
                low, high = min(low, x), max(high, x)
            put(rows.squares, i, total(sums))
        extremes[block, 0], extremes[block, 1] = low, high


@kernel
def center_norms(pool: np.ndarray, centers: Centers) -> None:
    """Fill `centers.squares`, `centers.is_signed` and `centers.occupied`."""
    worker = parallel_region(pool)
    k, width = centers.values.shape
    for c in tasks(worker, k):
        sums = least = zeros(np.float64, EXACT_LANES)
        for word in range(centers.occupied.shape[1]):
            first, occupied = word * WORD_COLUMNS, int64(0)
            for place in range(min(64, (width - first) // EXACT_LANES)):
                j = first + place * EXACT_LANES
                center = load(centers.values, (c, j), EXACT_LANES)
                sums += load(centers.weights, j, EXACT_LANES) * center * center
                least = minimum(center, least)
                occupied |= int64(bits(center != 0.0) != 0) << place
            centers.occupied[c, word] = occupied
        centers.squares[c], centers.is_signed[c] = total(sums), bits(least < 0.0) != 0


@subroutine
def exact_distance(rows: SparseRows, i: int, centers: Centers, c: int) -> float:
    """The squared distance that defines labels and ties. It skips the vectors in which both have only zeros."""
    e, end = int64(rows.starts[i]), rows.starts[i + 1]
    if e == end:
        return centers.squares[c]
    sums = zeros(np.float64, EXACT_LANES)
    for word in range(centers.occupied.shape[1]):
        first, pending, ahead = word * WORD_COLUMNS, at(centers.occupied, (c, word)), e
        while ahead < end and at(rows.columns, ahead) < first + WORD_COLUMNS:
            pending |= 1 << ((at(rows.columns, ahead) - first) // EXACT_LANES)
            ahead += 1
        while pending:
            j = first + lowest_bit(pending) * EXACT_LANES
            pending &= pending - 1
            x = zeros(np.float64, EXACT_LANES)
            while e < ahead and at(rows.columns, e) < j + EXACT_LANES:
                x += in_lane(at(rows.columns, e), at(rows.values, e) * row_factor(rows, i))
                e += 1
            difference = x - load(centers.values, (c, j), EXACT_LANES)
            sums += load(centers.weights, j, EXACT_LANES) * difference * difference
    return total(sums)


@helper
def expanded_distance(rows: SparseRows, i: int, centers: Centers, c: int) -> float:
    """The squared distance from the norms and a dot product, which reads only the row's own columns."""
    dot = 0.0
    for e in range(at(rows.starts, i), at(rows.starts, i + 1)):
        j = at(rows.columns, e)
        dot += at(rows.values, e) * row_factor(rows, i) * at(centers.weights, j) * at(centers.values, (c, j))
    return at(rows.squares, i) + at(centers.squares, c) - 2 * dot


@helper
def expansion_rate(centers: Centers) -> float:
    return 4 * (centers.values.shape[1] + 16) * 2.0**-53


@helper
def expansion_error(rows: SparseRows, i: int, centers: Centers, center_square: float) -> float:
    """A bound on the difference between `expanded_distance` and `exact_distance`, underflow included."""
    return expansion_rate(centers) * (at(rows.squares, i) + center_square) + UNDERFLOW


@kernel
def own_distances(
    pool: np.ndarray,
    rows: SparseRows,  # in
    centers: Centers,  # in
    labels: np.ndarray,  # in [row]
    exact_above: float,
    out: np.ndarray,  # out [row]
) -> None:
    """Each row's squared distance to the centre that its label names: to about 12 digits, or exact above a limit."""
    worker = parallel_region(pool)
    for block in tasks(worker, ceil_div(len(out), BLOCK)):
        for i in range(block * BLOCK, min(len(out), (block + 1) * BLOCK)):
            c = int64(labels[i])
            distance = expanded_distance(rows, i, centers, c)
            if not CANCELLATION * (rows.squares[i] + centers.squares[c]) < distance < exact_above:
                distance = exact_distance(rows, i, centers, c)
            out[i] = distance
