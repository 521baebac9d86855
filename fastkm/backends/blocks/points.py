"""Rows that are reached one block at a time. A store says where the blocks are and where jobs run."""

import functools
import numbers
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastkm.backends.base import BlockJob, LocalPoints, Points, RowJob, Source
from fastkm.backends.dense.points import joined
from fastkm.core.lazy import lazy
from fastkm.core.memory import UNPLANNED, MemoryPlan
from fastkm.core.moments import Moments
from fastkm.kernels.simd.vector import LANES
from fastkm.objectives.space import Space

from . import block
from .assigner import BlockAssigner, Tracker
from .block import Binding, Block

Job = Callable[[Block], Any]


class BlockSource(Source):
    #: Block b holds the rows from starts[b] to starts[b + 1]. None is empty.
    starts: np.ndarray
    is_weighted: bool

    @abstractmethod
    def run(self, jobs: Mapping[int, Job]) -> Iterable[Any]:
        """Do each job on the block of its number. Results, and the first error, come in the jobs' order."""

    @abstractmethod
    def stack(self, job: Job, row_shape: tuple[int, ...], dtype: Any) -> Any:
        """An array of the results of a job that gives something for each row."""

    @abstractmethod
    def bind(self, space: Space, algorithm: str = "auto", memory: MemoryPlan = UNPLANNED) -> "BlockPoints": ...

    @property
    def n_blocks(self) -> int:
        return len(self.starts) - 1

    def run_on_all(self, job: Job) -> Iterable[Any]:
        return self.run(dict.fromkeys(range(self.n_blocks), job))

    def fold(self, job: Job, merge: Callable[[Any, Any], Any], result_bytes: int = 0) -> Any:
        """Merge all blocks' results in order. `result_bytes` is the size of one, if that is not small."""
        return functools.reduce(merge, self.run_on_all(job))

    def moments(self, unit: float, origin: np.ndarray | None) -> Moments:
        if origin is None:
            origin = self._first_counted_row * unit
        with np.errstate(all="ignore"):  # The caller measures again in another unit if sums overflow.
            return self.fold(partial(block.moments, unit, origin), Moments.merge)

    @lazy
    def _first_counted_row(self) -> np.ndarray:
        for candidates in self.run({0: block.first_counted_row}), self.run_on_all(block.first_counted_row):
            for row in candidates:
                if row is not None:
                    return row
        raise ValueError("Expected sample_weight to have a positive weight, but all weights are zero.")


def as_sliceable_weights(sample_weight: Any, n_rows: int) -> Any:
    """Weights that slice as the rows do, unread: each block checks its own values."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        return np.broadcast_to(np.float64(sample_weight), n_rows)
    if hasattr(sample_weight, "iloc") or not hasattr(sample_weight, "shape"):
        sample_weight = np.asarray(sample_weight)
    if tuple(sample_weight.shape) != (n_rows,):
        raise ValueError(
            f"sample_weight.shape == {sample_weight.shape}, expected ({n_rows},): one weight for each row."
        )
    return sample_weight


class BlockPoints(Points):
    source: BlockSource

    def __init__(self, source: BlockSource, space: Space, algorithm: str, memory: MemoryPlan) -> None:
        self.source, self.space, self.memory = source, space, memory
        self.binding = Binding.new(space, algorithm)
        self.n, self.row_cost = source.shape[0], space.d / LANES

    @abstractmethod
    def tracker(self, k: int) -> Tracker: ...

    def bound(self, job: Callable, *arguments: Any) -> Job:
        return partial(block.when_bound, self.binding, partial(job, *arguments))

    def fold(self, job: Job, merge: Callable[[Any, Any], Any], result_bytes: int = 0) -> Any:
        return self.source.fold(self.bound(job), merge, result_bytes)

    @lazy
    def n_positive(self) -> int:  # type: ignore[override]
        objective = self.space.objective
        may_have_zeros = self.source.is_weighted or objective.normalizes_rows or objective.missing == "ignore"
        return sum(self.map_blocks(_n_positive)) if may_have_zeros else self.n

    def assigner(self, k: int, near_convergence: bool = False) -> BlockAssigner:
        return BlockAssigner(partial(self.fold, result_bytes=16 * k * (self.space.d + 4)), self.tracker(k))

    def nearest(self, centers: np.ndarray) -> Any:
        return self.map_rows(partial(_call, "nearest", ()), centers, np.int32)

    def nearest_with_distances(self, centers: np.ndarray, m: int, dtype: Any) -> tuple[Any, Any]:
        """One pass fills an array of pairs, of which the two results are views."""
        pair = np.dtype([("label", np.int32), ("distance", dtype)], align=True)
        pairs = self.map_rows(partial(_nearest_pairs, m, pair), centers, pair, m)
        return pairs["label"], pairs["distance"]

    def distances(self, centers: np.ndarray, dtype: Any) -> Any:
        return self.map_rows(partial(_call, "distances", (dtype,)), centers, dtype, len(centers))

    def rss(self, centers: np.ndarray) -> float:
        return self.fold(partial(block.with_centers, partial(_call, "rss", ()), centers), operator.add)

    def map_rows(self, job: RowJob, centers: np.ndarray, dtype: Any, *row_shape: int) -> Any:
        return self.source.stack(self.bound(block.with_centers, job, centers), row_shape, dtype)

    def map_blocks(self, job: BlockJob, labels: Any = None) -> Iterable[Any]:
        parts = [None] * self.source.n_blocks if labels is None else np.split(labels, self.source.starts[1:-1])
        return self.source.run({b: self.bound(block.on_points, job, part) for b, part in enumerate(parts)})

    def from_rows(self, parts: Sequence[np.ndarray], weights: np.ndarray) -> LocalPoints:
        return joined(parts, weights).bind(self.space, self.binding.algorithm)


def _call(method: str, arguments: tuple, points: LocalPoints, centers: np.ndarray) -> Any:
    """Each block's points have the class that the objective gives them, so the method goes by name."""
    return getattr(points, method)(centers, *arguments)


def _nearest_pairs(m: int, pair: np.dtype, points: LocalPoints, centers: np.ndarray) -> np.ndarray:
    pairs = np.empty((points.n, m), pair)
    pairs["label"], pairs["distance"] = points.nearest_with_distances(centers, m, pair["distance"])
    return pairs


def _n_positive(points: LocalPoints, *_: Any) -> int:
    return points.n_positive
