"""Breathing k-means (Fritzke, arXiv 2006.15666), with Ward merges to breathe out."""

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.fitting.driver import Rules, Run, converge
from fastkm.fitting.seeding.ward import merge

from .splits import split

_DEPTH = 5
_CLUSTERS_PER_SPLIT = 12
# Relative gains in RSS: of an iteration that is worth another, and of a round of splits and merges that succeeds.
LEAST_GAIN = 1e-4
_LEAST_GAIN_BREATHING_IN = 4e-3
# A round that lowers the RSS by this share is charged only part of its cost, so a search that is working runs longer.
_GOOD_GAIN, _DISCOUNT = 1e-3, 0.25
_CALL_CYCLES = 50_000
_SET_UP_ITERATIONS = 3


def iteration_cycles(points: LocalPoints, k: int, n_rows: int) -> float:
    """The work of one plain iteration. It depends on the shape alone, so a seed always gives one result."""
    return n_rows * ((k + 16) * points.row_cost + 15) + 4 * k * points.space.d + _CALL_CYCLES


def breathe(points: LocalPoints, run: Run, rules: Rules, rng: np.random.Generator, budget: float, patience: int) -> Run:
    """Split some clusters and iterate, then merge as many and iterate; keep the result if it is lower.

    A sweep of such rounds splits fewer clusters after each one that fails.
    """
    k, space = len(run.centers), points.space
    most, failed_sweeps = min(k, points.n_positive - k), 0
    depth, sweep_start = min(max(_DEPTH, k // _CLUSTERS_PER_SPLIT), most), run.rss
    while budget > 0 and failed_sweeps < patience and run.rss > 0:
        run.assigner.release_buffers()
        breathing_in = rules._replace(least_gain=_LEAST_GAIN_BREATHING_IN * depth / k)
        full = converge(points.assigner(k + depth), split(points, run, depth, rng), space, breathing_in)
        full.assigner.release_buffers()
        centers = merge(full.centers, full.totals.weights, depth, space, rng)
        n_iterations = len(full.history) + _SET_UP_ITERATIONS
        del full
        trial = converge(points.assigner(k), centers, space, rules._replace(least_gain=LEAST_GAIN, rss_to_beat=run.rss))
        cost = (n_iterations + len(trial.history)) * iteration_cycles(points, k, points.n) + k * k * space.d / 2
        budget -= cost * (_DISCOUNT if trial.rss < run.rss * (1 - _GOOD_GAIN) else 1)

        if trial.rss > run.rss * (1 - LEAST_GAIN):
            depth = depth - 1 if depth <= _DEPTH else max(_DEPTH, depth // 2)
        if trial.rss < run.rss * (1 - 1e-12):
            run = trial
        del trial, centers
        if depth == 0:
            failed_sweeps = failed_sweeps + 1 if run.rss > sweep_start * (1 - 2 * LEAST_GAIN) else 0
            depth, sweep_start = min(_DEPTH, most), run.rss
    return run
