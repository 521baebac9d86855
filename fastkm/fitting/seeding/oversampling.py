"""k-means|| (Bahmani et al., 2012): a few rounds draw many candidates, and k-means++ picks among them."""

import numpy as np

from fastkm.backends.base import LocalPoints

from .plusplus import plusplus_centers

_ROUNDS = 5


def oversampled_centers(points: LocalPoints, k: int, rng: np.random.Generator) -> np.ndarray:
    chosen, weights = points.draw(rng.random(1)), points.weights
    fresh, nearest = chosen, np.full(points.n, np.inf)
    for _ in range(_ROUNDS):
        if len(fresh):
            candidates = points.values(fresh)
            np.minimum(nearest, points.own_distances(candidates, points.nearest(candidates)), out=nearest)
        costs = nearest * weights
        fresh = np.flatnonzero(rng.random(points.n) * costs.sum() < max(k, 8) * costs)
        chosen = np.union1d(chosen, fresh)
    cluster_weights = np.bincount(points.nearest(points.values(chosen)), weights, len(chosen))
    chosen, cluster_weights = chosen[cluster_weights > 0], cluster_weights[cluster_weights > 0]
    return plusplus_centers(points.subset(chosen, cluster_weights) if len(chosen) >= k else points, k, rng)
