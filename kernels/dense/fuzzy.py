"""One iteration of fuzzy c-means in one pass: distances, memberships and weighted sums, for a tile of rows at a time.

With r = (the least squared distance) / (that to centre c), a row's membership is u = t / sum(t), for
t = r ** (1 / (m - 1)). No r exceeds 1, so nothing overflows however near m is to 1. The row counts towards the
centre with (k u) ** m = t r (k / sum(t)) ** m. The factor k moves no centre, and keeps a large m from underflowing.

Distances and a tile's sums have the dtype of the scratch space. Memberships and totals are float64.
Each slab of rows has totals of its own, so no result depends on the number of threads.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, load, load_columns, load_tuple, on_stack, prefetch, put, splat_each, store
from fastkm.kernels.simd.power import power
from fastkm.kernels.simd.vector import (
    BATCH,
    LANES,
    Vector,
    call_llvm,
    convert,
    fma,
    instruction,
    lane_numbers,
    lanewise,
    minimum,
    shuffle,
    splat,
    suffix,
    where,
    zeros,
)
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .frame import stage
from .reduce import ARRIVED, COUNT, RSS, WEIGHT
from .rows import Rows, locate

TILE = 64
#: Centres that are worked on side by side.
CENTERS = BATCH // 2
# Features that are transposed at a time, so that they stay in the first cache.
_PART = 128
# Only a row that lies on a centre reaches this power of two, under a huge m. It outweighs all others even so.
_MOST_BITS = 200.0
# Smaller weights are dropped, because products with denormal numbers are slow.
_LEAST_SINGLE, _LEAST_DOUBLE = 2.0**-90, 2.0**-900


class Scratch(NamedTuple):
    """Of one thread, or with a first axis for the threads. Clusters are padded to CENTERS, and features by a vector."""

    staged: np.ndarray  # [row, feature]: the tile in the frame.
    table: np.ndarray  # [cluster, row]: first the squared distances, and then the weights.
    shares: np.ndarray  # [cluster, lane], float64


@instruction
def _lanes_for(array: Any) -> Any:
    """As a constant, the items in a vector of 128 bytes. The registers hold CENTERS such sums in either dtype."""
    count = 1024 // array.dtype.bitwidth
    return types.literal(count), lambda context, *_: context.get_constant(types.intp, count)


@instruction
def _widen(items: Any, lanes: Any) -> Any:
    """A batch of vectors of one lane, each repeated to this many."""

    def emit(_: Any, builder: Any, value: Any, __: Any) -> Any:
        members = cgutils.unpack_tuple(builder, value, items.batch)
        return cgutils.pack_array(builder, [shuffle(builder, one, one, [0] * lanes.literal_value) for one in members])

    return Vector(items.dtype, lanes.literal_value, items.batch), emit


@instruction
def _add_square(a: Any, b: Any, summed: Any) -> Any:
    """summed + (a - b) ** 2. Member by member, so that the differences of a batch need no registers."""

    def apply(builder: Any, x: Any, y: Any, z: Any) -> Any:
        difference = builder.fsub(x, y)
        return call_llvm(builder, f"llvm.fmuladd.{suffix(z.type)}", z.type, difference, difference, z)

    return lanewise((a, b, summed), apply)


@helper
def _measure(centers: np.ndarray, gains: np.ndarray, rows: Rows, start: int, first: int, scratch: Scratch) -> None:
    """The squared distances of one vector of rows. They come from differences, so a row on a centre gets exactly 0.

    Meanwhile it asks memory, bit by bit, for the rows that follow.
    """
    lanes, numbers = _lanes_for(centers), on_stack(np.int32, TILE)
    columns, ahead = on_stack(centers, _PART, lanes), rows.address + (start + first + lanes) * rows.row_stride
    step = ceil_div(lanes * rows.row_stride, rows.d * (len(centers) // CENTERS))
    store(numbers, 0, lane_numbers(TILE))
    for part in range(0, rows.d, _PART):
        width = min(rows.d - part, int64(_PART))
        for r in range(0, lanes, LANES):
            for j in range(0, width, 4):
                four = load_columns(scratch.staged, load_tuple(numbers, first + r, LANES), part + j)
                store(columns, (j, r), four * splat_each(gains, part + j, LANES, 4))
        for c in range(0, len(centers), CENTERS):
            squares = zeros(centers, lanes, CENTERS)
            for f in range(width):
                values = _widen(load(centers, (c, part + f), 1, CENTERS), lanes)
                squares = _add_square(load(columns, (f, 0), lanes), values, squares)
                prefetch(ahead)
                ahead += step
            if part:
                squares += load(scratch.table, (c, first), lanes, CENTERS)
            store(scratch.table, (c, first), squares)


@helper
def _weigh(
    m: float, k: int, first: int, weights: np.ndarray, labels: np.ndarray, scratch: Scratch, tallies: np.ndarray
) -> None:
    """Turn the distances of LANES rows into their weights for each centre, and find their labels."""
    table, shares = scratch.table, scratch.shares
    least, nearest = load(table, (0, first)), zeros(labels, LANES)
    for c in range(1, k):
        distances = load(table, (c, first))
        least, nearest = minimum(distances, least), where(distances < least, splat(np.int32(c), LANES), nearest)
    store(labels, first, nearest)

    summed = zeros(np.float64, LANES)
    for c in range(k):
        # On a centre the ratio is 0 / 0, which counts as 1.
        ratio = minimum(convert(least, np.float64) / convert(load(table, (c, first)), np.float64), 1.0)
        share = ratio if m == 2 else power(ratio, 1 / (m - 1), 0.0)
        store(shares, (c, 0), share * ratio)
        summed += share

    factor = k / summed
    factor = (factor * factor if m == 2 else power(factor, m, _MOST_BITS)) * load(weights, first)
    for c in range(k):
        weight = load(shares, (c, 0)) * factor
        weight = convert(where(weight > (_LEAST_SINGLE if table.itemsize == 4 else _LEAST_DOUBLE), weight, 0.0), table)
        rounded, squares = convert(weight, np.float64), convert(load(table, (c, first)), np.float64)
        store(tallies, (c, 0, 0), load(tallies, (c, 0, 0)) + rounded)
        store(tallies, (c, 1, 0), fma(rounded, where(rounded > 0.0, squares, 0.0), load(tallies, (c, 1, 0))))
        store(table, (c, first), weight)


@helper
def _add_rows(k: int, d: int, n_rows: int, scratch: Scratch, sums: np.ndarray) -> None:
    """Add each row of the tile to each centre's sums, times its weight for that centre."""
    lanes = _lanes_for(scratch.table)
    for j in range(0, d, lanes):
        for c in range(0, k, CENTERS):
            added = zeros(scratch.table, lanes, CENTERS)
            for r in range(n_rows):
                weights = _widen(load(scratch.table, (c, r), 1, CENTERS), lanes)
                added = fma(weights, load(scratch.staged, (r, j), lanes), added)
            store(sums, (c, j), load(sums, (c, j), lanes, CENTERS) + convert(added, np.float64))


