"""Positions along a Z-order curve, which puts rows that are close in space close in a list."""

import numpy as np

from .jit import kernel
from .memory import at, load, store
from .tasks import ceil_div, fork, share
from .tiles import BUNDLE, TILE
from .vector import LANES, convert, lane_numbers, maximum, minimum, zeros

KEY_BITS = 30


@kernel
def curve_keys(team: np.ndarray, tiles: np.ndarray, low: np.ndarray, side: float, keys: np.ndarray) -> None:
    """keys[i] = (row i's cell in the cube at `low`) << 32 | i. Rows outside go to the nearest cell."""
    crew = fork(team)
    n_tiles, d, _ = tiles.shape
    levels = min(KEY_BITS // d, 20)
    cells = float(1 << levels)
    for bundle in share(crew, ceil_div(n_tiles, BUNDLE)):
        for first in range(bundle * BUNDLE * TILE, min(n_tiles, (bundle + 1) * BUNDLE) * TILE, LANES):
            key = zeros(np.int32, LANES)
            for f in range(d):
                position = (load(tiles, (first // TILE, f, first % TILE)) - at(low, f)) * (cells / side)
                cell = convert(minimum(maximum(position, 0.0), cells - 1), np.int32)
                for level in range(levels):
                    key = key | (((cell >> level) & 1) << (level * d + f))
            store(keys, first, (convert(key, np.int64) << 32) | convert(lane_numbers(LANES) + first, np.int64))
