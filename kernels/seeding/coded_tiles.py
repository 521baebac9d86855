"""Tiles of 7-bit rows, on which seeding takes a fraction of the time and memory. Every CPU gets the same distances.

tiles[t, word, lane] holds four biased levels of a row, and the last N_TERMS words hold its terms.
"""

import numpy as np

from fastkm.kernels.dense.rows import Rows, locate
from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.dots import byte_dot
from fastkm.kernels.simd.memory import at, load, store
from fastkm.kernels.simd.vector import Lanes, convert, splat, where
from fastkm.kernels.threads.parallel import THREAD, parallel_region, tasks
from fastkm.kernels.wide.codes import NARROW_LEVELS, biased, encode, stage_for_levels, unbiased

NORM, SCALE, LEVELS, ERROR, N_TERMS = range(5)

# A squared distance below this share of the norms is rounding, as that of a row from itself is.
_ROUNDING = 1e-5


@kernel
def fill_coded_tiles(
    pool: np.ndarray, rows: Rows, frame: np.ndarray, all_scratch: np.ndarray, tiles: np.ndarray
) -> None:
    """The last row repeats to fill the last tile. Each thread has scratch for two rows."""
    worker = parallel_region(pool)
    scratch, end, n_levels = all_scratch[worker[THREAD]], tiles.shape[1] - N_TERMS, int64(NARROW_LEVELS)
    for t in tasks(worker, len(tiles)):
        for lane in range(TILE):
            row = locate(rows, min(t * TILE + lane, rows.n - 1))
            scale = stage_for_levels(row, frame, n_levels, scratch, int64(0))
            norm, error, levels, _, _ = encode(scratch, int64(0), rows.d, scale, n_levels, scratch, int64(1))
            for w in range(end):
                store(tiles, (t, w, lane), biased(load(scratch, (1, w), 1), n_levels))
            tiles[t, end + NORM, lane], tiles[t, end + SCALE, lane] = norm, scale
            tiles[t, end + LEVELS, lane], tiles[t, end + ERROR, lane] = levels, error


@helper
def copy_row(tiles: np.ndarray, i: int, quantised: bool, out: np.ndarray, slot: int) -> None:
    """Row i of plain or coded tiles, side by side in out[slot], and with signed levels."""
    for w in range(tiles.shape[1]):
        word = load(tiles, (i // TILE, w, i % TILE), 1)
        if quantised and w < tiles.shape[1] - N_TERMS:
            word = convert(unbiased(convert(word, np.float32), int64(NARROW_LEVELS)), tiles)
        store(out, (slot, w), word)


@helper
def coded_distances(tiles: np.ndarray, t: int, copies: np.ndarray, slot: int) -> Lanes:
    """The squared distances between the rows of tile t and a row from `copy_row`."""
    end = tiles.shape[1] - N_TERMS
    sums = splat(np.int32(-(NARROW_LEVELS + 1) * at(copies, (slot, end + LEVELS))), TILE)
    for w in range(end):
        word = splat(np.float32(at(copies, (slot, w))), TILE)  # Float64 tiles compile this too, but never run it.
        sums = byte_dot(convert(load(tiles, (t, w, 0), TILE), np.float32), word, sums)
    dots = convert(sums, tiles) * load(tiles, (t, end + SCALE, 0), TILE) * at(copies, (slot, end + SCALE))
    norms = load(tiles, (t, end + NORM, 0), TILE) + at(copies, (slot, end + NORM))
    squares = norms - (dots + dots)
    return where(squares > norms * _ROUNDING, squares, 0.0)
