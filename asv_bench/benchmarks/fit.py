"""Whole fits: time, peak memory and the RSS reached."""

from functools import partial

import fastkm

from .common import Regimes


class Iterations(Regimes):
    def prepare(self) -> None:
        self.fit = partial(fastkm.kmeans, self.X, self.k, init=self.centers, max_iter=10, tol=0)

    def time_auto(self, *_: str) -> None:
        self.fit()

    def time_plain_scan(self, *_: str) -> None:
        self.fit(algorithm="lloyd")

    def time_weighted(self, *_: str) -> None:
        self.fit(feature_weights="std")


class Seeding(Regimes):
    def time_kmeans_plusplus(self, *_: str) -> None:
        fastkm.kmeans_plusplus(self.X, self.k, random_state=0)


class DefaultCall(Regimes):
    def time_fit(self, *_: str) -> None:
        self.result = fastkm.kmeans(self.X, self.k, random_state=0)

    def peakmem_fit(self, *_: str) -> None:
        self.time_fit()

    def track_inertia(self, *_: str) -> float:
        return float(self.result.inertia)

    track_inertia.unit = "RSS"
