"""The encoded centres, in groups of nearby ones. A centre's *place* is its position in that order."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from fastkm.kernels.dense.frame import FAR, UNDERFLOW, drift
from fastkm.kernels.dense.rows import locate_center
from fastkm.kernels.runtime.jit import int64, subroutine
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import LANES, reinterpret, splat

from .codes import CENTER_LEVELS, FINE_LEVELS, biased, encode, stage_for_levels
from .runs import CENTER_RUN_NORM, scale_for_runs

#: A point's words are padded to a multiple of this.
STEP = 4

# The terms of a point. The third is a row's int32 offset, which undoes the centres' bias, or a centre's int32 mark.
NORM, SCALE, OFFSET, N_TERMS = 0, 1, 2, 4
MARK = OFFSET
# The statistics of a group.
DRIFT, ERROR, REACH = range(3)


class Groups(NamedTuple):
    panels: np.ndarray  # [panel, word, lane]: LANES places, transposed.
    straight: np.ndarray  # [place, word] and then zeros, for so few centres that they are scored along the row.
    terms: np.ndarray  # [NORM, SCALE or MARK, place]. The mark is the place within the group.
    members: np.ndarray  # [place]: the centre, or -1.
    group_of: np.ndarray  # [centre]
    drift: np.ndarray  # [centre]: how far it has moved since the last call.
    statistics: np.ndarray  # [DRIFT, ERROR or REACH (the norm), group]: the largest among the members.
    values: np.ndarray  # [centre, feature]: float32, in the frame.
    size: int  # Places in each group but the last: whole panels.
    mark_mask: int  # The low bits that marks take.
    in_bytes: bool  # Whether levels have 8 bits, not 16.
    n_filled: int  # The words that hold levels. Zeros pad them to whole steps.
    ranker: int  # The address of one of the kernels in ranking.py.


_FLOATS, _INTEGERS, _TABLE = types.float32[::1], types.int32[::1], types.float32[:, ::1]
_ARRAYS = types.float32[:, :, ::1], _TABLE, _TABLE, _INTEGERS, _INTEGERS, _FLOATS, _TABLE, _TABLE
GROUPS_TYPE = types.NamedTuple([*_ARRAYS, types.int64, types.int64, types.boolean, types.int64, types.int64], Groups)


@subroutine
def pack_group(
    groups: Groups, g: int, centers: np.ndarray, previous: np.ndarray, d: int, frame: np.ndarray, scratch: np.ndarray
) -> None:
    """Encode the centres of group g, through scratch[0]."""
    panels, straight, terms, members, _, drifts, statistics, values, size, _, in_bytes, _, _ = groups
    n_levels, most_drift, most_error, most_norm = int64(CENTER_LEVELS if in_bytes else FINE_LEVELS), 0.0, 0.0, 0.0
    for place in range(g * size, min((g + 1) * size, len(members))):
        store(terms, (MARK, place), reinterpret(splat(np.int32(place - g * size), 1), np.float32))
        c, norm, scale = int64(at(members, place)), FAR, np.float32(0)
        if c >= 0:
            words, slot = (straight, place) if len(straight) else (scratch, int64(0))
            scale = stage_for_levels(locate_center(centers, c, d), frame, n_levels, values, c)
            if SUMS_IN_16_BITS and in_bytes:
                scale = scale_for_runs(values, c, d, scale, CENTER_RUN_NORM)
            norm, error, _, _, _ = encode(values, c, d, scale, n_levels, words, slot)
            for w in range(0, panels.shape[1] * in_bytes, STEP):
                store(words, (slot, w), biased(load(words, (slot, w), STEP), n_levels))
            for w in range(panels.shape[1]):
                store(panels, (place >> 4, w, place & LANES - 1), load(words, (slot, w), 1))
            moved = drift(centers, previous, c, frame)
            put(drifts, c, moved)
            most_drift, most_error, most_norm = max(most_drift, moved), max(most_error, error), max(most_norm, norm)
        put(terms, (NORM, place), norm)
        put(terms, (SCALE, place), -2 * scale)
    put(statistics, (DRIFT, g), most_drift)
    put(statistics, (ERROR, g), most_error)
    put(statistics, (REACH, g), 1.01 * math.sqrt(most_norm) + UNDERFLOW)
