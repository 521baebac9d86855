"""k-means with limits on the clusters' sizes, for `BalancedKMeans` and for tables."""

import contextlib
from typing import Any

import numpy as np

from fastkm.fitting.balancing.assigner import BalancedAssigner
from fastkm.fitting.balancing.search import BalancedProblem, search
from fastkm.fitting.balancing.starts import matched_to_limits
from fastkm.fitting.driver import Rules
from fastkm.fitting.pipeline import Pipeline, should_train
from fastkm.fitting.progress import Reporter
from fastkm.fitting.restarts import best_run
from fastkm.fitting.sampling import complete_rows
from fastkm.fitting.seeding import METHODS
from fastkm.fitting.training import train
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model
from fastkm.problem import Problem

_LEAST_SAMPLE, _ROWS_PER_PRICE = 2048, 16
# Each sample on the way to all rows is this many times as large as the one before.
_GROWTH = 8
# A descent on a sample ends once an iteration gains less than this share of the RSS.
_SAMPLE_GAIN = 5e-4
# A free clustering is no use as a start if the limits would take this share of the weight from its clusters.
_FAR_FROM_LIMITS = 0.2


def fit_balanced(problem: Problem, k: int, size_min: Any, size_max: Any) -> Model:
    """A model whose labels keep the limits. Use it inside `limit_threads`."""
    problem.check_n_clusters(k)
    if problem.options.trim:
        raise ValueError("Expected trim=0 with limits on the sizes (size_min, size_max), which count every row.")
    options, plan, rules = problem.options, problem.options.resolved_effort.balancing, problem.rules
    balanced = BalancedProblem.checked(problem.points, int(k), size_min, size_max)
    centers, prices = _find_start(problem, balanced)
    if options.tol and plan.least_gain:  # Centres slide for many short steps, which the rule on shifts would cut off.
        rules = rules._replace(shift=0.0, least_gain=plan.least_gain)
    with contextlib.closing(Reporter(problem.space, options.callback, options.verbose, 1)) as reporter:
        run = balanced.run(centers, prices, rules, reporter.observer(0)).run
    assert isinstance(run.assigner, BalancedAssigner)
    totals = run.assigner.finish(run.centers)
    model = problem.model(run._replace(totals=totals, rss=float(totals.rss.sum())))
    model.scaled_prices = problem.space.objective.cost_factor * run.assigner.prices
    return model


def assign_balanced(model: Model, X: Any, sample_weight: Any, size_min: Any, size_max: Any) -> np.ndarray:
    """The labels of least RSS for the model's centres, within these limits."""
    with limit_threads(model.n_threads):
        points = model.bind(X, sample_weight)
        balanced, centers = (
            BalancedProblem.checked(points, model.n_clusters, size_min, size_max),
            model.space.internal(model.centers),
        )
        assigner = balanced.assigner(_prices_for(balanced, centers, np.random.default_rng(0)))
        assigner.finish(centers)
        return points.final_labels(assigner.labels)


def _find_start(problem: Problem, balanced: BalancedProblem) -> tuple[np.ndarray, np.ndarray | None]:
    """Centres and prices near a low optimum of all rows."""
    points, limits, effort, rng = problem.points, balanced.limits, problem.options.resolved_effort, problem.rng
    k, plan = len(limits.lows), effort.balancing
    start, n_restarts = problem.start(k)
    if callable(start) and not callable(problem.options.init):
        return (centers := start()), _prices_for(balanced, centers, rng)
    if limits.are_uniform and isinstance(start, str) and effort.training and should_train(points, k, start, effort):
        longer = effort._replace(training=effort.training._replace(least_passes=plan.least_passes))
        size_range = limits.lows[0] * k / balanced.total_weight, limits.highs[0] * k / balanced.total_weight
        rows = complete_rows(points, k, rng)
        if trained := rows and train(rows, k, METHODS[start], longer, problem.rules, rng, size_range):
            return trained.centers, trained.prices

    size = max(_LEAST_SAMPLE, plan.rows_per_cluster * k)
    on_sample = balanced.on_sample(size, rng)
    # Under loose limits, the free clustering may be the answer, and must then be as good as any fit's.
    on_free = on_sample if balanced.is_tight else balanced
    free = Pipeline(on_free.points, k, start, problem.rules, effort, rng)
    run = best_run(free, n_restarts, rng, Reporter(problem.space, None, 0, n_restarts), search_each=False)
    centers, sizes = matched_to_limits(run.centers, run.totals.weights, on_free.limits)
    if on_free is balanced and limits.are_met_by(sizes):
        return centers, None
    allowed = on_free.limits.nearest_sizes(sizes)
    is_near = np.abs(allowed - sizes).sum() < 2 * _FAR_FROM_LIMITS * sizes.sum() or not balanced.is_tight
    is_near |= on_sample.points.is_sparse
    rules = Rules(problem.rules.max_iter, 0.0, least_gain=_SAMPLE_GAIN)
    more = plan._replace(n_starts=plan.n_starts * n_restarts, n_moves=plan.n_moves * n_restarts)
    best = search(on_sample, [centers] * bool(is_near), allowed, rules, more, rng)
    while (size := size * _GROWTH) * _GROWTH < 2 * points.n:
        best = balanced.on_sample(size, rng).run(best.run.centers, best.prices, rules)
    return best.run.centers, best.prices


def _prices_for(balanced: BalancedProblem, centers: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Nearly the right prices for fixed centres, from ever larger samples. Few rows then need to move."""
    size, prices = _ROWS_PER_PRICE * len(centers), None
    while size * _GROWTH < 2 * balanced.points.n:
        assigner = balanced.on_sample(size, rng).assigner(prices)
        assigner.step(centers)
        prices, size = assigner.prices, size * _GROWTH
    return prices
