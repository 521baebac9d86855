"""k different rows, drawn in proportion to their weights."""

import numpy as np

from fastkm.backends.base import LocalPoints


def random_centers(points: LocalPoints, k: int, rng: np.random.Generator) -> np.ndarray:
    # The k earliest of exponential clocks are a weighted draw without replacement.
    order = np.argsort(rng.exponential(size=points.n) / points.weights)
    return points.values(np.resize(order, k))
