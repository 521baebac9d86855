"""A fit for every k: search on a coreset, then finish on all rows."""

from collections.abc import Sequence

import numpy as np

from fastkm.analysis.stability import refit
from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.points import DenseSource
from fastkm.core.memory import fits as fits_in_memory
from fastkm.core.memory import free_bytes
from fastkm.fitting.efforts import Effort
from fastkm.fitting.moves.refine import refine
from fastkm.fitting.one_column import has_exact_optimum, optima
from fastkm.fitting.sampling import coreset
from fastkm.objectives.space import Space
from fastkm.options import Options
from fastkm.problem import Problem

from .finishing import FINALISTS, NARROW, finish_all
from .sweep import Fit, KSweep

_LEAST_ROWS, _ROWS_PER_CLUSTER = 4096, 64
# With more columns than this, the mean of nearby rows is no longer like a row.
_WIDEST_AVERAGED, _ROWS_PER_MEAN = 32, 24
# Runs are compared with each other, so they must be nearer their optimum than one run has to be.
_SEARCH_TOLERANCE = 0.1
_COARSE_CENTERS_PER_CLUSTER = 1.5
_WIDEST_COARSE, _MOST_COARSE_CLUSTERS = 1024, 64


def fit_each_k(problem: Problem, ks: Sequence[int]) -> dict[int, Fit]:
    """`ks` ascend from 1."""
    needed = 8 * FINALISTS * sum(ks) * problem.space.d
    if not fits_in_memory(needed, 1):
        raise ValueError(
            f"The centres of all these k need about {needed / 1e9:,.1f} GB of memory, but {free_bytes() / 1e9:,.1f} GB "
            "are free. Use fewer k_values, or fewer features."
        )
    points, effort = problem.points, problem.options.resolved_effort
    if has_exact_optimum(problem.space, effort):
        exact = optima(points, ks, effort, problem.rng)
        return finish_all(problem, {len(each.centers): [each.centers] for each in exact}, is_sampled=False)
    sweep = _search(problem, _sample(points, ks[-1], effort, problem.rng), ks)
    found = {k: [fit.centers for fit in sweep.optima.pop(k)] for k in ks}
    return finish_all(problem, found, is_sampled=sweep.points.n < points.n_positive)


def _sample(points: Points, largest: int, effort: Effort, rng: np.random.Generator) -> LocalPoints:
    """A coreset. Each of its rows becomes the mean of the rows near it, which removes most sampling noise."""
    space, size = points.space, max(_LEAST_ROWS, _ROWS_PER_CLUSTER * largest)
    size *= effort.sweep.sample_factors[(space.d > NARROW) + (space.d > _WIDEST_AVERAGED)]
    sample = coreset(points, largest, size, rng)
    if sample.is_whole or space.d > _WIDEST_AVERAGED or effort.favours_speed:
        return sample.points
    rows = sample.points.values(np.arange(sample.points.n))
    totals = coreset(points, largest, _ROWS_PER_MEAN * size, rng).points.assigner(len(rows)).step(rows)
    means = _as_rows(space.objective.update(totals, rows, space).centers, totals.weights, space)
    # Copies of a row share one mean, which can leave fewer means than clusters.
    return means if means.n > largest else sample.points


def _as_rows(centers: np.ndarray, cluster_weights: np.ndarray, space: Space) -> LocalPoints:
    """Internal centres as rows, each with the weight of its cluster."""
    return DenseSource(space.external(centers[cluster_weights > 0]), cluster_weights[cluster_weights > 0]).bind(space)


def _search(problem: Problem, points: LocalPoints, ks: Sequence[int]) -> KSweep:
    options, rng, effort = problem.options, problem.rng, problem.options.resolved_effort
    rules = problem.rules._replace(shift=problem.rules.shift * (1 if effort.favours_speed else _SEARCH_TOLERANCE))
    sweep = KSweep(points, ks, rules, rng, FINALISTS)
    for k in ks[1:]:
        default = int(not effort.favours_speed or k == ks[-1])
        for _ in range(default if isinstance(options.n_init, str) else options.n_init):
            sweep.restart(k, options.init, effort)
    sweep.propagate(1)
    if effort.search:
        for k in ks[1:] if effort.is_thorough else ks[-1:]:
            sweep.keep(refine(points, sweep.best(k).run_on(points), problem.rules, rng, Options().resolved_effort))
        if points.space.d <= _WIDEST_COARSE:
            _offer_coarse_optima(sweep)
    sweep.propagate(effort.sweep.passes - 1)
    return sweep


def _offer_coarse_optima(sweep: KSweep) -> None:
    """Few clusters have optima that no split or merge connects. Fits to the centres of the largest k find them."""
    finest, effort = sweep.best(sweep.ks[-1]), Options().resolved_effort
    coarse = _as_rows(finest.centers, finest.cluster_weights, sweep.points.space)
    for k in sweep.ks[1:]:
        if k <= min(coarse.n / _COARSE_CENTERS_PER_CLUSTER, _MOST_COARSE_CLUSTERS):
            runs = (refit(coarse, k, "random", sweep.rules, effort, sweep.rng) for _ in range(FINALISTS))
            for centers in {f"{run.rss:.6g}": run.centers for run in runs}.values():
                sweep.offer(centers)
