"""Positions along a Z-order curve, which puts rows that are close in space close in a list."""

import numpy as np

from fastkm.kernels.runtime.jit import kernel
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import LANES, convert, lane_numbers, maximum, minimum, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .tiles import BUNDLE, TILE

DIGITS = 1 << 10
_DIGIT_BITS, _PASSES = 10, 3


@kernel
def sort_along_curve(
    pool: np.ndarray,
    tiles: np.ndarray,
    start: int,
    low: np.ndarray,
    side: float,
    keys: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
) -> None:
    """Radix-sort len(order) rows by their cell in the cube at `low`; rows outside go to the nearest cell.

    `order` gets their numbers, which count from `start`. keys[2, row] and counts[chunk, digit] are scratch.
    """
    worker = parallel_region(pool)
    (n_tiles, d, _), n = tiles.shape, len(order)
    levels = min(_DIGIT_BITS * _PASSES // d, 20)
    cells, n_chunks = float(1 << levels), len(counts)
    for bundle in tasks(worker, ceil_div(n_tiles, BUNDLE)):
        for first in range(bundle * BUNDLE * TILE, min(n_tiles, (bundle + 1) * BUNDLE) * TILE, TILE):
            key = zeros(np.int32, TILE)
            for f in range(d):
                position = (load(tiles, (first // TILE, f, 0), TILE) - at(low, f)) * (cells / side)
                cell = convert(minimum(maximum(position, 0.0), cells - 1), np.int32)
                for level in range(levels):
                    key = key | (((cell >> level) & 1) << (level * d + f))
            store(
                keys,
                (0, first),
                (convert(key, np.int64) << 32) | convert(lane_numbers(TILE) + (start + first), np.int64),
            )
    for step in range(_PASSES):
        source, shift = step & 1, 32 + step * _DIGIT_BITS
        for chunk in tasks(worker, n_chunks):
            for digit in range(0, DIGITS, LANES):
                store(counts, (chunk, digit), zeros(counts, LANES))
            for i in range(n * chunk // n_chunks, n * (chunk + 1) // n_chunks):
                counts[chunk, (at(keys, (source, i)) >> shift) & (DIGITS - 1)] += 1
        for _ in tasks(worker, 1):
            place = 0
            for digit in range(DIGITS):
                for chunk in range(n_chunks):
                    counts[chunk, digit], place = place, place + at(counts, (chunk, digit))
        for chunk in tasks(worker, n_chunks):
            for i in range(n * chunk // n_chunks, n * (chunk + 1) // n_chunks):
                item = at(keys, (source, i))
                digit = (item >> shift) & (DIGITS - 1)
                place = at(counts, (chunk, digit))
                put(counts, (chunk, digit), place + 1)
                if step < _PASSES - 1:
                    put(keys, (1 - source, place), item)
                else:
                    put(order, place, item)
