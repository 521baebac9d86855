"""What runs inside a contestant's process.

A job is `job(name, X, k, **options)`. It does its untimed set-up and returns the call to time.
"""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from . import contestants
from .cases import Case, rows, start_rows
from .contestants import Fit

Job = Callable[..., Callable[[], Any]]

WARM_UP_ROWS = 2000
WARM_UP_CLUSTERS = 16


class Timing(NamedTuple):
    seconds: float
    result: Any


def default_fit(name: str, X: np.ndarray, k: int, random_state: int = 0) -> Callable[[], Fit]:
    return partial(contestants.fit, name, X, k, random_state=random_state)


def fixed_fit(name: str, X: np.ndarray, k: int, *, max_iter: int, **options: Any) -> Callable[[], Fit]:
    """Lloyd iterations from the same rows for everybody."""
    start = start_rows(X, k)
    return partial(contestants.fit, name, X, k, init=start, n_init=1, max_iter=max_iter, tol=0, **options)


def measure(job: Job, name: str, case: Case, options: dict, repeat: int, patience: float) -> Timing:
    """Return the best of `repeat` runs, or of those that start within `patience` seconds."""
    if case not in _warmed(job):
        sample = rows(case)[:: max(1, len(rows(case)) // WARM_UP_ROWS)].copy()
        job(name, sample, min(case.k, WARM_UP_CLUSTERS), **options)()
        _warmed(job).add(case)
    call = job(name, rows(case), case.k, **options)
    times: list[float] = []
    while not times or (len(times) < repeat and sum(times) < patience):
        timing = None  # Free the last result outside the timing.
        timing = _time_compiled(call)
        times.append(timing.seconds)
    return Timing(min(times), timing.result)


def in_turns(calls: list[Callable[[], Any]], patience: float, least_rounds: int = 3) -> list[float]:
    """The best time of each call, taken in turns, since a shared machine changes pace within seconds."""
    rounds: list[list[float]] = []
    while len(rounds) < least_rounds or np.sum(rounds) < patience:
        rounds.append([_time_compiled(call).seconds for call in calls])
    return np.min(rounds, axis=0).tolist()


@cache
def _warmed(job: Job) -> set[Case]:
    return set()


def _time_compiled(call: Callable[[], Any]) -> Timing:
    """Time a call, again if it compiled or loaded a kernel that the small warm-up did not reach."""
    event = sys.modules.get("numba.core.event")
    for _ in range(3):
        with event.install_recorder("numba:compiler_lock") if event else nullcontext() as compiler:
            start = time.perf_counter()
            result = call()
            seconds = time.perf_counter() - start
        if compiler is None or not compiler.buffer:
            return Timing(seconds, result)
    raise RuntimeError("the same call entered Numba's compiler three times in a row")
