"""A fit for every k: search on a sample, then finish on all rows."""

from collections.abc import Sequence

from ..data.base import LocalPoints
from ..data.room import fits as fits_in_memory
from ..data.room import free_bytes
from ..driver import converge
from ..problem import Problem
from ..search.refine import refine
from ..seeding import METHODS
from ..seeding.random_rows import random_centers
from .finishing import FINALISTS, finish_all
from .ladder import Fit, Ladder, threads_for
from .stand_in import stand_in, weighted_centers

_PASSES = {"draft": 1, "plain": 1, "auto": 3, "best": 6}
# Runs are compared with each other, so they must be nearer their optimum than one run has to be.
_SEARCH_TOLERANCE = 0.1
# Few clusters have optima that no split or merge connects. Each k gets this many starts over k on a coarse copy.
_COARSE_STARTS = 160
_COARSE_CENTERS_PER_CLUSTER = 3
_WIDEST_COARSE = 1024


def sweep(problem: Problem, rungs: Sequence[int]) -> dict[int, Fit]:
    """`rungs` ascend from 1."""
    needed = 8 * FINALISTS * sum(rungs) * problem.space.d
    if not fits_in_memory(needed, 1):
        raise ValueError(
            f"The centres of all these k need about {needed / 1e9:,.1f} GB of memory, but {free_bytes() / 1e9:,.1f} GB "
            "are free. Use fewer k_values, or fewer features."
        )
    points = stand_in(problem.points, rungs[-1], problem.options.effort, problem.rng)
    with threads_for(points, rungs[-1] // 2):
        ladder = _search(problem, points, rungs)
    with threads_for(problem.points, rungs[-1] // 2):
        return finish_all(problem, ladder)


def _search(problem: Problem, points: LocalPoints, rungs: Sequence[int]) -> Ladder:
    options, rng, effort = problem.options, problem.rng, problem.options.effort
    rules = problem.rules._replace(shift=problem.rules.shift * (1 if effort == "draft" else _SEARCH_TOLERANCE))
    ladder = Ladder(points, rungs, rules, rng, FINALISTS)
    for k in rungs[1:]:
        default = int(effort != "draft" or k == rungs[-1])
        for _ in range(default if isinstance(options.n_init, str) else options.n_init):
            seeds = METHODS[options.init](points, k, rng)
            if points.is_sparse and effort != "plain":
                from ..search.hartigan import improve_start  # Most fits need not import scipy.sparse.

                seeds = improve_start(points, seeds, rng, effort)
            ladder.offer(seeds)
    ladder.climb(1)
    if effort in ("auto", "best"):
        for k in rungs[1:] if effort == "best" else rungs[-1:]:
            ladder.keep(refine(points, ladder.best(k).run_on(points), problem.rules, rng, "auto"))
        if points.space.d <= _WIDEST_COARSE:
            _offer_coarse_optima(ladder)
    ladder.climb(_PASSES[effort] - 1)
    return ladder


def _offer_coarse_optima(ladder: Ladder) -> None:
    """Cluster the centres of the largest k, where a start costs next to nothing."""
    space, finest = ladder.points.space, ladder.best(ladder.rungs[-1])
    coarse = weighted_centers(finest.centers, finest.masses, space)
    for k in ladder.rungs[1:]:
        if k * _COARSE_CENTERS_PER_CLUSTER <= min(coarse.n, _COARSE_STARTS):
            starts = (random_centers(coarse, k, ladder.rng) for _ in range(_COARSE_STARTS // max(k, 4)))
            runs = (converge(coarse.assigner(k), start, space, ladder.rules) for start in starts)
            by_rss = {float(f"{run.rss:.6g}"): run.centers for run in runs}
            for rss in sorted(by_rss)[:FINALISTS]:
                ladder.offer(by_rss[rss])
