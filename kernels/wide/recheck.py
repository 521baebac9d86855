"""Deciding between the few centres that the dot products could not tell apart."""

import math

import numpy as np

from fastkm.kernels.dense.distance import nearest_of
from fastkm.kernels.dense.frame import candidate_limit, framed
from fastkm.kernels.dense.rows import Row, unswitched
from fastkm.kernels.runtime.jit import helper, int64
from fastkm.kernels.simd.across import bits, first_lane, smallest, total, total_of_each
from fastkm.kernels.simd.lists import extend
from fastkm.kernels.simd.memory import at, load, load_rows, load_tuple, store
from fastkm.kernels.simd.vector import LANES, Lanes, fma, lane_numbers, minimum, splat, where, zeros

# Most rows have two candidates.
_FIRST, _AT_ONCE = 2, 4


@unswitched
def _stage_beside(
    row: Row, frame: np.ndarray, scratch: np.ndarray, center_values: np.ndarray, candidates: tuple
) -> tuple[float, Lanes]:
    """Write the row to scratch[0]. Gives its squared norm, and its squared distances from the first few."""
    norm, squares = zeros(np.float32, LANES), zeros(np.float32, LANES, _FIRST)
    for j in range(0, row[1], LANES):
        values = framed(row, frame, j, scratch)
        store(scratch, (0, j), values)
        difference = values - load_rows(center_values, candidates, j)
        norm, squares = fma(values, values, norm), fma(difference, difference, squares)
    return total(norm), total_of_each(squares)


@helper
def recheck(
    row: Row,
    indices: np.ndarray,
    count: int,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    frame: np.ndarray,
    center_values: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, float, float, bool]:
    """The nearest of indices[:count], an upper bound on its distance in the frame, |x|^2, and whether all is finite.

    Float32 differences from `center_values` decide nearly every row, and the exact distance the rest.
    It overwrites `indices`, and leaves the row in scratch[0] and the squared distances in scratch[1].
    """
    store(indices, count, splat(at(indices, 0), _AT_ONCE))
    norm, least = _stage_beside(row, frame, scratch, center_values, load_tuple(indices, 0, _FIRST))
    store(scratch, (1, 0), least)
    for first in range(_FIRST, count, _AT_ONCE):
        candidates, squares = load_tuple(indices, first, _AT_ONCE), zeros(np.float32, LANES, _AT_ONCE)
        for j in range(0, row[1], LANES):
            difference = load(scratch, (0, j)) - load_rows(center_values, candidates, j)
            squares = fma(difference, difference, squares)
        distances = total_of_each(squares)
        store(scratch, (1, first), distances)
        least = minimum(distances, least)
    limit, n_close = candidate_limit(splat(smallest(least), LANES), splat(norm, LANES), row[1]), int64(0)
    for first in range(0, count, LANES):
        is_close = where(load(scratch, (1, first)) > limit, count, lane_numbers(LANES) + first) < count
        n_close = extend(indices, n_close, load(indices, first), is_close)
    best, finite = int64(at(indices, 0)), True
    if n_close > 1 or not bits(limit < np.inf):
        best, finite = nearest_of(row, centers, feature_weights, indices, n_close)
    return best, math.sqrt(first_lane(limit)), norm, finite
