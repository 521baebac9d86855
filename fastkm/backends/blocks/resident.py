"""A block that lives on a Dask worker, with the assigner of the latest run as its cache."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fastkm.backends.totals import Assigner, Totals
from fastkm.core.memory import peak_bytes
from fastkm.kernels.threads.limits import limit_threads

from .assigner import Step
from .block import Block


class ResidentBlock(Block):
    """No result depends on the cache, so Dask may retry a task, or move, spill or lose the block."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._arguments = self.source.X, *arguments[1:]
        self._lock = threading.Lock()
        self._at: tuple[str, int] | None = None
        self._assigner: Assigner

    def __reduce__(self) -> tuple:
        return ResidentBlock, self._arguments

    def __sizeof__(self) -> int:
        """With the cache, for Dask's memory manager."""
        return int(peak_bytes(len(self.source.X), self.source.X[0].nbytes))

    def do(self, job: Callable) -> Any:
        # One thread a task, because Dask runs a task on each of a worker's threads.
        with self._lock, limit_threads(1):
            return job(self)

    def totals_at(self, step: Step) -> Totals:
        at, self._at = self._at, None  # A step that is cut short leaves nothing to trust.
        if at != (step.run, step.serial):
            if at != (step.run, step.serial - 1):
                self._assigner = self.points.assigner(len(step.centers))
                if step.previous is not None:  # To learn which rows move.
                    self._assigner.step(self.own(step.previous))
            self._totals = Totals(*map(np.array, self._assigner.step(self.own(step.centers))))
        self._at = step.run, step.serial
        return self._totals

    def labels_at(self, step: Step) -> np.ndarray:
        self.totals_at(step)
        return self.points.final_labels(self._assigner.labels.copy())

    def sizes_at(self, step: Step) -> np.ndarray:
        return self.points.sizes(self.labels_at(step), len(step.centers))
