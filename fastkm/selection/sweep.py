"""A fit for every k: search on a sample, then finish on all rows."""

from collections.abc import Sequence

from fastkm.backends.base import LocalPoints
from fastkm.core.memory import fits as fits_in_memory
from fastkm.core.memory import free_bytes
from fastkm.fitting.driver import Rules, converge
from fastkm.fitting.efforts import EFFORTS
from fastkm.fitting.moves.hartigan import improve_start
from fastkm.fitting.moves.refine import refine
from fastkm.fitting.moves.swaps import swapped
from fastkm.fitting.seeding import METHODS
from fastkm.fitting.seeding.random_rows import random_centers
from fastkm.problem import Problem

from .finishing import FINALISTS, finish_all
from .ladder import Fit, KSweep, threads_for
from .stand_in import CHEAP, stand_in, weighted_centers

# Where rows are cheap, each k is split this many more times, along other lines.
_RETRIES = 2
# Runs are compared with each other, so they must be nearer their optimum than one run has to be.
_SEARCH_TOLERANCE = 0.1
# Few clusters have optima that no split or merge connects. Swaps on a coarse copy find them.
_COARSE_SWAPS, _COARSE_CYCLES = 12, 4e6
_COARSE_CENTERS_PER_CLUSTER = 1.5
_WIDEST_COARSE, _MOST_COARSE_CLUSTERS = 1024, 64


def sweep(problem: Problem, rungs: Sequence[int]) -> dict[int, Fit]:
    """`rungs` ascend from 1."""
    needed = 8 * FINALISTS * sum(rungs) * problem.space.d
    if not fits_in_memory(needed, 1):
        raise ValueError(
            f"The centres of all these k need about {needed / 1e9:,.1f} GB of memory, but {free_bytes() / 1e9:,.1f} GB "
            "are free. Use fewer k_values, or fewer features."
        )
    points = stand_in(problem.points, rungs[-1], problem.options.resolved_effort, problem.rng)
    with threads_for(points, rungs[-1] // 2):
        ladder = _search(problem, points, rungs)
    with threads_for(problem.points, rungs[-1] // 2):
        return finish_all(problem, ladder)


def _search(problem: Problem, points: LocalPoints, rungs: Sequence[int]) -> KSweep:
    options, rng, effort = problem.options, problem.rng, problem.options.resolved_effort
    rules = problem.rules._replace(shift=problem.rules.shift * (1 if effort.is_hasty else _SEARCH_TOLERANCE))
    ladder = KSweep(points, rungs, rules, rng, FINALISTS)
    for k in rungs[1:]:
        default = int(not effort.is_hasty or k == rungs[-1])
        for _ in range(default if isinstance(options.n_init, str) else options.n_init):
            ladder.offer(improve_start(points, METHODS[options.init](points, k, rng), rng, effort.hartigan))
    ladder.climb(1)
    if effort.search:
        for k in rungs[1:] if effort.is_thorough else rungs[-1:]:
            ladder.keep(refine(points, ladder.best(k).run_on(points), problem.rules, rng, EFFORTS["auto"]))
        if points.space.d <= _WIDEST_COARSE:
            _offer_coarse_optima(ladder)
    ladder.climb(effort.sweep.passes - 1)
    if effort.search and points.n < problem.points.n_positive and points.space.d <= CHEAP:
        for _ in range(_RETRIES):
            ladder.retry()
    return ladder


def _offer_coarse_optima(ladder: KSweep) -> None:
    """Cluster the centres of the largest k, where a start costs next to nothing."""
    space, finest = ladder.points.space, ladder.best(ladder.rungs[-1])
    coarse = weighted_centers(finest.centers, finest.masses, space)
    for k in ladder.rungs[1:]:
        if k <= min(coarse.n / _COARSE_CENTERS_PER_CLUSTER, _MOST_COARSE_CLUSTERS):
            by_rss = {}
            for _ in range(FINALISTS):
                run = converge(coarse.assigner(k), random_centers(coarse, k, ladder.rng), space, Rules(1, 0.0))
                centers = swapped(coarse, run, _COARSE_SWAPS * k, _COARSE_CYCLES, ladder.rng)
                by_rss[f"{coarse.rss(centers):.6g}"] = centers
            for centers in by_rss.values():
                ladder.offer(centers)
