"""Mini-batch k-means on batches that grow.

A batch of fixed size leaves noise in the centres, and costs a call for little work. So the driver
iterates on one random batch while that pays, and then moves on to a larger one.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from .data import Points
from .data.base import LocalPoints
from .data.dense import DensePoints
from .driver import Iteration, Rules, Run, converge
from .model import Model
from .problem import Problem
from .progress import Reporter
from .search.moves import split
from .search.restarts import best_run
from .seeding.sample import draw_sample
from .streaming import Stream

_GROWTH = 4
# With m rows a cluster, a batch's centres have about 1/m more RSS than those of all rows.
_FULL_ROWS_PER_CLUSTER = 48, 1024
_FULL_SHARE = 8
# One step on all rows repays no larger copy of the rows than this.
_MOST_KEPT_BYTES = 100 << 20
_MOST_TRIALS, _TRIAL_STEPS = 4, 2
_LEAST_FULL_CELLS = 1 << 19
# A step that lowers its batch's RSS by less than this share is no improvement.
_LEAST_GAIN = 2e-3
_SEARCH_ITERATIONS = 100
# On fewer rows a cluster than this, a search would fit the sample's noise.
_SEARCH_ROWS_PER_CLUSTER = 16
_FEW_ROWS = 500  # Unless they are so few that it costs next to nothing.


class Schedule(NamedTuple):
    """`MiniBatchKMeans` says what each means."""

    batch_size: int
    init_size: int
    max_no_improvement: int | None
    reassignment_ratio: float
    compute_labels: bool


class BatchFit(NamedTuple):
    model: Model
    #: Steps taken, and the passes over all rows that they amount to.
    n_steps: int
    n_passes: int


class BatchProblem(Problem):
    """Its `max_iter` counts passes over all rows."""

    def fit_in_batches(self, k: int, schedule: Schedule) -> BatchFit:
        self.check_n_clusters(k)
        with contextlib.closing(Reporter(self.space, None, self.options.verbose, 1)) as reporter:
            run, n_rows, is_whole = self._descend(self._first_centers(k, schedule.init_size), schedule, reporter)
        history = run.history
        if not is_whole:
            # Labelling all rows gives their means too, which are better centres than any batch has.
            if isinstance(self.points, DensePoints):
                self.points.layout.budget = min(self.points.layout.budget, _MOST_KEPT_BYTES)
            finish = self.rules._replace(max_iter=1)
            last = converge(self.points.assigner(k), run.centers, self.space, finish)
            run = last._replace(history=history + last.history, stop_reason=run.stop_reason)
        model = self.model(run)
        model.labels = model.labels if schedule.compute_labels else None
        return BatchFit(model, len(history), math.ceil(n_rows / self.points.n))

    def empty_stream(self, k: int, init_size: int) -> Stream:
        """Centres chosen on these rows, with no weight behind them yet."""
        self.check_n_clusters(k)
        centers, zeros = self._first_centers(k, init_size), np.zeros(k)
        model = Model(self.space.external(centers), self.space, self.source.names, 0.0, zeros, zeros, [], "max_iter")
        model.n_threads = self.options.n_threads
        return Stream(model, centers, zeros)

    def _first_centers(self, k: int, init_size: int) -> np.ndarray:
        starts, init = self._starts(k), self.options.init
        if not (isinstance(init, str) or callable(init)):
            return starts[0]()  # type: ignore[operator]
        sample = draw_sample(self.points, init_size, self.rng).points
        searches = sample.n >= _SEARCH_ROWS_PER_CLUSTER * k or sample.n <= _FEW_ROWS
        rules = self.rules._replace(max_iter=_SEARCH_ITERATIONS if searches else 1)
        silent = Reporter(self.space, None, 0, len(starts))
        return best_run(sample, k, starts, rules, "auto" if searches else "plain", self.rng, silent, False).centers

    def _descend(self, centers: np.ndarray, schedule: Schedule, reporter: Reporter) -> tuple[Run, int, bool]:
        """The run on the last batch with the history of all, the rows that the steps took, and whether it had all."""
        k, n, patience = len(centers), self.points.n, schedule.max_no_improvement
        least, most = _FULL_ROWS_PER_CLUSTER
        full_size = (
            n
            if patience is None
            else max(_LEAST_FULL_CELLS // (self.space.d + 16), min(most * k, max(least * k, n // _FULL_SHARE)))
        )
        history: list[Iteration] = []
        size, n_rows, most_rows, n_stalls = schedule.batch_size, 0, self.rules.max_iter * n, 0
        while size < _GROWTH * k:
            size *= _GROWTH
        report = reporter.observer(0)

        def is_done_with_batch(steps: list[Iteration], means: np.ndarray) -> bool:
            nonlocal n_stalls
            if report is not None:
                report(steps, means)
            stalls = len(steps) > 1 and steps[-1].inertia > (1 - _LEAST_GAIN) * steps[-2].inertia
            n_stalls += stalls
            return stalls and (not is_last or (patience is not None and n_stalls >= patience))

        while True:
            batch: Points = self.points if 2 * size > n else draw_sample(self.points, size, self.rng).points
            is_last = size >= full_size or batch.n >= self.points.n_positive
            rules = self.rules._replace(max_iter=max(1, (most_rows - n_rows) // batch.n))
            run = converge(batch.assigner(k), centers, self.space, rules, is_done_with_batch)
            history, n_rows = history + run.history, n_rows + batch.n * len(run.history)
            size = min(_GROWTH * size, full_size)
            is_spent = n_rows + (n if 2 * size > n else size) > most_rows
            is_whole = batch is self.points
            n_trials = 0 if is_whole else 1 if is_last else _MOST_TRIALS
            centers = self._without_starved(batch, run, schedule.reassignment_ratio, n_trials)
            if is_last or is_spent:
                reason = "max_iter" if not is_last else run.stop_reason.replace("callback", "inertia")
                return run._replace(centers=centers, history=history, stop_reason=reason), n_rows, is_whole

    def _without_starved(self, batch: Points, run: Run, ratio: float, n_trials: int) -> np.ndarray:
        """Starved centres split the costliest clusters. A small cluster may be real, so that must lower the RSS."""
        for _ in range(n_trials):
            assert isinstance(batch, LocalPoints)
            masses, k = run.totals.weights, len(run.centers)
            # In a small batch one row exceeds the ratio, and the driver gives one to each empty cluster.
            is_starved = (masses < ratio * masses.max()) | (run.totals.counts == 1) & (ratio > 0)
            count = min(int(np.count_nonzero(is_starved)), k // 2)
            if not count:
                break
            centers = np.delete(split(batch, run, count, self.rng), np.argsort(masses, kind="stable")[:count], axis=0)
            trial = converge(batch.assigner(k), centers, self.space, Rules(_TRIAL_STEPS, 0.0))
            if trial.rss >= run.rss:
                break
            run = trial
        return run.centers
