"""The coordinates that the fast kernels work in.

A frame is two padded float64 rows. Subtracting the first centres the data, and multiplying by
the second applies the feature weights and a scale that suits float32. Plain Euclidean distance
in the frame is then proportional to the exact distance, up to rounding.
"""

import numpy as np

from .across import total
from .jit import helper
from .memory import load, store
from .rows import Row, read
from .vector import LANES, Lanes, convert, fma, zeros

ORIGIN, GAIN = range(2)

#: The relative error of one float32 operation.
ROUNDOFF = 2.0**-24
#: More than any distance that underflow can hide, in the frame.
UNDERFLOW = 1e-15
#: A squared distance that stands for "no centre": huge, but safe from overflow.
FAR = 2.0**120

_TIE = 2.0**-14


@helper
def framed(row: Row, frame: np.ndarray, j: int) -> Lanes:
    return (read(row, j, LANES) - load(frame, (ORIGIN, j))) * load(frame, (GAIN, j))


@helper
def stage(row: Row, frame: np.ndarray, out: np.ndarray, slot: int) -> float:
    """Write the row in the frame to out[slot], and give its squared norm."""
    squares = zeros(out, LANES)
    for j in range(0, row[1], LANES):
        values = convert(framed(row, frame, j), out)
        store(out, (slot, j), values)
        squares = fma(values, values, squares)
    return total(squares)


@helper
def rival_limit(best: Lanes, norm: Lanes, d: int) -> Lanes:
    """A centre whose squared distance, from float32 differences, exceeds this is farther than the best one.

    Rounding the coordinates moves the gap between two distances by at most e = 5 ROUNDOFF |x|, and
    (distance + e)^2 <= distance^2 (1 + _TIE) + e^2 (1 + 1 / _TIE). `norm` is |x|^2.
    """
    return best * (1 + _TIE + (3 * d + 20) * ROUNDOFF) + (norm * (26 * ROUNDOFF**2 / _TIE) + UNDERFLOW**2)
