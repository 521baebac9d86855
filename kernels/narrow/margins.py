"""One bound for each row: by how much, at least, every other centre is farther than its own (Hamerly, 2010)."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF, drift, least_distance
from fastkm.kernels.runtime.jit import helper, int64
from fastkm.kernels.simd.lists import extend
from fastkm.kernels.simd.memory import address_of, at, load, prefetch, store
from fastkm.kernels.simd.vector import LANES, Lanes, fma, lane_numbers, splat, sqrt, where

from .tiles import BUNDLE_ROWS, TILE

_PADDING = TILE + LANES
#: Room for a list of the rows of a bundle.
OPEN_SLOTS = BUNDLE_ROWS + _PADDING


class Margins(NamedTuple):
    values: np.ndarray  # [row]: in the frame. Empty if none are kept.
    most_picked: int  # Of the rows of a bundle. Any more, and scanning all its tiles is quicker.


@helper
def margin_of(limit: Lanes, second: Lanes, d: int) -> Lanes:
    """From a `candidate_limit` and the second's squared distance, by float32 differences."""
    return least_distance(second, d) - sqrt(limit)


@helper
def margin_loss(centers: np.ndarray, previous: np.ndarray, frame: np.ndarray) -> float:
    """A margin shrinks by at most the moves of the row's own centre and of one other."""
    largest = second = 0.0
    for c in range(len(centers)):
        moved = drift(centers, previous, c, frame)
        largest, second = max(largest, moved), max(second, min(largest, moved))
    return largest + second


@helper
def spend_margins(margins: np.ndarray, loss: float, start: int, size: int, listed: np.ndarray) -> int:
    """Take `loss` from the margins of some rows, list those that have none left, and count them."""
    count = int64(0)
    for i in range(start, start + size, LANES):
        prefetch(address_of(margins, i) + 4 * size)
        margin = fma(load(margins, i), 1 - 4 * ROUNDOFF, -loss)
        store(margins, i, margin)
        numbers = lane_numbers(LANES) + i
        count = extend(listed, count, numbers, where(margin > 0.0, start + size, numbers) < start + size)
    store(listed, count, splat(at(listed, max(count - 1, 0)), _PADDING))  # The last row fills the last tile.
    return count
