"""Data and options, checked and prepared once for any number of fits."""

import contextlib
import sys
import warnings
from typing import Any

import numpy as np

from fastkm.backends import Points, open_source
from fastkm.core.lazy import lazy
from fastkm.core.moments import settled_moments
from fastkm.core.validation import as_generator, as_matrix, check_count, check_finite, column_names, matching_columns
from fastkm.fitting.driver import Rules, Run
from fastkm.fitting.efforts import Effort
from fastkm.fitting.limits import check_size, plan_fit
from fastkm.fitting.pipeline import Pipeline, Start
from fastkm.fitting.progress import Reporter
from fastkm.fitting.restarts import best_run
from fastkm.fitting.sampling import draw_all, gather
from fastkm.models.model import Model
from fastkm.objectives.space import Space
from fastkm.options import Options

_RANDOM_RESTARTS = 10
_FARTHEST_START = 1e140
_MOST_COPIED_CELLS = 1 << 20


class Problem:
    """Use it inside `limit_threads(options.n_threads)`."""

    def __init__(self, X: Any, sample_weight: Any, options: Options, n_clusters: Any = None) -> None:
        """If `n_clusters` is known, a fit that is too large is refused before anything is measured."""
        self.options = options
        self.source = source = open_source(X, sample_weight)
        check_size(source)
        is_known = isinstance(n_clusters, int | np.integer) and 0 < n_clusters <= source.shape[0]
        self._planned_k = int(n_clusters) if is_known else 1
        memory = plan_fit(source, self._planned_k, options.resolved_effort)
        self._X = getattr(source, "X", X)
        request = options.feature_weights
        self.moments = settled_moments(source.moments, about_mean=isinstance(request, str) and request == "mad")
        self.space = Space.fit(self.moments, source.dtype, source.names, request, options.scale, options.objective)
        self.points = source.bind(self.space, options.algorithm, memory)
        if not self.points.n_positive:
            raise ValueError("Expected a row with a direction, but every row of positive weight is all zeros.")
        shift = options.tol and options.tol * self.space.objective.mean_variance(self.points, self.moments)
        target = -np.inf if options.target_inertia is None else options.target_inertia
        self.rules = Rules(
            options.max_iter, shift, target, variances=self.space.objective.column_variances(self.space, self.moments)
        )

    @lazy
    def rng(self) -> np.random.Generator:
        return as_generator(self.options.random_state)

    def check_n_clusters(self, k: Any) -> None:
        check_count("n_clusters", k)
        if k > self.points.n:
            raise ValueError(f"n_samples={self.points.n} should be >= n_clusters={k}.")
        if k > self._planned_k:
            self._planned_k, memory = int(k), plan_fit(self.source, int(k), self.options.resolved_effort)
            if memory.free_bytes < np.inf:
                self.points = self.source.bind(self.space, self.options.algorithm, memory)

    def fit(self, k: int) -> Model:
        run, _ = self.best_run(k, self.options.resolved_effort)
        n_found = np.count_nonzero(run.totals.counts)
        if n_found < k:
            # Users of scikit-learn filter by its class, a UserWarning. The others need not wait for it to load.
            category = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", UserWarning)
            message = (
                f"Number of distinct clusters ({n_found}) found smaller than n_clusters ({k}). "
                "Possibly due to duplicate points in X."
            )
            warnings.warn(message, category, stacklevel=3)
        return self.model(run)

    def best_run(self, k: int, effort: Effort, search_each: bool | None = None) -> tuple[Run, Pipeline]:
        """The lowest restart, on all rows. By default each restart that `n_init` asks for has a search of its own."""
        self.check_n_clusters(k)
        options, (start, n_restarts), points = self.options, self.start(k), self._weighty_points()
        if search_each is None:
            search_each = options.n_init != "auto" or effort.is_thorough or not effort.search
        with contextlib.closing(Reporter(self.space, options.callback, options.verbose, n_restarts)) as reporter:
            # Where nothing is left to chance, the fit takes no number from NumPy's global generator.
            is_certain = callable(start) and effort.sample_iterations == 0 and n_restarts == 1
            rng: Any = None if is_certain else self.rng
            pipeline = Pipeline(points, int(k), start, self.rules, effort, rng)
            run = best_run(pipeline, n_restarts, rng, reporter, search_each or n_restarts == 1)
        if points is not self.points:
            assigner = self.points.assigner(int(k))
            run = run._replace(assigner=assigner, totals=assigner.step(run.centers))
        return run, pipeline

    def model(self, run: Run) -> Model:
        """The result of a run on all rows."""
        space, labels = self.space, self.points.final_labels(run.assigner.labels)
        with np.errstate(over="ignore"):
            cluster_inertia = space.inertia(run.totals.rss)
        all_counted = self.points.n_positive == self.points.n
        sizes = run.totals.counts.astype(np.intp) if all_counted else self.points.sizes(labels, len(run.centers))
        return Model(
            centers=space.external(run.centers),
            space=space,
            feature_names=self.source.names,
            inertia=space.inertia(run.rss),
            cluster_inertia=cluster_inertia,
            cluster_sizes=sizes,
            history=run.history,
            stop_reason=run.stop_reason,
            labels=labels,
            n_threads=self.options.n_threads,
            cluster_weights=run.totals.weights,
        )

    def _weighty_points(self) -> Points:
        """Without the rows of weight 0, if the copy is small, so that a search takes the very same steps."""
        points = self.points
        if points.n_positive < points.n and points.n_positive * self.space.d <= _MOST_COPIED_CELLS:
            return gather(points, draw_all).points
        return points

    def start(self, k: int) -> tuple[Start, int]:
        """What each restart starts from, and the number of restarts."""
        init, n_init = self.options.init, self.options.n_init
        if isinstance(init, str):
            return init, (_RANDOM_RESTARTS if init == "random" else 1) if isinstance(n_init, str) else n_init
        if callable(init):
            state = np.random.RandomState(self.rng.integers(2**32))
            count = _RANDOM_RESTARTS if isinstance(n_init, str) else n_init
            return lambda: self._given_centers(init(self._X, k, random_state=state), k), count
        if n_init not in ("auto", 1):
            message = f"Explicit initial center position passed: performing only one init instead of n_init={n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        return lambda: self._given_centers(init, k), 1

    def _given_centers(self, centers: Any, k: int) -> np.ndarray:
        order = matching_columns(column_names(centers), self.source.names)
        centers = as_matrix(centers.toarray() if hasattr(centers, "toarray") else centers, "init")[:, order]
        for size, expected, unit in zip(
            centers.shape, (k, self.space.d), ("clusters", "features of the data"), strict=True
        ):
            if size != expected:
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number of {unit} {expected}."
                )
        space = self.space
        with np.errstate(all="ignore"):
            start = space.project_centers(centers if space.unit == 1 else space.internal(centers))
            reach = max(start.max(), -start.min())
            if reach > _FARTHEST_START:  # The rows may lie as far out.
                reach = (np.abs(start[:, : space.d]) - np.abs(self.moments.origin)).max()
        if not reach <= _FARTHEST_START:
            check_finite(centers, name="init")
            raise ValueError("Expected init in the units of X, but it is too large for its distances to be finite.")
        return start
