"""k-means++ on the rows that are left once the outlying ones are set aside."""

import numpy as np

from fastkm.backends.base import LocalPoints

from .plusplus import plusplus_centers

# An outlier can be a landmark, and so close to one, but hardly in every one of several draws.
_DRAWS = 4
_MOST_TRIMMED = 0.1
# Of the median row's squared distance to a landmark.
_OUTLYING = 4.0


def trimmed_centers(points: LocalPoints, k: int, rng: np.random.Generator) -> np.ndarray:
    n_landmarks = max(1, min(max(64, 4 * k), points.n // 8))
    isolation = np.zeros(points.n)
    for _ in range(_DRAWS):
        landmarks = points.values(points.draw(np.sort(rng.random(n_landmarks))))
        np.maximum(isolation, points.own_distances(landmarks, points.nearest(landmarks)), out=isolation)
    order = np.argsort(isolation)
    running = np.arange(1, points.n + 1) if points.weights is None else np.cumsum(points.weights[order])
    median, high = isolation[order[np.searchsorted(running / running[-1], [0.5, 1 - _MOST_TRIMMED])]]
    kept = np.flatnonzero(isolation <= max(_OUTLYING * median, high))
    return plusplus_centers(points.part(kept) if len(kept) >= k else points, k, rng)
