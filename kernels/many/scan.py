"""Measuring a tile of one problem's rows against a list of its centres, in float32.

Dot products are twice as fast as differences, but lose the digits by which norms exceed distances. Callers choose.
A row of `centers` holds a centre's coordinates, and then half of its squared norm.
"""

from typing import Any

import numpy as np

from fastkm.kernels.dense.rows import Rows
from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.runtime.host import HAS_AVX512
from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import Lanes, fma, instruction, maximum, minimum, reinterpret, splat, zeros

#: Rows whose sums for two centres stay in registers.
WIDTH = TILE if HAS_AVX512 else TILE // 2
_NO_KEY = 0x7F000000
#: Tells `fill_tile` to take the rows as they come.
NO_ORDER = np.zeros(0, np.int32)


@instruction
def moved_rows(rows: Any, _: Any, __: Any) -> Any:
    """moved_rows(rows, n_bytes, unit): the same view of the matrix that lies so many bytes on, in another unit."""
    address, unit = Rows._fields.index("address"), Rows._fields.index("unit")

    def emit(_: Any, builder: Any, view: Any, n_bytes: Any, factor: Any) -> Any:
        view = builder.insert_value(view, builder.add(builder.extract_value(view, address), n_bytes), address)
        return builder.insert_value(view, factor, unit)

    return rows, emit


@subroutine
def set_norm(centers: np.ndarray, c: int) -> None:
    d, squares = centers.shape[1] - 1, 0.0
    for f in range(d):
        squares += np.float64(at(centers, (c, f))) * at(centers, (c, f))
    put(centers, (c, d), 0.5 * squares)


@helper
def index_mask(k: int) -> int:
    """A distance's lowest bits are replaced by the centre's index, so that one minimum finds both."""
    mask = int64(0)
    while mask < k - 1:
        mask = 2 * mask + 1
    return mask


@helper
def squares_to(tiles: np.ndarray, t: int, centers: np.ndarray, c: int) -> Lanes:
    """The squared distances from a tile's rows to one centre, by differences."""
    squares = zeros(np.float32, TILE)
    for f in range(tiles.shape[1]):
        difference = load(tiles, (t, f, 0), TILE) - at(centers, (c, f))
        squares = fma(difference, difference, squares)
    return squares


@helper
def _pair_by_dots(x: tuple, half_norms: Lanes, centers: np.ndarray, a: int, b: int) -> tuple[Lanes, Lanes]:
    """Half of the squared distances to two centres."""
    tiles, t, first = x
    d = tiles.shape[1]
    to_a, to_b = half_norms + at(centers, (a, d)), half_norms + at(centers, (b, d))
    for f in range(d):
        negated = load(tiles, (t, f, first), WIDTH) * -1.0
        to_a, to_b = fma(negated, at(centers, (a, f)), to_a), fma(negated, at(centers, (b, f)), to_b)
    return to_a, to_b


@helper
def _pair_by_differences(x: tuple, centers: np.ndarray, a: int, b: int) -> tuple[Lanes, Lanes]:
    tiles, t, first = x
    to_a = to_b = zeros(np.float32, WIDTH)
    for f in range(tiles.shape[1]):
        values = load(tiles, (t, f, first), WIDTH)
        from_a, from_b = values - at(centers, (a, f)), values - at(centers, (b, f))
        to_a, to_b = fma(from_a, from_a, to_a), fma(from_b, from_b, to_b)
    return to_a * 0.5, to_b * 0.5


@helper
def rank_listed(
    tiles: np.ndarray,
    t: int,
    first: int,
    centers: np.ndarray,
    indices: np.ndarray,  # in: the list is indices[start:end].
    start: int,
    end: int,
    mask: int,  # The `index_mask`.
    by_dots: bool,
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """For WIDTH rows: the nearest listed centre, the squared distances to it and to the second, and squared norms."""
    norms = zeros(np.float32, WIDTH)
    for f in range(tiles.shape[1]):
        norms = fma(load(tiles, (t, f, first), WIDTH), load(tiles, (t, f, first), WIDTH), norms)
    best = second = splat(np.int32(_NO_KEY), WIDTH)
    for place in range(start, end, 2):
        a, b = int64(at(indices, place)), int64(at(indices, min(place + 1, end - 1)))
        if by_dots:
            to_a, to_b = _pair_by_dots((tiles, t, first), norms * 0.5, centers, a, b)
        else:
            to_a, to_b = _pair_by_differences((tiles, t, first), centers, a, b)
        key_a, key_b = reinterpret(to_a, np.int32) & ~mask | a, reinterpret(to_b, np.int32) & ~mask | b
        lower, higher = minimum(key_a, key_b), maximum(key_a, key_b)
        second = minimum(second, maximum(best, lower))
        best, second = minimum(best, lower), minimum(second, higher) if a != b else second
    least = maximum(0.0, reinterpret(best & ~mask, np.float32)) * 2.0
    return best & mask, least, reinterpret(second & ~mask, np.float32) * 2.0, norms


@subroutine
def find_nearest(
    tiles: np.ndarray,
    t: int,
    centers: np.ndarray,
    indices: np.ndarray,
    start: int,
    end: int,
    mask: int,
    by_dots: bool,
    labels: np.ndarray,  # out [lane]
    squares: np.ndarray,  # out [lane]
) -> None:
    """`rank_listed` for a whole tile, without the work for the second nearest."""
    for first in range(0, TILE, WIDTH):
        label, least, _, _ = rank_listed(tiles, t, first, centers, indices, start, end, mask, by_dots)
        store(labels, first, label)
        store(squares, first, least)
