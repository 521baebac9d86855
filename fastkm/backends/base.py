"""What the rest of the package may ask of the data, however it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from fastkm.core.lazy import lazy
from fastkm.core.memory import UNPLANNED, MemoryPlan
from fastkm.core.moments import Moments
from fastkm.objectives.space import Space

from .totals import Assigner, FarRows, Totals, farthest_first

_Result = TypeVar("_Result")
_TABLE_CELLS = 1 << 20
# Converting this many values at a time keeps NumPy's temporary arrays small.
_CACHED_VALUES = 1 << 13


class Source(ABC):
    """Rows and their weights, as the user gave them."""

    shape: tuple[int, int]
    #: Of the centres: float32 for float32 rows, else float64.
    dtype: np.dtype
    names: list[str] | None
    is_sparse = is_in_memory = False

    @abstractmethod
    def moments(self, unit: float, origin: np.ndarray | None) -> Moments:
        """One pass, which also refuses NaN and infinity. Without an origin, pick one near the rows."""

    @abstractmethod
    def bind(self, space: Space, algorithm: str = "auto", memory: MemoryPlan = UNPLANNED) -> "Points":
        """These rows in a space. `algorithm` and `memory` change speed, never results."""

    def check_memory(self, k: int) -> None:  # noqa: B027
        """Refuse k centres that would not fit in memory. Only sparse rows can be smaller than their centres."""


class LocalSource(Source):
    """Rows in this process's memory: a whole data set, or one block of one."""

    is_in_memory = True
    #: Empty means ones.
    sample_weight: np.ndarray

    def bind(self, space: Space, algorithm: str = "auto", memory: MemoryPlan = UNPLANNED) -> "LocalPoints":
        return space.objective.bind(self, space, algorithm, memory)

    @abstractmethod
    def euclidean_points(self, space: Space, algorithm: str, memory: MemoryPlan) -> "LocalPoints":
        """These rows with the fast kernels for the squared Euclidean distance."""


class Points(ABC):
    """Rows in a space. Centres and distances are in its internal units."""

    space: Space
    source: Source
    n: int
    #: Rows of positive weight.
    n_positive: int
    #: Rough cycles to measure one row against one centre; search budgets count in these.
    row_cost: float
    #: Bytes of one row of a dense X in memory, and else 0.
    row_bytes = 0
    is_sparse = False

    @abstractmethod
    def assigner(self, k: int, near_convergence: bool = False) -> Assigner:
        """`near_convergence` says that the centres are unlikely to move. It changes speed, never results."""

    @abstractmethod
    def nearest(self, centers: np.ndarray) -> Any:
        """Each row's label. Refuses NaN and infinity."""

    @abstractmethod
    def nearest_with_distances(self, centers: np.ndarray, m: int, dtype: Any) -> tuple[Any, Any]:
        """Each row's m nearest centres in order, and its distances to them as users see them."""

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
    def map_blocks(self, job: "BlockJob[_Result]", labels: Any = None) -> Iterable[_Result]:
        """The job's result for each block of rows, in order. Rows in memory are one block.

        `labels` are an assigner's, or any array of one for each row.
        """

    @abstractmethod
    def map_rows(self, job: "RowJob", centers: np.ndarray, dtype: Any, *row_shape: int) -> Any:
        """An array of what the job gives for each row. On disk it may be a memmap, and in Dask it is lazy."""

    @abstractmethod
    def from_rows(self, parts: Sequence[Any], weights: np.ndarray) -> "LocalPoints":
        """Points in memory, in the same space, from parts that `LocalPoints.rows` gave. No weights means ones."""

    def final_labels(self, labels: Any) -> Any:
        """An assigner's labels as users see them."""
        return labels


