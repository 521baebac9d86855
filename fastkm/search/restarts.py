"""One fit from start to end: seed, search, finish on all rows, and keep the best restart."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ..assigners.local import rest
from ..data.base import LocalPoints, Points
from ..driver import Rules, Run, converge
from ..kernels.threads import limit_threads, thread_count
from ..progress import Reporter
from ..seeding import METHODS
from ..seeding.sample import Sample, importance_sample, sample_size, search_sample, thinned
from .descent import USERS_STOPS, Descent
from .draft import draft_run
from .refine import affordable_swaps

#: The name of a seeding method, or a function that gives centres.
Start = str | Callable[[], np.ndarray]
_Attempt = TypeVar("_Attempt", Run, Descent)

# Rows for each cluster in the sample that is searched. With fewer, the search fits the sample's noise.
_SEARCH_ROWS = {"auto": 128, "best": 1024}
# A copy of more rows than one in so many would save little time, and cost much memory.
_LEAST_REDUCTION = 4
# Narrow rows are cheap, so the sample has at least this many cells, or so.
_SEARCH_CELLS = {"auto": 1 << 18, "best": 1 << 21}


def best_run(
    points: Points,
    k: int,
    starts: list,
    rules: Rules,
    effort: str,
    rng: np.random.Generator,
    reporter: Reporter,
    search_each: bool = True,
) -> Run:
    """Unless `search_each`, only the restart that descends lowest is searched from."""
    local = None
    if effort in _SEARCH_ROWS or (effort == "plain" and isinstance(starts[0], str)):
        sample = _sample(points, k, starts[0], effort, rng)
        local = sample.points
        if sample.is_whole and local.n == points.n and isinstance(points, LocalPoints):
            points = local  # The same rows, perhaps in the other storage.
        del sample
    # Each restart has its own stream, so more restarts never give a worse result, in whatever order they run.
    streams = [rng, *rng.spawn(len(starts) - 1)] if len(starts) > 1 else [rng]

    def seeds(restart: int) -> np.ndarray:
        start, stream = starts[restart], streams[restart]
        if not isinstance(start, str):
            return start()
        assert local is not None
        return points.space.admissible(
            METHODS[start](thinned(local, sample_size(k, points.space.d), stream), k, stream)
        )

    def descend(restart: int) -> Descent:
        nonlocal local
        assert local is not None
        descent = Descent(points, local, seeds(restart), rules, effort, streams[restart], reporter.observer(restart))
        if local is not points and restart == len(starts) - 1:
            local = None  # So that the last finish on all rows has the sample's memory.
        return descent

    def attempt(restart: int) -> Run:
        if effort == "draft":
            return draft_run(points, k, starts[restart], rules, streams[restart], reporter.observer(restart))
        if effort == "plain":
            return converge(points.assigner(k), seeds(restart), points.space, rules, reporter.observer(restart))
        return descend(restart).search_and_finish()

    if effort in _SEARCH_ROWS and not search_each:
        return functools.reduce(Descent.or_lower, _in_turn(descend, len(starts))).search_and_finish()
    # Swaps run on one thread without the GIL. Other small work is mostly Python, which threads would only slow.
    # Ctrl-C waits for the restarts that are running, and those of "best" take seconds.
    is_serial_work = local is points and effort == "auto" and affordable_swaps(points, k, effort) > 0
    is_unwatched = isinstance(starts[0], str) and reporter.observer(0) is None and rules.inertia < 0
    runs = _side_by_side if len(starts) > 1 and is_serial_work and is_unwatched else _in_turn
    return min(runs(attempt, len(starts)), key=lambda run: run.rss)


def _sample(points: Points, k: int, start: Start, effort: str, rng: np.random.Generator) -> Sample:
    """The rows to seed and search on."""
    d = points.space.d
    size = max(sample_size(k, d), _SEARCH_ROWS.get(effort, 0) * k, _SEARCH_CELLS.get(effort, 0) // (d + 2))
    if effort in _SEARCH_ROWS and points.n_positive <= _LEAST_REDUCTION * size:
        size = points.n_positive
    return search_sample(points, size, rng) if start == "random" else importance_sample(points, k, size, rng)


def _in_turn(attempt: Callable[[int], _Attempt], count: int) -> Iterator[_Attempt]:
    for restart in range(count):
        yield (run := attempt(restart))
        if run.stop_reason in USERS_STOPS:
            return
        rest(run.assigner)


def _side_by_side(attempt: Callable[[int], Run], count: int) -> Iterator[Run]:
    def alone(restart: int) -> Run:
        with limit_threads(1):
            return attempt(restart)

    # More threads than this would only queue for the GIL.
    pool = ThreadPoolExecutor(min(thread_count(), count, 4))
    try:
        yield from pool.map(alone, range(count))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C may come while restarts are still being queued.
