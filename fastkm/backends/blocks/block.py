"""One block of rows in memory, and the jobs that are done on it.

A job takes its arguments first and the block last, and may run in another process.
"""

import copy
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastkm.backends.base import BlockJob, LocalPoints
from fastkm.backends.dense.points import DenseSource
from fastkm.core.moments import Moments
from fastkm.core.validation import NotANumberError, as_some_weights
from fastkm.objectives.space import Space


class Binding(NamedTuple):
    """The arguments of `Source.bind` for a block. `key` tells two bindings apart after they have been pickled."""

    space: Space
    algorithm: str
    key: str

    @classmethod
    def new(cls, space: Space, algorithm: str) -> "Binding":
        return cls(space, algorithm, uuid.uuid4().hex)


class Block:
    """Unlike a whole data set, a block may have no weight at all."""

    points: LocalPoints

    def __init__(self, rows: Any, weights: Any, first_row: int, names: list[str] | None) -> None:
        try:
            self.source = DenseSource(rows, None, first_row)
        except NotANumberError as error:
            raise NotANumberError(f"Counting from row {first_row}: {error}") from None
        self.source.names = names
        if weights is not None:
            self.source.sample_weight = as_some_weights(weights, len(self.source.X), "sample_weight", "row", first_row)
        self.rows = slice(first_row, first_row + self.source.shape[0])
        self._bound_as: str | None = None

    def bind(self, binding: Binding) -> None:
        if binding.key != self._bound_as:
            space = copy.copy(binding.space)
            space.weights = space.weights.copy()  # A read-only array would compile the kernels anew.
            self.points, self._bound_as = self.source.bind(space, binding.algorithm), binding.key

    def own(self, centers: np.ndarray) -> np.ndarray:
        """This block's own copy of the centres."""
        return self.points.space.aligned_copy(centers)


def when_bound(binding: Binding, job: Any, block: Block) -> Any:
    block.bind(binding)
    return job(block)


def first_counted_row(block: Block) -> np.ndarray | None:
    weights = block.source.sample_weight
    if not len(weights):
        return block.source.X[0].astype(np.float64)
    return block.source.X[np.argmax(weights > 0)].astype(np.float64) if weights.any() else None


def moments(unit: float, origin: np.ndarray, block: Block) -> Moments:
    return block.source.moments(unit, origin)


def with_centers(job: Callable[[LocalPoints, np.ndarray], Any], centers: np.ndarray, block: Block) -> Any:
    return job(block.points, block.own(centers))


def on_points(job: BlockJob, labels: np.ndarray | None, block: Block) -> Any:
    return job(block.points, block.rows.start, labels)
