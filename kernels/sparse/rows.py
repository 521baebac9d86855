"""Reading compressed sparse rows, and their exact distance to dense centres.

Column j goes to lane j % EXACT_LANES, in ascending order, as it does for a dense row. The columns
that are skipped would add 0, so both storages give the same bits, and break ties alike.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.moments import ABSOLUTE, HIGH, LOW, N_MOMENTS, SQUARES, SUM
from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, lowest_bit, total
from fastkm.kernels.simd.memory import at, load, on_stack, store
from fastkm.kernels.simd.vector import lane_numbers, where, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

BLOCK = 128
#: The columns that one word of `Centers.occupied` speaks for.
WORD_COLUMNS = 64 * EXACT_LANES
#: A squared distance below this share of the squared norms has lost too many digits in the expanded form.
CANCELLATION = 1e-3
#: Beside the moments of a column's stored values, the weight and the number of the rows that store one.
STORED_WEIGHT, STORED_COUNT, N_RECORDS = N_MOMENTS, N_MOMENTS + 1, 8


class SparseRows(NamedTuple):
    """Row i is values[starts[i] : starts[i + 1]] * factors[i], in ascending columns without repeats."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    factors: np.ndarray
    squares: np.ndarray  # Each row's exact squared distance to the origin.


class Centers(NamedTuple):
    """Dense centres, and what `survey_centers` finds out about them."""

    values: np.ndarray
    weights: np.ndarray  # Of the features.
    squares: np.ndarray  # Each centre's exact squared distance to the origin.
    occupied: np.ndarray  # [centre, word]: a bit for each vector of EXACT_LANES columns that is not all zeros.


@kernel
def stored_moments(
    pool: np.ndarray, rows: SparseRows, unit: float, sample_weight: np.ndarray, origin: np.ndarray, out: np.ndarray
) -> None:
    """Add to out[slab, column] the moments about `origin` of the values that a slab of rows stores."""
    worker = parallel_region(pool)
    n, n_slabs = len(rows.starts) - 1, len(out)
    for slab in tasks(worker, n_slabs):
        for i in range(n * slab // n_slabs, n * (slab + 1) // n_slabs):
            weight = at(sample_weight, i) if len(sample_weight) else 1.0
            for e in range(rows.starts[i], rows.starts[i + 1] if weight > 0 else 0):
                j, x = np.uint32(at(rows.columns, e)), at(rows.values, e) * unit
                record, offset = out[slab, j], x - at(origin, j)
                record[LOW], record[HIGH] = min(record[LOW], x), max(record[HIGH], x)
                record[SUM] += offset * weight
                record[SQUARES] += offset * weight * offset
                record[ABSOLUTE] += abs(offset * weight)
                record[STORED_WEIGHT] += weight
                record[STORED_COUNT] += 1


@kernel
def survey_rows(pool: np.ndarray, rows: SparseRows, weights: np.ndarray, peaks: np.ndarray) -> None:
    """Fill `rows.squares`, and peaks[block] with the largest magnitude in each block of rows."""
    worker = parallel_region(pool)
    sums = on_stack(np.float64, EXACT_LANES)
    for block in tasks(worker, len(peaks)):
        peak = 0.0
        for i in range(block * BLOCK, min(len(rows.squares), (block + 1) * BLOCK)):
            store(sums, 0, zeros(np.float64, EXACT_LANES))
            for e in range(rows.starts[i], rows.starts[i + 1]):
                j, x = at(rows.columns, e), at(rows.values, e) * at(rows.factors, i)
                sums[j & (EXACT_LANES - 1)] += at(weights, j) * x * x
                peak = max(peak, abs(x))
            rows.squares[i] = total(load(sums, 0, EXACT_LANES))
        peaks[block] = peak


@kernel
def survey_centers(pool: np.ndarray, centers: Centers) -> None:
    """Fill `centers.squares` and `centers.occupied`."""
    worker = parallel_region(pool)
    k, width = centers.values.shape
    for c in tasks(worker, k):
        sums = zeros(np.float64, EXACT_LANES)
        for word in range(centers.occupied.shape[1]):
            first, occupied = word * WORD_COLUMNS, int64(0)
            for place in range(min(64, (width - first) // EXACT_LANES)):
                j = first + place * EXACT_LANES
                center = load(centers.values, (c, j), EXACT_LANES)
                sums += load(centers.weights, j, EXACT_LANES) * center * center
                occupied |= int64(bits(center != 0.0) != 0) << place
            centers.occupied[c, word] = occupied
        centers.squares[c] = total(sums)


@subroutine
def exact_distance(rows: SparseRows, i: int, centers: Centers, c: int) -> float:
    """`distance.squared_distance`, over the vectors in which the row or the centre has a value."""
    e, end = rows.starts[i], rows.starts[i + 1]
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
                x = where(lane_numbers(EXACT_LANES) == at(rows.columns, e) - j, at(rows.values, e) * rows.factors[i], x)
                e += 1
            difference = x - load(centers.values, (c, j), EXACT_LANES)
            sums += load(centers.weights, j, EXACT_LANES) * difference * difference
    return total(sums)


@subroutine
def expanded_distance(rows: SparseRows, i: int, centers: Centers, c: int) -> float:
    """The squared distance from the norms and a dot product, which reads only the row's own columns."""
    dot = 0.0
    for e in range(rows.starts[i], rows.starts[i + 1]):
        j = at(rows.columns, e)
        dot += at(rows.values, e) * at(rows.factors, i) * at(centers.weights, j) * at(centers.values, (c, j))
    return rows.squares[i] + centers.squares[c] - 2 * dot


@helper
def expansion_error(rows: SparseRows, i: int, centers: Centers, center_square: float) -> float:
    """A bound on the difference between `expanded_distance` and `exact_distance`, underflow included."""
    return 4 * (centers.values.shape[1] + 16) * 2.0**-53 * (at(rows.squares, i) + center_square) + 1e-300


@kernel
def own_distances(
    pool: np.ndarray, rows: SparseRows, centers: Centers, labels: np.ndarray, exact_above: float, out: np.ndarray
) -> None:
    """out[i] = the squared distance from row i to centre labels[i]: to about 12 digits, or exact above a limit."""
    worker = parallel_region(pool)
    for block in tasks(worker, ceil_div(len(out), BLOCK)):
        for i in range(block * BLOCK, min(len(out), (block + 1) * BLOCK)):
            c = int64(labels[i])
            distance = expanded_distance(rows, i, centers, c)
            if not CANCELLATION * (rows.squares[i] + centers.squares[c]) < distance < exact_above:
                distance = exact_distance(rows, i, centers, c)
            out[i] = distance
