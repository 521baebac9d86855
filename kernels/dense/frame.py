"""The coordinates that the fast kernels work in.

A frame is two padded float64 rows. Subtracting the first centres the data, and multiplying by
the second applies the feature weights and a scale that suits float32. Plain Euclidean distance
in the frame is then proportional to the exact distance, up to rounding.

A third row, if there is one, holds the other two as float32. Float32 rows then need no widening,
and their coordinates are off by three roundings instead of one.
"""

import math

import numpy as np

from fastkm.kernels.runtime.jit import helper
from fastkm.kernels.simd.across import largest, total
from fastkm.kernels.simd.memory import aligned, load, store
from fastkm.kernels.simd.vector import LANES, Lanes, absolute, convert, fma, maximum, reinterpret, zeros

from .rows import Row, is_plain_single, read, read_single, unswitched

ORIGIN, GAIN, SINGLE = range(3)

#: The relative error of one float32 operation.
ROUNDOFF = 2.0**-24
#: More than any distance that underflow can hide, in the frame.
UNDERFLOW = 1e-15
#: A squared distance that stands for "no centre": huge, but safe from overflow.
FAR = 2.0**120

_TIE = 2.0**-14
_NORM_RATE = 82 * ROUNDOFF**2 / _TIE
_LEAST_SINGLE = 2.0**-126
_HALF = LANES // 2


def with_singles(frame: np.ndarray) -> np.ndarray:
    """A frame whose origin is float32, with a third row if float32 holds its gains in full precision."""
    gains = frame[GAIN]
    if not _LEAST_SINGLE < gains.min(where=gains > 0, initial=1) <= gains.max() < 1 / _LEAST_SINGLE:
        return frame
    result = aligned((3, len(gains)), np.float64, np.empty)
    result[:SINGLE] = frame
    result[SINGLE].view(np.float32).reshape(-1, 2, LANES)[:] = frame.reshape(2, -1, LANES).swapaxes(0, 1)
    return result


@helper
def framed(row: Row, frame: np.ndarray, j: int, like: np.ndarray) -> Lanes:
    """The row's coordinates from j on, in the dtype of `like`."""
    if is_plain_single(row) & (len(frame) > SINGLE):
        origin, gain = load(frame, (SINGLE, j), _HALF), load(frame, (SINGLE, j + _HALF), _HALF)
        return convert((read_single(row, j) - reinterpret(origin, np.float32)) * reinterpret(gain, np.float32), like)
    return convert((read(row, j, LANES) - load(frame, (ORIGIN, j))) * load(frame, (GAIN, j)), like)


@unswitched
def stage(row: Row, frame: np.ndarray, out: np.ndarray, slot: int) -> tuple[float, float]:
    """Write the row in the frame to out[slot], and give its squared norm and its largest magnitude."""
    squares = peak = zeros(out, LANES)
    for j in range(0, row[1], LANES):
        values = framed(row, frame, j, out)
        store(out, (slot, j), values)
        squares, peak = fma(values, values, squares), maximum(absolute(values), peak)
    return total(squares), largest(peak)


@helper
def drift(centers: np.ndarray, previous: np.ndarray, c: int, frame: np.ndarray) -> float:
    """How far, at most, centre c has moved in the frame."""
    squares = zeros(np.float64, LANES)
    for j in range(0, centers.shape[1], LANES):
        step = (load(centers, (c, j)) - load(previous, (c, j))) * load(frame, (GAIN, j))
        squares = fma(step, step, squares)
    return math.sqrt(total(squares)) * (1 + 1e-6) + UNDERFLOW


@helper
def candidate_limit(best: Lanes, norm: Lanes, d: int) -> Lanes:
    """A centre whose squared distance, from float32 differences, exceeds this is farther than the best one.

    Rounding the coordinates moves the gap between two distances by at most e = 9 ROUNDOFF |x|, and
    (distance + e)^2 <= distance^2 (1 + _TIE) + e^2 (1 + 1 / _TIE). `norm` is |x|^2.
    """
    return best * (1 + _TIE + (3 * d + 20) * ROUNDOFF) + (norm * _NORM_RATE + UNDERFLOW * UNDERFLOW)
