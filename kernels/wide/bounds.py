"""Bounds on the distances from a block of rows to their own centres and to each group of centres."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import FAR, ROUNDOFF
from fastkm.kernels.runtime.host import HAS_AVX512
from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import permute
from fastkm.kernels.simd.lists import append
from fastkm.kernels.simd.memory import address_of, at, gather, load, prefetch, store
from fastkm.kernels.simd.vector import LANES, Lanes, lane_numbers, maximum, minimum, splat, where, zeros


class Bounds(NamedTuple):
    """Distances in the frame: for every block if `kept`, else one block for each thread."""

    upper: np.ndarray  # [block, row]: to the row's own centre.
    lower: np.ndarray  # [block, group, row]: to the group's centres, the row's own left out.
    kept: bool
    ready: bool  # Whether an earlier call has set them.


@helper
def look_up(table: np.ndarray, indices: Lanes) -> Lanes:
    """table[indices], for a table that is padded to whole vectors."""
    if HAS_AVX512 and len(table) == LANES:
        return permute(load(table, 0), indices)
    return gather(table, indices)


@subroutine
def loosen(
    upper: np.ndarray,
    lower: np.ndarray,
    ready: bool,
    size: int,
    labels: np.ndarray,
    group_of: np.ndarray,
    drifts: np.ndarray,
    group_drifts: np.ndarray,
    limits: np.ndarray,
    own_groups: np.ndarray,
    active: np.ndarray,
) -> int:
    """Widen one block's bounds by the centres' drift, list the rows that may have moved, and count them.

    Such a row gets its upper bound in `limits` and its group in `own_groups`; the others -inf and -1.
    """
    least, ahead = limits, 4 * len(upper)  # Memory is asked for the next block.
    for r in range(0, size, LANES):
        prefetch(address_of(upper, r) + ahead)
        prefetch(address_of(labels, r) + ahead)
        store(least, r, splat(np.float32(FAR), LANES))
    for g in range(len(lower)):
        for r in range(0, size, LANES):
            bound = zeros(np.float32, LANES)
            if ready:
                prefetch(address_of(lower, (g, r)) + ahead * len(lower))
                bound = maximum((load(lower, (g, r)) - at(group_drifts, g)) * (1 - 4 * ROUNDOFF), 0.0)
            store(lower, (g, r), bound)
            store(least, r, minimum(bound, load(least, r)))
    n_active = int64(0)
    for r in range(0, size, LANES):
        own, limit = splat(np.int32(-1), LANES), splat(np.float32(np.inf), LANES)
        if ready:
            label = maximum(load(labels, r), 0)
            own = gather(group_of, label) if len(lower) > 1 else zeros(np.int32, LANES)
            limit = (load(upper, r) + look_up(drifts, label)) * (1 + 4 * ROUNDOFF)
        store(upper, r, limit)
        is_open = (load(least, r) <= limit) & (lane_numbers(LANES) < size - r)
        store(limits, r, where(is_open, limit, -np.inf))
        store(own_groups, r, where(is_open, own, -1))
        n_active = append(active, n_active, r, is_open)
    return n_active
