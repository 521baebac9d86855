"""Binary min-heaps of (key, item), each in its own stretch of two shared arrays."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper
from fastkm.kernels.simd.memory import at, put


class Heaps(NamedTuple):
    starts: np.ndarray  # [heap]: its first slot, which holds its least key.
    sizes: np.ndarray  # [heap]
    keys: np.ndarray  # [slot]
    items: np.ndarray  # [slot]


@helper
def push(heaps: Heaps, h: int, key: float, item: int) -> None:
    keys, items, start, slot = heaps.keys, heaps.items, at(heaps.starts, h), at(heaps.sizes, h)
    put(heaps.sizes, h, slot + 1)
    while slot and at(keys, start + (slot - 1 >> 1)) > key:
        put(keys, start + slot, at(keys, start + (slot - 1 >> 1)))
        put(items, start + slot, at(items, start + (slot - 1 >> 1)))
        slot = slot - 1 >> 1
    put(keys, start + slot, key)
    put(items, start + slot, item)


@helper
def pop(heaps: Heaps, h: int) -> None:
    """Remove the least key."""
    keys, items, start, size = heaps.keys, heaps.items, at(heaps.starts, h), at(heaps.sizes, h) - 1
    put(heaps.sizes, h, size)
    key, item, slot = at(keys, start + size), at(items, start + size), start
    while 2 * (slot - start) + 1 < size:
        child = 2 * slot - start + 1
        child += at(keys, child + 1) < at(keys, child)  # Past the end lies the key that is being placed.
        if at(keys, child) >= key:
            break
        put(keys, slot, at(keys, child))
        put(items, slot, at(items, child))
        slot = child
    put(keys, slot, key)
    put(items, slot, item)
