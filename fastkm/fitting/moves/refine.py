"""The search for a lower optimum: which moves to spend on, and how much."""

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.backends.dense.points import DensePoints
from fastkm.fitting.driver import Rules, Run, converge, fits_exactly
from fastkm.fitting.efforts import Effort, Search
from fastkm.fitting.seeding.plusplus import plusplus_centers

from .breathing import breathe, iteration_cycles
from .swaps import swapped, trial_cycles

# Fewer clusters than this have few ways to go wrong, and get less for each.
_MANY_CLUSTERS = 30
# Fewer clusters than this get as many swaps, or chance would decide too much.
_FEW_CLUSTERS = 9
_SWAPS_PER_START = 40
# As k nears the number of rows, the search would outlast the rest of the fit, so only some clusters add to its budget.
_ALWAYS_PAID, _ROWS_PER_PAID = 200, 30


def refine(
    points: LocalPoints, run: Run, rules: Rules, rng: np.random.Generator, effort: Effort, n_rows: int | None = None
) -> Run:
    """`run` itself, or a run on `points` of lower RSS. `n_rows` is how many rows the points stand for."""
    k, plan = len(run.centers), effort.search
    if plan is None or not 1 < k < points.n_positive or fits_exactly(run.rss, run.totals, points.space):
        return run
    n_swaps = affordable_swaps(points, k, plan)
    if (not n_swaps or effort.is_thorough) and "breathing" in points.space.objective.moves:
        budget = plan.iterations * iteration_cycles(points, k, n_rows or points.n)
        n_paid = k if effort.is_thorough else min(k, max(_ALWAYS_PAID, points.n // _ROWS_PER_PAID))
        budget += plan.cycles_per_cluster * n_paid * min(1, k / _MANY_CLUSTERS)
        run = breathe(points, run, rules, rng, budget, plan.patience)
    if n_swaps and isinstance(points, DensePoints):
        # Swaps end in an optimum of their own, so a large budget is better spent on several starts.
        n_starts = max(1, n_swaps // (_SWAPS_PER_START * k))
        budget = 2 * n_swaps * trial_cycles(points, k) / n_starts
        for attempt in range(n_starts):
            start = run
            if attempt:
                seeds = points.space.project_centers(plusplus_centers(points, k, rng))
                start = converge(points.assigner(k), seeds, points.space, rules)
            centers = swapped(points, start, _most_swaps(plan, k) // n_starts, budget, rng)
            trial = converge(points.assigner(k), centers, points.space, rules)
            if trial.rss < run.rss * (1 - 1e-12):
                run = trial
    return run


def affordable_swaps(points: LocalPoints, k: int, plan: Search) -> int:
    """The swaps that the budget pays for, or 0 if they are too few to be of use."""
    if (
        "swaps" not in points.space.objective.moves
        or not isinstance(points, DensePoints)
        or points.n_positive < points.n
    ):
        return 0
    cycles = min(plan.swap_cycles_per_cluster * k, plan.most_swap_cycles)
    count = min(_most_swaps(plan, k), int(cycles / trial_cycles(points, k)))
    # A swap is blind, so among many clusters it takes several for each to do what breathing does.
    return count if count >= k * min(max(1, k / _FEW_CLUSTERS), 4) else 0


def _most_swaps(plan: Search, k: int) -> int:
    return plan.swaps_per_cluster * max(k, _FEW_CLUSTERS)