class LocalPoints(Points):
    """Points in this process's memory, which seeding and search can reach row by row."""

    #: Empty means ones.
    sample_weight: np.ndarray
    #: Where rows are normalised, those of length 0. They have weight 0, label 0 and distance 1 to every centre.
    directionless = np.zeros(0, np.intp)
    algorithm: str
    source: LocalSource

    @abstractmethod
    def rows(self, indices: np.ndarray) -> Any:
        """A copy of some rows, as X stores them."""

    @abstractmethod
    def values(self, indices: np.ndarray) -> np.ndarray:
        """Some rows, padded as centres are."""

    @abstractmethod
    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's exact squared distance to the centre that its label names."""

    @abstractmethod
    def nearest_centers(self, centers: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's m nearest centres, the lowest index first on a tie, and its exact squared distances to them.

        Refuses NaN and infinity.
        """

    @abstractmethod
    def plusplus(self, first: int, draws: np.ndarray) -> np.ndarray:
        """Greedy k-means++ from row `first`: one row for each row of draws[round, trial] in [0, 1)."""

    @abstractmethod
    def careful_lengths(self, indices: np.ndarray) -> np.ndarray:
        """The weighted lengths of rows whose squares overflow or underflow."""

    @lazy
    def n_positive(self) -> int:  # type: ignore[override]
        return int(np.count_nonzero(self.sample_weight)) if len(self.sample_weight) else self.n

    @property
    def weights(self) -> np.ndarray:
        return self.sample_weight if len(self.sample_weight) else np.ones(self.n)

    def map_blocks(self, job: "BlockJob[_Result]", labels: Any = None) -> Iterable[_Result]:
        return [job(self, 0, labels)]

    def map_rows(self, job: "RowJob", centers: np.ndarray, dtype: Any, *row_shape: int) -> Any:
        return job(self, centers)

    def nearest_with_distances(self, centers: np.ndarray, m: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        labels, squares = self.nearest_centers(centers, m)
        distances = squares if dtype == squares.dtype else np.empty(squares.shape, dtype)
        step = -(-_CACHED_VALUES // m)
        with np.errstate(over="ignore"):
            for start in range(0, self.n, step):
                distances[start : start + step] = self.space.distances(squares[start : start + step])
        if len(self.directionless):
            labels[self.directionless], distances[self.directionless] = np.arange(m), 1
        return labels, distances

    def cheapest_centers(self, centers: np.ndarray, m: int, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `nearest_centers`, by the squared distance plus each centre's price. No price may be negative."""
        labels, sums = np.empty((self.n, m), np.int32), np.empty((self.n, m))
        for rows in np.array_split(np.arange(self.n), min(self.n, 1 + self.n * len(centers) // _TABLE_CELLS)):
            nearest, squares = self.part(rows).nearest_centers(centers, len(centers))
            squares += prices[nearest]
            least = np.arange(len(rows))[:, None], np.lexsort((nearest, squares))[:, :m]
            labels[rows], sums[rows] = nearest[least], squares[least]
        return labels, sums

    def step_once(self, centers: np.ndarray, before: np.ndarray | None, kept: Any) -> tuple[np.ndarray, Totals, Any]:
        """One step without an assigner to keep: the labels, the totals, and what would make the next call quicker.

        `before` are the labels of the last call, and `kept` is what it returned, or None.
        """
        assigner = self.assigner(len(centers))
        totals = assigner.step(centers)
        if before is not None:
            totals.arrivals[:] = self._arrivals(assigner.labels, before, len(centers))
        return assigner.labels, totals, None

    def _arrivals(self, labels: np.ndarray, before: np.ndarray, k: int) -> np.ndarray:
        return np.bincount(labels[(labels != before) & (labels >= 0) & (self.weights > 0)], minlength=k)

    def farthest(self, distances: np.ndarray, labels: np.ndarray, count: int) -> FarRows:
        """Up to `count` rows of positive weight and distance, from each row's distance to its centre."""
        rows = farthest_first(np.where(self.weights > 0, distances, 0), count)
        return FarRows(distances[rows], self.values(rows), self.weights[rows], labels[rows])

    def subset(self, indices: np.ndarray, weights: np.ndarray) -> "LocalPoints":
        """The rows at ascending `indices`, with new weights."""
        return self.from_rows([self.rows(indices)], weights)

    def part(self, indices: np.ndarray) -> "LocalPoints":
        """The rows at ascending `indices`, with their own weights."""
        return self.subset(indices, self.sample_weight[indices] if len(self.sample_weight) else self.sample_weight)

    def normalising_factors(self, squares: np.ndarray) -> np.ndarray:
        """Each row's inverse length, from its squared length. Rows without a direction are set aside."""
        lengths = np.sqrt(squares)
        extreme = np.flatnonzero(~((squares > 1e-280) & (squares < np.inf)))
        if len(extreme):
            lengths[extreme] = self.careful_lengths(extreme)
        factors = np.divide(1, lengths, out=np.zeros(self.n), where=lengths > 1e-300)
        if not factors.all():
            self.directionless, self.sample_weight = np.flatnonzero(factors == 0), self.weights * (factors > 0)
        return factors

    def final_labels(self, labels: np.ndarray) -> np.ndarray:
        labels[self.directionless] = 0
        return labels

    def costs(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's weight times its squared distance to the centre that its label names."""
        costs, weights = self.own_distances(centers, labels), self.sample_weight
        return np.where(weights > 0, costs, 0) * weights if len(weights) else costs

    def rss(self, centers: np.ndarray) -> float:
        return float(self.costs(centers, self.nearest(centers)).sum())

    def sizes(self, labels: np.ndarray, k: int) -> np.ndarray:
        return cluster_sizes(labels, k)

    def positive(self) -> tuple[np.ndarray, np.ndarray]:
        """The places and weights of the rows of positive weight."""
        indices = np.flatnonzero(self.weights)
        return indices, self.weights[indices]

    def draw(self, quantiles: np.ndarray) -> np.ndarray:
        """The rows at `quantiles` in [0, 1) of the running total of the weights."""
        if not len(self.sample_weight):
            return (quantiles * self.n).astype(np.intp)
        running = np.cumsum(self.sample_weight)
        return np.searchsorted(running, np.minimum(quantiles * running[-1], np.nextafter(running[-1], 0)), "right")


def cluster_sizes(labels: Any, k: int) -> Any:
    """The rows of each label but -1. It is lazy for Dask."""
    return np.bincount(labels + 1, minlength=k + 1)[1:]


#: Gets a block's points, the number of its first row, and its labels if any were given. It may run in another process.
BlockJob = Callable[[LocalPoints, int, Any], _Result]
#: Gets a block's points and the centres, and returns an array with an item for each row.
RowJob = Callable[[LocalPoints, np.ndarray], np.ndarray]
