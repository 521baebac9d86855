"""Using a fitted estimator."""

import fastkm

from .common import Regimes


class Predict(Regimes):
    def prepare(self) -> None:
        self.model = fastkm.KMeans(self.k, init=self.centers, max_iter=2).fit(self.X)

    def time_predict(self, *_: str) -> None:
        self.model.predict(self.X)

    def time_predict_one_row(self, *_: str) -> None:
        self.model.predict(self.X[:1])

    def time_transform(self, *_: str) -> None:
        self.model.transform(self.X[:20_000])
