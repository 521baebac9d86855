"""A fit for every k: search on a sample, finish on all rows, and never let the RSS rise."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.base import LocalPoints
from ..driver import Iteration, Run, converge
from ..problem import Problem
from ..progress import Reporter
from ..search.refine import refine
from ..seeding import METHODS
from ..seeding.sample import importance_sample
from .ladder import Ladder

_LEAST_ROWS = 4096
_ROWS_PER_CLUSTER = 64
_PASSES = {"draft": 1, "plain": 1, "auto": 3, "best": 6}
# Few clusters have optima that are far apart, which no split or merge connects.
_FEW = 8
_STARTS_FOR_FEW = 3


class Fit(NamedTuple):
    """A run without its labels, which would take n numbers for each k. In internal units."""

    centers: np.ndarray
    cluster_rss: np.ndarray
    masses: np.ndarray
    history: list[Iteration]
    stop_reason: str

    @property
    def rss(self) -> float:
        return float(self.cluster_rss.sum())


def sweep(problem: Problem, rungs: Sequence[int]) -> dict[int, Fit]:
    """`rungs` ascend from 1."""
    size = max(_LEAST_ROWS, _ROWS_PER_CLUSTER * rungs[-1]) * (4 if problem.options.effort == "best" else 1)
    sample = importance_sample(problem.points, rungs[-1], size, problem.rng)
    return _finish(problem, _search(problem, sample.points, rungs))


def _search(problem: Problem, points: LocalPoints, rungs: Sequence[int]) -> Ladder:
    options, rng = problem.options, problem.rng
    ladder = Ladder(points, rungs, problem.rules, rng)
    for k in rungs[1:]:
        default = _STARTS_FOR_FEW if k <= _FEW else int(k == rungs[-1])
        for _ in range(default if isinstance(options.n_init, str) else options.n_init):
            ladder.offer(METHODS[options.init](points, k, rng))
    ladder.climb(1)
    for k in {"best": rungs[1:], "auto": rungs[-1:]}.get(options.effort, ()):
        ladder.keep(refine(points, ladder.runs[k], problem.rules, rng, "auto"))
    ladder.climb(_PASSES[options.effort] - 1)
    return ladder


def _finish(problem: Problem, ladder: Ladder) -> dict[int, Fit]:
    points, space, options = problem.points, problem.space, problem.options
    fits: dict[int, Fit] = {}
    below: Run | None = None
    with contextlib.closing(Reporter(space, options.callback, options.verbose, len(ladder.rungs))) as reporter:
        for number, k in enumerate(ladder.rungs):
            observe = reporter.observer(number)
            run = converge(points.assigner(k), ladder.runs[k].centers, space, problem.rules, observe)
            if below is not None and run.rss > below.rss:
                run = converge(points.assigner(k), _with_far_rows(below, k, problem), space, problem.rules, observe)
            fits[k] = Fit(run.centers, run.totals.rss.copy(), run.totals.weights, run.history, run.stop_reason)
            below = run
    return fits


def _with_far_rows(run: Run, k: int, problem: Problem) -> np.ndarray:
    """k centres that include the run's, so that their RSS cannot be higher."""
    centers = np.concatenate([run.centers, run.assigner.farthest(k - len(run.centers)).values])
    return problem.space.admissible(np.resize(centers, (k, centers.shape[1])))
