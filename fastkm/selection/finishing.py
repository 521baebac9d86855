"""Taking the optima of a sample to all rows, in ascending k, so that the RSS never rises."""

import contextlib
from collections.abc import Iterator

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.fitting.driver import Observer, Rules, Run, converge
from fastkm.fitting.moves.splits import split
from fastkm.fitting.progress import Reporter
from fastkm.problem import Problem

from .sweep import Fit

#: Up to this many columns a row costs little, and optima lie so close together that more work pays.
NARROW = 4
#: Optima of one k that are finished where that is cheap: on narrow rows, or up to _FEW clusters.
FINALISTS, _FEW = 3, 10
# A few steps past the tolerance take a fit to the very bottom, where that is near.
_POLISH_STEPS, _POLISH_TOLERANCE = 6, 1e-3
# A split is refitted among centres within this many times the distance to the nearest, up to this share of the rows.
_NEARBY, _MOST_REFITTED = 3.0, 0.25


def finish_all(problem: Problem, optima: dict[int, list[np.ndarray]], is_sampled: bool) -> dict[int, Fit]:
    """The lowest fit on all rows for each k, from sets of centres that come lowest first. It empties `optima`."""
    fits: dict[int, Fit] = {}
    below: Run | None = None
    options = problem.options
    with contextlib.closing(Reporter(problem.space, options.callback, options.verbose, len(optima))) as reporter:
        for number, k in enumerate(list(optima)):
            observe, best = reporter.observer(number), None
            for centers in _starts(problem, optima.pop(k), below if is_sampled else None):
                best = _finish(problem, centers, best, observe)
            assert best is not None
            if below is not None and best.rss > below.rss:
                best = _finish(problem, _with_far_rows(below, k, problem), None, observe)
            fits[k], below = Fit.of(best), best
    return fits


def _starts(problem: Problem, optima: list[np.ndarray], below: Run | None) -> Iterator[np.ndarray]:
    """The centres to finish for one k. `below`, the run of the k before, is free of the sample's noise."""
    points, effort, k = problem.points, problem.options.resolved_effort, len(optima[0])
    if effort.search and isinstance(points, LocalPoints) and below is not None and len(below.centers) == k - 1 >= _FEW:
        yield _with_one_split(points, below, problem)
    is_cheap = k <= _FEW or problem.space.d <= NARROW
    yield from optima[: FINALISTS if effort.is_thorough or (effort.search and is_cheap) else 1]


def _finish(problem: Problem, centers: np.ndarray, earlier: Run | None, observe: Observer | None) -> Run:
    """The run from `centers`, or `earlier` if that is lower."""
    assigner, space, rules = problem.points.assigner(len(centers)), problem.space, problem.rules
    to_beat = np.inf if earlier is None else earlier.rss
    run = converge(assigner, centers, space, rules._replace(rss_to_beat=to_beat), with_momentum=True)
    if earlier is not None and to_beat * (1 + 1e-4) < run.rss:
        return earlier
    if not problem.options.resolved_effort.favours_speed:
        steps = min(rules.max_iter, _POLISH_STEPS * (4 if len(centers) <= _FEW else 1))
        run = converge(assigner, run.centers, space, Rules(steps, _POLISH_TOLERANCE * rules.shift), with_momentum=True)
    run = converge(assigner, run.centers, space, rules, observe)
    return run if earlier is None or run.rss < to_beat else earlier


def _with_one_split(points: LocalPoints, run: Run, problem: Problem) -> np.ndarray:
    """The run's centres and one more, converged on the rows near it. The others have converged already."""
    centers, counts = split(points, run, 1, problem.rng), run.totals.counts
    squares = points.space.squared_norms(centers[:-1] - centers[-1])
    order = np.argsort(squares, kind="stable")
    is_near = (squares[order] <= _NEARBY**2 * squares[order[1]]) & (counts[order].cumsum() <= _MOST_REFITTED * points.n)
    rows = np.flatnonzero(np.isin(np.arange(len(counts)), order[is_near])[run.assigner.labels])
    if counts[order[is_near]].any():
        part, near = points.part(rows), [*order[is_near], -1]
        refit = converge(part.assigner(len(near)), centers[near], points.space, problem.rules, with_momentum=True)
        centers[near] = refit.centers
    return centers


def _with_far_rows(run: Run, k: int, problem: Problem) -> np.ndarray:
    """k centres that include the run's, so that their RSS cannot be higher."""
    centers = np.concatenate([run.centers, run.assigner.farthest(k - len(run.centers)).values])
    return problem.space.project_centers(np.resize(centers, (k, centers.shape[1])))
