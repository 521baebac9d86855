"""The assigner for rows in blocks: it steps each block on its own, and merges the totals in block order."""

import functools
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastkm.backends.totals import FarRows, Totals
from fastkm.kernels.simd.memory import aligned


class Step(NamedTuple):
    """All that it takes to do one step on a block, also where the steps before it were lost."""

    run: str
    serial: int
    previous: np.ndarray | None
    centers: np.ndarray


class Tracker(Protocol):
    """What a store of blocks remembers from one step of a run to the next."""

    def totals(self, step: Step, block: Any) -> Totals: ...

    def labels(self, step: Step) -> Any:
        """The labels of all rows at the latest step."""


class BlockAssigner:
    """`fold(job, merge)` calls the job on each block and merges the results."""

    def __init__(self, fold: Callable[[Callable, Callable], Any], tracker: Tracker) -> None:
        self._fold, self._tracker = fold, tracker
        self._run = uuid.uuid4().hex
        self._steps = 0

    @property
    def labels(self) -> Any:
        return self._tracker.labels(self._last)

    def step(self, centers: np.ndarray) -> Totals:
        previous = self._last.centers if self._steps else None
        kept = aligned(centers.shape, centers.dtype, np.empty)
        kept[:] = centers
        self._last: Step = Step(self._run, self._steps, previous, kept)
        self._steps += 1
        totals = self._fold(functools.partial(self._tracker.totals, self._last), Totals.merge)
        return Totals(*map(np.array, totals))  # What came over a network may be read-only.

    def release_buffers(self) -> None:
        """What the blocks keep is within the memory plan already."""

    def farthest(self, count: int) -> FarRows:
        job = functools.partial(_farthest_in, self._last.centers, count)
        return self._fold(job, functools.partial(FarRows.merge, count=count))


def _farthest_in(centers: np.ndarray, count: int, block: Any) -> FarRows:
    assigner = block.points.assigner(len(centers))
    assigner.step(block.own(centers))
    return assigner.farthest(count)
