"""A fit's restarts, of which the lowest wins."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastkm.kernels.threads.limits import limit_threads, thread_count

from .driver import Run
from .pipeline import USERS_STOPS, Descent, Pipeline
from .progress import Reporter


def best_run(
    pipeline: Pipeline, n_restarts: int, rng: np.random.Generator, reporter: Reporter, search_each: bool = True
) -> Run:
    """Unless `search_each`, only the restart that descends lowest is improved and finished."""
    # Each restart has its own stream, so more restarts never give a worse result, in whatever order they run.
    streams = [rng, *rng.spawn(n_restarts - 1)] if n_restarts > 1 else [rng]

    def descend(restart: int) -> Descent:
        return pipeline.descend(streams[restart], reporter.observer(restart))

    if not search_each:
        return pipeline.improve_and_finish([_lowest(descend, n_restarts)], is_last=True)
    is_side_by_side = n_restarts > 1 and reporter.observer(0) is None and pipeline.suits_threads_of_its_own

    def attempt(restart: int) -> Run:
        return pipeline.improve_and_finish([descend(restart)], restart == n_restarts - 1 and not is_side_by_side)

    return min((_side_by_side if is_side_by_side else _in_turn)(attempt, n_restarts), key=lambda run: run.rss)


def _lowest(descend: Callable[[int], Descent], count: int) -> Descent:
    """If the user stops a later one, that holds for the lowest too."""
    lowest = None
    for restart in range(count):
        latest = descend(restart)
        lowest = latest if lowest is None or latest.run.rss < lowest.run.rss else lowest
        if latest.run.stop_reason in USERS_STOPS:
            return lowest._replace(run=lowest.run._replace(stop_reason=latest.run.stop_reason))
        latest.run.assigner.release_buffers()
    assert lowest is not None
    return lowest


def _in_turn(attempt: Callable[[int], Run], count: int) -> Iterator[Run]:
    for restart in range(count):
        yield (run := attempt(restart))
        if run.stop_reason in USERS_STOPS:
            return
        run.assigner.release_buffers()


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
