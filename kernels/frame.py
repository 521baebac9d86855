"""The coordinates that the fast kernels work in.

A frame is two padded float64 rows. Subtracting the first centres the data, and multiplying by
the second applies the feature weights and a scale that suits float32. Plain Euclidean distance
in the frame is then proportional to the exact distance, up to rounding.
"""

import numpy as np

from .jit import helper
from .memory import load
from .rows import Row, read
from .vector import LANES, Lanes

ORIGIN, GAIN = range(2)

#: The relative error of one float32 operation.
ROUNDOFF = 2.0**-24
#: More than any distance that underflow can hide, in the frame.
UNDERFLOW = 1e-15
#: A squared distance that stands for "no centre": huge, but safe from overflow.
FAR = 2.0**120


@helper
def framed(row: Row, frame: np.ndarray, j: int) -> Lanes:
    return (read(row, j, LANES) - load(frame, (ORIGIN, j))) * load(frame, (GAIN, j))
