"""Greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math

import numpy as np

from fastkm.backends.base import LocalPoints


def plusplus_rows(points: LocalPoints, k: int, rng: np.random.Generator, n_trials: int | None = None) -> np.ndarray:
    """Each next centre is the best of a few rows, drawn in proportion to their RSS."""
    draws = rng.random((k, n_trials or 2 + int(math.log(k))))
    (first,) = points.draw(draws[-1, :1])  # The last round draws no trials, so its numbers are free.
    return points.plusplus(first, draws)


def plusplus_centers(points: LocalPoints, k: int, rng: np.random.Generator) -> np.ndarray:
    return points.values(plusplus_rows(points, k, rng))
