"""The search for a lower optimum, after breathing k-means (Fritzke, arXiv 2006.15666)."""

import numpy as np

from ..data.base import LocalPoints
from ..driver import Rules, Run, converge
from .moves import merge, split


def refine(points: LocalPoints, run: Run, rules: Rules, rng: np.random.Generator, effort: str) -> Run:
    """A run with no higher RSS than `run`, which must be a converged run on `points`."""
    k, space = len(run.centers), points.space
    depth = min(5, k, points.n_positive - k) if k > 1 else 0
    while depth > 0 and run.rss > 0:
        wide = converge(points.assigner(k + depth), split(points, run, depth, rng), space, rules)
        trial = converge(points.assigner(k), merge(wide.centers, wide.totals.weights, depth, space), space, rules)
        if trial.rss > run.rss * (1 - 1e-4):
            depth -= 1
        if trial.rss < run.rss:
            run = trial
    return run
