"""`MiniBatchKMeans` on the common pipeline: its parameters as an effort, and the start of its streams."""

import math
from typing import NamedTuple

import numpy as np

from fastkm.fitting.efforts import LLOYD_ALONE, MINI_BATCH, SEARCHING
from fastkm.fitting.pipeline import SEARCH_ITERATIONS, Pipeline, is_worth_a_search
from fastkm.fitting.progress import Reporter
from fastkm.fitting.restarts import best_run
from fastkm.fitting.sampling import coreset
from fastkm.models.model import Model
from fastkm.problem import Problem

from .streaming import Stream


class BatchOptions(NamedTuple):
    """`MiniBatchKMeans` says what each means."""

    batch_size: int
    init_size: int
    max_no_improvement: int | None
    reassignment_ratio: float
    compute_labels: bool


class BatchFit(NamedTuple):
    model: Model
    #: Steps taken, and the passes over all rows that those on batches amount to.
    n_steps: int
    n_passes: int


def fit_in_batches(problem: Problem, k: int, options: BatchOptions) -> BatchFit:
    n, patience = problem.points.n, options.max_no_improvement
    assert MINI_BATCH.training is not None
    training = MINI_BATCH.training._replace(
        evenness=0,
        patience=patience or 0,
        stops_by_tol=True,
        least_batch=options.batch_size,
        most_rows=problem.rules.max_iter * n,
    )
    effort = MINI_BATCH._replace(
        least_seeding_rows=options.init_size,
        least_update=0 if patience is None else MINI_BATCH.least_update,
        training=training,
        relocates=options.reassignment_ratio > 0,
    )
    problem.rules = problem.rules._replace(least_update=effort.least_update)  # Here it holds with tol=0 too.
    run, pipeline = problem.best_run(k, effort, search_each=False)
    model = problem.model(run)
    model.labels = model.labels if options.compute_labels else None
    n_passes = len(run.history) if patience is None else max(1, math.ceil(pipeline.n_rows / n))
    return BatchFit(model, pipeline.n_steps + len(run.history), n_passes)


def empty_stream(problem: Problem, k: int, init_size: int) -> Stream:
    """Centres chosen on the problem's rows, with no weight behind them yet."""
    problem.check_n_clusters(k)
    (start, n_restarts), space, zeros = problem.start(k), problem.space, np.zeros(k)
    if isinstance(problem.options.init, str) or callable(problem.options.init):
        sample = coreset(problem.points, k, init_size, problem.rng).points
        searches = is_worth_a_search(sample, k)
        rules = problem.rules._replace(max_iter=SEARCH_ITERATIONS if searches else 1)
        effort = SEARCHING if searches else LLOYD_ALONE
        pipeline = Pipeline(sample, k, start, rules, effort, problem.rng)
        centers = best_run(pipeline, n_restarts, problem.rng, Reporter(space, None, 0, n_restarts), False).centers
    else:
        centers = start()  # type: ignore[operator]
    model = Model(space.external(centers), space, problem.source.names, 0.0, zeros, zeros, [], "max_iter")
    model.n_threads = problem.options.n_threads
    return Stream(model, centers, zeros)
