"""Tiles: TILE rows in the frame, transposed, so that a vector holds one feature of many rows."""

import numpy as np

from fastkm.kernels.dense.frame import GAIN, ORIGIN, framed
from fastkm.kernels.dense.rows import Row, Rows, locate, locate_column, read, unswitched
from fastkm.kernels.runtime.jit import helper, kernel, subroutine
from fastkm.kernels.simd.across import largest, smallest, total, transpose
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, maximum, minimum
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

TILE = 64
#: Tiles in one task.
BUNDLE = 16
BUNDLE_ROWS = BUNDLE * TILE
LOW, HIGH = range(2)

# Rows of up to this width share a vector.
_SHORT = 4
_ROWS_AHEAD = 2 * LANES


@helper
def _row_at(rows: Rows, order: np.ndarray, place: int) -> Row:
    i = min(place, rows.n - 1)
    if len(order):
        return locate(rows, at(order, i), at(order, min(i + _ROWS_AHEAD, rows.n - 1)))
    return locate(rows, i)


@unswitched
def _stage_square(rows: Rows, order: np.ndarray, frame: np.ndarray, first: int, j: int, square: np.ndarray) -> None:
    for lane in range(LANES):
        store(square, (lane, 0), framed(_row_at(rows, order, first + lane), frame, j, square))


@unswitched
def _stage_short_rows(rows: Rows, order: np.ndarray, frame: np.ndarray, first: int, square: np.ndarray) -> None:
    """A whole tile of rows, one after the other."""
    origin, gain = load(frame, (ORIGIN, 0), _SHORT), load(frame, (GAIN, 0), _SHORT)
    for lane in range(TILE):
        values = (read(_row_at(rows, order, first + lane), 0, _SHORT) - origin) * gain
        store(square, (lane * _SHORT // LANES, lane * _SHORT % LANES), convert(values, square))


@subroutine
def fill_tile(rows: Rows, order: np.ndarray, frame: np.ndarray, t: int, tiles: np.ndarray, slot: int) -> None:
    """Write tile t of the rows to tiles[slot]."""
    is_by_column = rows.d == 1 or abs(rows.row_stride) < abs(rows.column_stride)
    if is_by_column and (t + 1) * TILE <= rows.n and len(order) + len(rows.factors) + rows.selection == 0:
        for f in range(rows.d):
            column = locate_column(rows, t * TILE, f)
            for first in range(0, TILE, LANES):
                values = (read(column, first, LANES) - at(frame, (ORIGIN, f))) * at(frame, (GAIN, f))
                store(tiles, (slot, f, first), convert(values, tiles))
        return
    square = on_stack(tiles, LANES, LANES)
    if rows.d <= _SHORT:
        _stage_short_rows(rows, order, frame, t * TILE, square)
        for first in range(0, TILE, LANES):
            store(square, (first // _SHORT, 0), transpose(load(square, (first // _SHORT, 0), LANES, _SHORT)))
            for f in range(rows.d):
                store(tiles, (slot, f, first), load(square, (first // _SHORT + f, 0)))
        return
    for first in range(0, TILE, LANES):
        for j in range(0, rows.d, LANES):
            _stage_square(rows, order, frame, t * TILE + first, j, square)
            columns = transpose(load(square, (0, 0), LANES, LANES))
            if j + LANES <= rows.d:
                store(tiles, (slot, j, first), columns)
            else:
                store(square, (0, 0), columns)
                for f in range(j, rows.d):
                    store(tiles, (slot, f, first), load(square, (f - j, 0)))


@helper
def _set_box(boxes: np.ndarray, b: int, f: int, lows: Lanes, highs: Lanes, spoilt: Lanes) -> None:
    put(boxes, (b, LOW, f), smallest(lows) + total(spoilt))
    put(boxes, (b, HIGH, f), largest(highs) + total(spoilt))


@kernel
def fill_tiles(
    pool: np.ndarray, rows: Rows, order: np.ndarray, frame: np.ndarray, tiles: np.ndarray, boxes: np.ndarray
) -> None:
    """Fill tiles[t, feature, :] with the rows in `order`, or as they come if that is empty.

    The last row repeats to fill the last tile. Unless `boxes` is empty, boxes[t, LOW or HIGH]
    gets each tile's bounding box, and those of the bundles follow.
    """
    worker = parallel_region(pool)
    n_tiles = ceil_div(rows.n, TILE)
    for bundle in tasks(worker, ceil_div(n_tiles, BUNDLE)):
        first, end = bundle * BUNDLE, min(n_tiles, (bundle + 1) * BUNDLE)
        for t in range(first, end):
            fill_tile(rows, order, frame, t, tiles, t)
        for f in range(rows.d if len(boxes) else 0):
            lows = highs = load(tiles, (first, f, 0), TILE)
            spoilt = lows * 0.0  # NaN, unless all are finite. Such a box rules out no centre.
            for t in range(first, end):
                values = load(tiles, (t, f, 0), TILE)
                _set_box(boxes, t, f, values, values, values * 0.0)
                lows, highs, spoilt = minimum(values, lows), maximum(values, highs), spoilt + values * 0.0
            _set_box(boxes, n_tiles + bundle, f, lows, highs, spoilt)
