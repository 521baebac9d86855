"""The public kernels."""

import numpy as np

from fastkm import kernels

from .common import Regimes


class Kernels(Regimes):
    def prepare(self) -> None:
        self.weights = np.linspace(0.5, 1.5, self.X.shape[1])
        self.labels = kernels.assign(self.X, self.centers, self.weights)

    def time_weighted_distances(self, *_: str) -> None:
        kernels.weighted_distances(self.X[:20_000], self.centers, self.weights)

    def time_assign(self, *_: str) -> None:
        kernels.assign(self.X, self.centers, self.weights)

    def time_reduce_centroids(self, *_: str) -> None:
        kernels.reduce_centroids(self.X, self.labels, self.k)
