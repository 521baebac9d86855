"""Deciding between the few centres that the dot products could not tell apart."""

import math

import numpy as np

from .across import total
from .distance import nearest_of
from .frame import FAR, rival_limit, stage
from .jit import helper, int64
from .memory import at, load
from .rows import Row
from .vector import LANES, fma, zeros

#: A list of contenders that reaches this length stands for all centres.
MOST_CONTENDERS = 64


@helper
def recheck(
    row: Row,
    names: np.ndarray,
    count: int,
    centers: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    points: np.ndarray,
    scratch: np.ndarray,
    s: int,
) -> tuple[int, float, bool]:
    """The nearest of names[:count], an upper bound on its distance in the frame, and whether that is finite.

    Float32 differences from `points` settle nearly every row, and the exact distance the rest.
    """
    if count >= MOST_CONTENDERS:
        count = 0
    norm = stage(row, frame, scratch, s)
    least = second = np.float32(FAR)
    best = int64(0)
    for place in range(count if count else len(centers)):
        c = int64(at(names, place) if count else place)
        squares = zeros(np.float32, LANES)
        for j in range(0, row[1], LANES):
            difference = load(scratch, (s, j)) - load(points, (c, j))
            squares = fma(difference, difference, squares)
        distance = total(squares)
        higher = least if least > distance else distance
        second = higher if higher < second else second
        best = c if distance < least else best
        least = distance if distance < least else least
    limit = rival_limit(least, norm, row[1])
    if second > limit:
        return best, math.sqrt(limit), True
    best, finite = nearest_of(row, centers, weights, names, count)
    return best, np.inf, finite