@kernel
def fuzzy_pass(
    pool: np.ndarray,
    rows: Rows,  # in
    sample_weight: np.ndarray,  # in [row]; empty means ones.
    heaviest: float,  # in: what the weights are divided by.
    frame: np.ndarray,  # in: it only shifts the rows, so that columns of feature weight 0 are summed too.
    gains: np.ndarray,  # in [feature]: in proportion to the roots of the feature weights.
    centers: np.ndarray,  # in [padded cluster, feature]: in the frame, times the gains.
    m: float,  # in
    scratches: Scratch,
    tallies: np.ndarray,  # [slab, cluster, weight or cost, lane]: zeros at first.
    labels: np.ndarray,  # in and out [row]: the nearest centre, up to rounding.
    sums: np.ndarray,  # in and out [slab, padded cluster, feature]: in the frame.
    statistics: np.ndarray,  # in and out [slab, cluster, statistic]
    first_tile: int,  # in: the range of tiles to do within each slab.
    end_tile: int,
) -> None:
    worker = parallel_region(pool)
    me, (n_slabs, k, _) = worker[THREAD], statistics.shape
    scratch = Scratch(scratches.staged[me], scratches.table[me], scratches.shares[me])
    weights, nearest = on_stack(np.float64, TILE), on_stack(labels, TILE)
    slab_rows = ceil_div(rows.n, n_slabs * TILE) * TILE
    for slab in tasks(worker, n_slabs):
        origin = slab * slab_rows
        for start in range(origin + first_tile * TILE, min(origin + end_tile * TILE, rows.n), TILE):
            n_rows = min(rows.n - start, int64(TILE))
            store(weights, 0, zeros(weights, TILE))
            for first in range(0, n_rows, _lanes_for(centers)):
                end = min(first + _lanes_for(centers), n_rows)
                for r in range(first, end):
                    stage(locate(rows, start + r), frame, scratch.staged, r)
                    put(weights, r, at(sample_weight, start + r) / heaviest if len(sample_weight) else 1.0)
                _measure(centers, gains, rows, start, first, scratch)
                for r in range(first, end, LANES):
                    _weigh(m, k, r, weights, nearest, scratch, tallies[slab])
            _add_rows(k, rows.d, n_rows, scratch, sums[slab])
            for r in range(n_rows):
                label = at(nearest, r)
                if at(weights, r) > 0:
                    statistics[slab, label, COUNT] += 1
                    statistics[slab, label, ARRIVED] += label != at(labels, start + r)
                put(labels, start + r, label)
        for c in range(k):
            statistics[slab, c, WEIGHT] = total(load(tallies, (slab, c, 0, 0)))
            statistics[slab, c, RSS] = total(load(tallies, (slab, c, 1, 0)))
