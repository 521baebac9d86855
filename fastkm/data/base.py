"""What the rest of the package may ask of the data, however it is stored."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..assigners.totals import Assigner
from ..moments import Moments
from ..space import Space


class Source(ABC):
    """Rows and their weights, as the user gave them."""

    shape: tuple[int, int]
    #: Of the centres: float32 for float32 rows, else float64.
    dtype: np.dtype
    names: list[str] | None

    @abstractmethod
    def moments(self, unit: float, origin: np.ndarray | None) -> Moments:
        """One pass, which also refuses NaN and infinity. Without an origin, pick one near the rows."""

    @abstractmethod
    def place(self, space: Space, algorithm: str = "auto") -> "Points": ...

    def check_room(self, k: int) -> None:  # noqa: B027
        """Refuse k centres that would not fit in memory. Only sparse rows can be smaller than their centres."""


class Points(ABC):
    """Rows in a space. Centres and distances are in its internal units."""

    space: Space
    n: int
    #: Rows of positive weight.
    n_positive: int
    #: Rough cycles to measure one row against one centre; search budgets count in these.
    row_cost: float

    @abstractmethod
    def assigner(self, k: int) -> Assigner: ...

    @abstractmethod
    def nearest(self, centers: np.ndarray) -> Any:
        """Each row's label. Refuses NaN and infinity."""

    @abstractmethod
    def distances(self, centers: np.ndarray, dtype: Any) -> Any:
        """Every row's distance to every centre, as users see it. Refuses NaN and infinity."""

    @abstractmethod
    def rss(self, centers: np.ndarray) -> float:
        """Refuses NaN and infinity."""

    @abstractmethod
    def sizes(self, labels: Any, k: int) -> np.ndarray:
        """Rows in each cluster, those of weight 0 too."""

    @abstractmethod
    def draw(self, quantiles: np.ndarray, centers: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The rows at ascending `quantiles` in [0, 1) of the running total of a mass, and their shares of it.

        The mass is a row's weight; with `centers`, half of it follows the row's RSS instead. A share is
        given for each unit of the row's weight.
        """

    def settle(self, labels: Any) -> Any:
        """An assigner's labels as users see them."""
        return labels

    @abstractmethod
    def positive(self) -> tuple[np.ndarray, np.ndarray]:
        """The places and weights of all rows of positive weight. Only asked of few rows."""

    @abstractmethod
    def subset(self, indices: np.ndarray, weights: np.ndarray) -> "LocalPoints":
        """The rows at ascending `indices`, in memory, with new weights. No weights means ones."""


class LocalPoints(Points):
    """Points in this process's memory, which seeding and search can reach row by row."""

    #: Empty means ones.
    sample_weight: np.ndarray
    #: For cosine, the rows of length 0. They have weight 0, label 0 and distance 1 to every centre.
    directionless = np.zeros(0, np.intp)
    is_sparse = False

    @abstractmethod
    def values(self, indices: np.ndarray) -> np.ndarray:
        """Some rows, padded as centres are."""

    @abstractmethod
    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's exact squared distance to the centre that its label names."""

    @abstractmethod
    def plusplus(self, first: int, draws: np.ndarray) -> np.ndarray:
        """Greedy k-means++ from row `first`: one row for each row of draws[round, trial] in [0, 1)."""

    @property
    def weights(self) -> np.ndarray:
        return self.sample_weight if len(self.sample_weight) else np.ones(self.n)

    def part(self, indices: np.ndarray) -> "LocalPoints":
        """The rows at ascending `indices`, with their own weights."""
        return self.subset(indices, self.sample_weight[indices] if len(self.sample_weight) else self.sample_weight)

    def set_aside(self, directionless: np.ndarray) -> None:
        if len(directionless):
            self.directionless, self.sample_weight = directionless, self.weights.copy()
            self.sample_weight[directionless] = 0

    def settle(self, labels: np.ndarray) -> np.ndarray:
        labels[self.directionless] = 0
        return labels

    def rss(self, centers: np.ndarray) -> float:
        distances = self.own_distances(centers, self.nearest(centers))
        if len(self.sample_weight):
            distances = np.where(self.sample_weight > 0, distances, 0) * self.sample_weight
        return float(distances.sum())

    def sizes(self, labels: np.ndarray, k: int) -> np.ndarray:
        return np.bincount(labels, minlength=k)

    def positive(self) -> tuple[np.ndarray, np.ndarray]:
        indices = np.flatnonzero(self.weights)
        return indices, self.weights[indices]

    def draw(self, quantiles: np.ndarray, centers: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        weighted = len(self.sample_weight) > 0
        if centers is None and not weighted:
            return (quantiles * self.n).astype(np.intp), np.full(len(quantiles), 1 / self.n)
        total_weight = self.sample_weight.sum() if weighted else self.n
        mass = np.zeros(self.n) if centers is None else self.own_distances(centers, self.nearest(centers))
        if weighted:
            mass[self.sample_weight == 0] = 0
        mass += (np.einsum("i,i", mass, self.sample_weight) if weighted else mass.sum()) / total_weight or 1.0
        running = np.cumsum(mass * self.sample_weight if weighted else mass)
        indices = np.searchsorted(running, np.minimum(quantiles * running[-1], np.nextafter(running[-1], 0)), "right")
        return indices, mass[indices] / running[-1]
