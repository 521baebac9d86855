"""What a fit measured about its clusters, and how much of that holds once the centres change."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .tracking import Snapshot


class ClusterStatistics(NamedTuple):
    """A fit's measurements with their centres. It is immutable, so threads can share a model that was edited."""

    #: A `Snapshot`, against which an edit in place shows. None while a model is being constructed.
    centers: Any = None
    labels: Any = None
    inertia: float | None = None
    cluster_inertia: np.ndarray | None = None
    cluster_sizes: np.ndarray | None = None
    cluster_weights: np.ndarray | None = None
    present_shares: np.ndarray | None = None
    scaled_prices: np.ndarray | None = None

    def origins(self, centers: np.ndarray) -> np.ndarray:
        """For each of `centers`, the index of an equal one among the measured ones, or -1. None is used twice."""
        unused = defaultdict(list)
        for index, center in reversed(list(enumerate(self.centers.values))):
            unused[_key(center)].append(index)
        return np.array([equal.pop() if (equal := unused[_key(center)]) else -1 for center in centers])

    def carried_to(self, centers: np.ndarray) -> "ClusterStatistics":
        """What still holds for other centres. Labels never do, because a tie goes to the lowest index."""
        origins, n_before, snapshot = self.origins(centers), len(self.centers.values), Snapshot(centers)
        weights = self.cluster_sizes if self.cluster_weights is None else self.cluster_weights
        if len(centers) == n_before and origins.min() >= 0:
            per_cluster = (
                self.cluster_inertia,
                self.cluster_sizes,
                self.cluster_weights,
                self.present_shares,
                self.scaled_prices,
            )
            reordered = (None if values is None else np.asarray(values)[origins] for values in per_cluster)
            return ClusterStatistics(snapshot, None, self.inertia, *reordered)
        # An unknown centre at the index of one that is gone was edited, and keeps its weight and its price.
        edited = np.setdiff1d(np.flatnonzero(origins[:n_before] < 0), origins)
        origins[edited] = edited
        prices = None if self.scaled_prices is None else np.where(origins < 0, 0, self.scaled_prices[origins])
        if weights is not None:
            # An added centre without weight would be reassigned by the first batch that gives it no row.
            weights = np.where(origins < 0, np.min(weights), np.asarray(weights, np.float64)[origins])
        return ClusterStatistics(snapshot, cluster_weights=weights, scaled_prices=prices)


def _key(center: np.ndarray) -> bytes:
    return np.add(center, 0.0, dtype=np.float64).tobytes()  # Adding zero turns -0.0 into 0.0.
