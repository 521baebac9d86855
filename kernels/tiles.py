"""Tiles: TILE rows in the frame, transposed, so that a vector holds one feature of many rows."""

import numpy as np

from .across import largest, smallest, transpose
from .frame import framed
from .jit import kernel, subroutine
from .memory import at, load, on_stack, store
from .rows import Rows, locate
from .tasks import ceil_div, fork, share
from .vector import LANES, convert

TILE = 64
#: Tiles in one task.
BUNDLE = 16
LOW, HIGH = range(2)


@subroutine
def fill_tile(rows: Rows, order: np.ndarray, frame: np.ndarray, t: int, tiles: np.ndarray, slot: int) -> None:
    """Write tile t of the rows to tiles[slot]."""
    square = on_stack(tiles, LANES, LANES)
    for first in range(0, TILE, LANES):
        for j in range(0, rows.d, LANES):
            for lane in range(LANES):
                i = min(t * TILE + first + lane, rows.n - 1)
                row = locate(rows, i)
                if len(order):
                    row = locate(rows, at(order, i), at(order, min(i + LANES, rows.n - 1)))
                store(square, (lane, 0), convert(framed(row, frame, j), tiles))
            store(square, (0, 0), transpose(load(square, (0, 0), LANES, LANES)))
            for f in range(j, min(j + LANES, rows.d)):
                store(tiles, (slot, f, first), load(square, (f - j, 0)))


@kernel
def fill_tiles(
    team: np.ndarray, rows: Rows, order: np.ndarray, frame: np.ndarray, tiles: np.ndarray, boxes: np.ndarray
) -> None:
    """Fill tiles[t, feature, :] with the rows in `order`, or as they come if that is empty.

    The last row repeats to fill the last tile. Unless `boxes` is empty, boxes[t, LOW or HIGH]
    gets each tile's bounding box.
    """
    crew = fork(team)
    n_tiles = ceil_div(rows.n, TILE)
    for bundle in share(crew, ceil_div(n_tiles, BUNDLE)):
        for t in range(bundle * BUNDLE, min(n_tiles, (bundle + 1) * BUNDLE)):
            fill_tile(rows, order, frame, t, tiles, t)
            if len(boxes):
                for f in range(rows.d):
                    values = load(tiles, (t, f, 0), TILE)
                    boxes[t, LOW, f], boxes[t, HIGH, f] = smallest(values), largest(values)
