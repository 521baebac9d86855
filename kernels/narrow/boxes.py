"""Dropping the centres that cannot be the nearest to any point of a box.

Take the centre z nearest to the middle of the box. Another centre c is out if z beats it even at
the corner that favours c most (Kanungo et al., 2002), by more than rounding could explain.
"""

import math

import numpy as np

from fastkm.kernels.dense.frame import FAR, ROUNDOFF, UNDERFLOW
from fastkm.kernels.runtime.jit import subroutine
from fastkm.kernels.simd.across import bits, count_bits, lowest_bit, smallest
from fastkm.kernels.simd.memory import at, load, on_stack, store, store_selected
from fastkm.kernels.simd.vector import LANES, fma, lane_numbers, minimum, splat, where, zeros

from .tiles import HIGH, LOW


@subroutine
def keep_candidates(
    boxes: np.ndarray, b: int, values: np.ndarray, indices: np.ndarray, source: int, count: int, target: int
) -> int:
    """Copy the candidates for box b from one list of centres to another, and count them.

    List s has its coordinates in values[s, feature] and its labels in indices[s].
    """
    d = values.shape[1]
    least, place = splat(np.float32(FAR), LANES), zeros(np.int32, LANES)
    for first in range(0, count, LANES):
        squares = zeros(np.float32, LANES)
        for f in range(d):
            middle = (at(boxes, (b, LOW, f)) + at(boxes, (b, HIGH, f))) * np.float32(0.5)
            difference = load(values, (source, f, first)) - middle
            squares = fma(difference, difference, squares)
        numbers = lane_numbers(LANES) + first
        squares = where(numbers < count, squares, FAR)
        place, least = where(squares < least, numbers, place), minimum(squares, least)
    places = on_stack(np.int32, LANES)
    store(places, 0, place)
    z = at(places, lowest_bit(bits(least == smallest(least))))

    extent, reach = 0.0, 0.0  # Squared: the box's largest norm, and its largest distance from z.
    for f in range(d):
        low, high = np.float64(at(boxes, (b, LOW, f))), np.float64(at(boxes, (b, HIGH, f)))
        middle, half = 0.5 * (low + high), 0.5 * (high - low)
        far, farthest = abs(middle) + half, abs(middle - at(values, (source, f, z))) + half
        extent, reach = extent + far * far, reach + farthest * farthest
    reach = math.sqrt(reach)
    rounding = 8 * ROUNDOFF * (math.sqrt(extent) + reach) + UNDERFLOW
    margin, ratio = np.float32(rounding * (2 * reach + rounding)), np.float32(1 + (2 * d + 16) * ROUNDOFF)

    kept = 0
    for first in range(0, count, LANES):
        to_center, to_z = zeros(np.float32, LANES), zeros(np.float32, LANES)
        for f in range(d):
            center, z_value = load(values, (source, f, first)), at(values, (source, f, z))
            corner = where(center > z_value, splat(at(boxes, (b, HIGH, f)), LANES), at(boxes, (b, LOW, f)))
            to_center = fma(corner - center, corner - center, to_center)
            to_z = fma(corner - z_value, corner - z_value, to_z)
        # Written so that NaN keeps a centre.
        keep = where(to_center > fma(to_z, ratio, margin), count, lane_numbers(LANES) + first) < count
        if bits(keep):
            store_selected(indices, (target, kept), load(indices, (source, first)), keep)
            for f in range(d):
                store_selected(values, (target, f, kept), load(values, (source, f, first)), keep)
            kept += count_bits(bits(keep))
    return kept
