"""Lists of int32 that grow a vector at a time. Each needs room for one vector past its end."""

import numpy as np

from fastkm.kernels.runtime.jit import helper

from .across import bits, count_bits
from .memory import store_selected
from .vector import LANES, Lanes, lane_numbers


@helper
def extend(items: np.ndarray, count: int, values: Lanes, mask: Lanes) -> int:
    """Add the values in the mask to items[:count], and give the new count."""
    store_selected(items, count, values, mask)
    return count + count_bits(bits(mask))


@helper
def append(items: np.ndarray, count: int, first: int, mask: Lanes) -> int:
    """`extend` by first + lane for each lane in the mask."""
    return extend(items, count, lane_numbers(LANES) + first, mask)
