"""Telling the user how a fit is going: the callback, and the progress bar."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastkm.objectives.space import Space

from .driver import Iteration, Observer


class Progress(NamedTuple):
    """What `callback` receives after each iteration over all rows."""

    #: Restarts count from 0, and the iterations of a run from 1.
    restart: int
    n_iter: int
    inertia: float
    moved: int
    shift: float
    centers: np.ndarray


class Reporter:
    def __init__(self, space: Space, callback: Callable | None, verbose: int, n_restarts: int) -> None:
        self._space, self._callback, self._n_restarts = space, callback, n_restarts
        self._bar = None
        if verbose:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc="k-means", unit=" iterations")

    def observer(self, restart: int) -> Observer | None:
        if self._callback is None and self._bar is None:
            return None

        def observe(history: list[Iteration], centers: np.ndarray) -> bool:
            last = history[-1]
            if self._bar is not None:
                status = f"start {restart + 1}/{self._n_restarts}, inertia {last.inertia:.6g}, {last.moved} moved"
                self._bar.set_postfix_str(status, refresh=False)
                self._bar.update()
            if self._callback is None:
                return False
            return bool(self._callback(Progress(restart, len(history), *last, self._space.external(centers))))

        return observe

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
