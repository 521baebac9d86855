"""A fit for every k: search on a sample, finish on all rows, and never let the RSS rise."""

import contextlib
from collections.abc import Sequence

import numpy as np

from ..data.base import LocalPoints
from ..data.room import fits as fits_in_memory
from ..data.room import free_bytes
from ..driver import Observer, Rules, Run, converge
from ..problem import Problem
from ..progress import Reporter
from ..search.refine import refine
from ..seeding import METHODS
from ..seeding.random_rows import random_centers
from .coasting import coast
from .ladder import Fit, Ladder, threads_for
from .stand_in import NARROW, stand_in, weighted_centers

_PASSES = {"draft": 1, "plain": 1, "auto": 3, "best": 6}
# Runs are compared with each other, so they must be nearer their optimum than one run has to be.
_SEARCH_TOLERANCE = 0.1
# A few steps past the tolerance take a fit to the very bottom, where that is near.
_POLISH_STEPS, _POLISH_TOLERANCE = 6, 1e-3
# Few clusters have optima that no split or merge connects. Each k gets this many starts over k on a coarse copy.
_COARSE_STARTS = 160
_COARSE_CENTERS_PER_CLUSTER = 3
_WIDEST_COARSE = 1024
_FEW, _FINALISTS = 10, 3


def sweep(problem: Problem, rungs: Sequence[int]) -> dict[int, Fit]:
    """`rungs` ascend from 1."""
    needed = 8 * _FINALISTS * sum(rungs) * problem.space.d
    if not fits_in_memory(needed, 1):
        raise ValueError(
            f"The centres of all these k need about {needed / 1e9:,.1f} GB of memory, but {free_bytes() / 1e9:,.1f} GB "
            "are free. Use fewer k_values, or fewer features."
        )
    points = stand_in(problem.points, rungs[-1], problem.options.effort, problem.rng)
    with threads_for(points, rungs[-1] // 2):
        ladder = _search(problem, points, rungs)
    with threads_for(problem.points, rungs[-1] // 2):
        return _finish(problem, ladder)


def _search(problem: Problem, points: LocalPoints, rungs: Sequence[int]) -> Ladder:
    options, rng, effort = problem.options, problem.rng, problem.options.effort
    rules = problem.rules._replace(shift=problem.rules.shift * (1 if effort == "draft" else _SEARCH_TOLERANCE))
    ladder = Ladder(points, rungs, rules, rng, _FINALISTS)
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
            for rss in sorted(by_rss)[:_FINALISTS]:
                ladder.offer(by_rss[rss])


def _finish(problem: Problem, ladder: Ladder) -> dict[int, Fit]:
    points, space, options, rules = problem.points, problem.space, problem.options, problem.rules
    fits: dict[int, Fit] = {}
    below: Run | None = None

    def finish(centers: np.ndarray, observe: Observer | None) -> Run:
        assigner = points.assigner(len(centers))
        centers = coast(assigner, centers, space, rules)
        if options.effort != "draft":
            steps = min(rules.max_iter, _POLISH_STEPS * (4 if len(centers) <= _FEW else 1))
            centers = coast(assigner, centers, space, Rules(steps, _POLISH_TOLERANCE * rules.shift))
        return converge(assigner, centers, space, rules, observe)

    with contextlib.closing(Reporter(space, options.callback, options.verbose, len(ladder.rungs))) as reporter:
        for number, k in enumerate(ladder.rungs):
            observe, count = reporter.observer(number), _finalist_count(k, space.d, options.effort)
            run = min((finish(fit.centers, observe) for fit in ladder.optima.pop(k)[:count]), key=lambda run: run.rss)
            if below is not None and run.rss > below.rss:
                run = finish(_with_far_rows(below, k, problem), observe)
            fits[k] = Fit.of(run)
            below = run
    return fits


def _finalist_count(k: int, d: int, effort: str) -> int:
    """How many optima are finished on all rows: several where that is cheap."""
    if effort == "best" or (effort == "auto" and (k <= _FEW or d <= NARROW)):
        return _FINALISTS
    return 1


def _with_far_rows(run: Run, k: int, problem: Problem) -> np.ndarray:
    """k centres that include the run's, so that their RSS cannot be higher."""
    centers = np.concatenate([run.centers, run.assigner.farthest(k - len(run.centers)).values])
    return problem.space.admissible(np.resize(centers, (k, centers.shape[1])))
