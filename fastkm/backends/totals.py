"""What an assigner reports after a step: statistics that add up across blocks of rows."""

from typing import NamedTuple, Protocol

import numpy as np

from fastkm.kernels.dense import reduce
from fastkm.kernels.dense.rows import NO_VALUES
from fastkm.kernels.simd.memory import aligned
from fastkm.kernels.threads.limits import pool_for
from fastkm.objectives.space import Space


class Update(NamedTuple):
    """The next centres, and what the driver's stopping rules need to know of the step that gave them."""

    centers: np.ndarray
    rss: float
    n_moved: int
    n_empty: int
    #: The sum of the squared distances that the centres moved.
    shift: float


class Totals(NamedTuple):
    """In internal units. The arrays may be the assigner's own, valid until its next step."""

    sums: np.ndarray  # [cluster, VALUE or CARRY, feature]
    statistics: np.ndarray  # [cluster, statistic], as in kernels.dense.reduce
    #: [cluster, feature]: the weight of the cells that are present. Empty if no cell is missing.
    cell_weights: np.ndarray = NO_VALUES

    @property
    def weights(self) -> np.ndarray:
        return self.statistics[:, reduce.WEIGHT] + self.statistics[:, reduce.WEIGHT_CARRY]

    @property
    def counts(self) -> np.ndarray:
        """Rows of positive weight in each cluster."""
        return self.statistics[:, reduce.COUNT]

    @property
    def rss(self) -> np.ndarray:
        return self.statistics[:, reduce.RSS]

    @property
    def arrivals(self) -> np.ndarray:
        """Rows of positive weight that have joined each cluster in this step."""
        return self.statistics[:, reduce.ARRIVED]

    @property
    def weights_by_cell(self) -> np.ndarray:
        """The weight behind each sum. It is a single column if no cell is missing."""
        return self.cell_weights if len(self.cell_weights) else self.weights[:, None]

    def present_shares(self, d: int) -> np.ndarray | None:
        """[cluster, feature]: the share of the weight whose cell is present. None if no cell is missing."""
        if not len(self.cell_weights):
            return None
        return np.minimum(self.cell_weights[:, :d] / np.where(self.weights > 0, self.weights, 1)[:, None], 1)

    def merge(self, other: "Totals") -> "Totals":
        add = reduce.two_sum.py_func
        sums, statistics = self.sums + other.sums, self.statistics + other.statistics
        value, carry = (slice(None), reduce.VALUE), (slice(None), reduce.CARRY)
        sums[carry] = add(self.sums[value], sums[carry], other.sums[value])[1]
        value, carry = (slice(None), reduce.WEIGHT), (slice(None), reduce.WEIGHT_CARRY)
        statistics[carry] = add(self.statistics[value], statistics[carry], other.statistics[value])[1]
        has_gaps = len(self.cell_weights) or len(other.cell_weights)
        return Totals(sums, statistics, self.weights_by_cell + other.weights_by_cell if has_gaps else NO_VALUES)

    def means(self, centers: np.ndarray, space: Space) -> Update:
        """Each cluster's mean as its next centre, at unit length if the rows are normalised."""
        means, summary = aligned(centers.shape, np.float64, np.empty), np.empty(reduce.SHIFTS + len(centers))
        single, unit_length = space.dtype.itemsize == 4, space.objective.normalizes_rows
        pool = pool_for(2 * centers.size)
        reduce.move_centers(
            pool, self.sums, self.statistics, centers, space.weights, single, unit_length, means, summary
        )
        rss, n_moved, n_empty, shift = summary[: reduce.SHIFTS].tolist()
        return Update(means, rss, int(n_moved), int(n_empty), shift)


class FarRows(NamedTuple):
    """Rows that lie far from their centres, the farthest first and the earliest on a tie."""

    distances: np.ndarray
    values: np.ndarray  # As internal centres are.
    weights: np.ndarray
    labels: np.ndarray

    def merge(self, other: "FarRows", count: int) -> "FarRows":
        both = FarRows(*map(np.concatenate, zip(self, other, strict=True)))
        order = np.argsort(-both.distances, kind="stable")[:count]
        return FarRows(*(part[order] for part in both))


def farthest_first(distances: np.ndarray, count: int) -> np.ndarray:
    """The places of up to `count` of the largest positive distances; the earliest on a tie."""
    rank = max(0, len(distances) - count)
    places = np.flatnonzero((distances >= np.partition(distances, rank)[rank]) & (distances > 0))
    return places[np.argsort(-distances[places], kind="stable")[:count]]


class Assigner(Protocol):
    """All that the driver knows of the data."""

    @property
    def labels(self) -> np.ndarray:
        """Each row's nearest centre at the last step."""

    def step(self, centers: np.ndarray) -> Totals:
        """Label every row. Any centres may follow any others, but small moves are cheaper."""

    def farthest(self, count: int) -> FarRows:
        """Up to `count` rows of positive weight and distance, as of the last step."""

    def release_buffers(self) -> None:
        """Free what only speeds up the next step, while this assigner is kept for its results and another works."""
