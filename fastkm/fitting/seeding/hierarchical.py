"""Ward's agglomeration of a sample."""

import math

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.fitting.sampling import coreset

from .ward import merge

_MOST_ROWS = 2048
# Agglomeration costs about rows^2 * features.
_WORK = 4e8


def hierarchical_centers(points: LocalPoints, k: int, rng: np.random.Generator) -> np.ndarray:
    size = max(4 * k, min(_MOST_ROWS, math.isqrt(int(_WORK / points.space.d))))
    sample = coreset(points, k, size, rng).points
    rows = np.resize(np.arange(sample.n), max(sample.n, k))
    return merge(sample.values(rows), sample.weights[rows], len(rows) - k, points.space)
