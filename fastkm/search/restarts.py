"""One fit from start to end: seed, search, finish on all rows, and keep the best restart."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..assigners.local import rest
from ..data.base import LocalPoints, Points
from ..driver import Observer, Rules, Run, converge
from ..kernels.threads import limit_threads, thread_count
from ..progress import Reporter
from ..seeding import METHODS
from ..seeding.sample import importance_sample, sample_size, search_sample, thinned
from .breathing import LEAST_GAIN
from .draft import draft_run
from .refine import affordable_swaps, refine

#: The name of a seeding method, or a function that gives centres.
Start = str | Callable[[], np.ndarray]

# Rows for each cluster in the sample that is searched. With fewer, the search fits the sample's noise.
_SEARCH_ROWS = {"auto": 128, "best": 1024}
# A copy of more rows than one in so many would save little time, and cost much memory.
_LEAST_REDUCTION = 4
# Narrow rows are cheap, so the sample has at least this many cells, or so.
_SEARCH_CELLS = {"auto": 1 << 18, "best": 1 << 21}


def best_run(
    points: Points, k: int, starts: list, rules: Rules, effort: str, rng: np.random.Generator, reporter: Reporter
) -> Run:
    d = points.space.d
    size = max(sample_size(k, d), _SEARCH_ROWS.get(effort, 0) * k, _SEARCH_CELLS.get(effort, 0) // (d + 2))
    if effort in _SEARCH_ROWS and points.n_positive <= _LEAST_REDUCTION * size:
        size = points.n_positive
    local = None
    if effort in _SEARCH_ROWS or (effort == "plain" and isinstance(starts[0], str)):
        sample = search_sample(points, size, rng) if starts[0] == "random" else importance_sample(points, k, size, rng)
        local = sample.points
        if sample.is_whole and local.n == points.n and isinstance(points, LocalPoints):
            points = local  # The same rows, perhaps in the other storage.
    # Each restart has its own stream, so more restarts never give a worse result, in whatever order they run.
    streams = [rng, *rng.spawn(len(starts) - 1)] if len(starts) > 1 else [rng]

    def attempt(restart: int) -> Run:
        start, stream, observe = starts[restart], streams[restart], reporter.observer(restart)
        if effort == "draft":
            return draft_run(points, k, start, rules, stream, observe)
        if not isinstance(start, str):
            centers = start()
        else:
            assert local is not None
            centers = points.space.admissible(METHODS[start](thinned(local, sample_size(k, d), stream), k, stream))
        if local is None or effort == "plain":
            return converge(points.assigner(k), centers, points.space, rules, observe)
        return _searched_run(points, local, centers, rules, effort, stream, observe)

    # Swaps run on one thread without the GIL. Other small work is mostly Python, which threads would only slow.
    # Ctrl-C waits for the restarts that are running, and those of "best" take seconds.
    is_serial_work = local is points and effort == "auto" and affordable_swaps(points, k, effort) > 0
    is_unwatched = isinstance(starts[0], str) and reporter.observer(0) is None and rules.inertia < 0
    runs = _side_by_side if len(starts) > 1 and is_serial_work and is_unwatched else _in_turn
    return min(runs(attempt, len(starts)), key=lambda run: run.rss)


def _in_turn(attempt: Callable[[int], Run], count: int) -> Iterator[Run]:
    for restart in range(count):
        yield (run := attempt(restart))
        if run.stop_reason in ("callback", "inertia"):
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


def _searched_run(
    points: Points,
    local: LocalPoints,
    seeds: np.ndarray,
    rules: Rules,
    effort: str,
    rng: np.random.Generator,
    observe: Observer | None,
) -> Run:
    """Descend on `local` until that stalls, search there, and finish on all rows.

    If `local` is all rows, the descent and the finish are one run with one history.
    """
    space, k, is_whole = points.space, len(seeds), local is points
    quiet = Rules(rules.max_iter, shift=0.0)  # Runs that are compared stop by their gain in RSS.
    if local.is_sparse:
        from .hartigan import improve_start, is_well_separated  # Most fits need not import scipy.sparse.

        seeds = improve_start(local, seeds, rng, effort)
        if effort != "best" and not is_well_separated(local, seeds):  # Breathing would cost k * d in vain.
            return converge(points.assigner(k), seeds, space, rules, observe)
    descent = (rules if is_whole else quiet)._replace(least_gain=LEAST_GAIN)
    first = converge(local.assigner(k), seeds, space, descent, observe if is_whole else None)
    if first.stop_reason in ("callback", "inertia") or len(first.history) == rules.max_iter:
        # The user's own limit ended the descent, so there is no search.
        if is_whole:
            return first._replace(stop_reason=first.stop_reason.replace("stalled", "max_iter"))
        return converge(points.assigner(k), seeds, space, rules, observe)
    history, stop_reason = first.history if is_whole else [], first.stop_reason
    found = refine(local, first, quiet, rng, effort, points.n)
    if is_whole and found is first and stop_reason != "stalled":
        return first
    centers, assigner = found.centers, found.assigner if is_whole else None
    del first, found
    return converge(assigner or points.assigner(k), centers, space, rules, observe, history)
