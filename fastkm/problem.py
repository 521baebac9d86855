"""Data and options, checked and prepared once for any number of fits."""

import contextlib
import sys
import warnings
from typing import Any

import numpy as np

from fastkm.backends import Points, open_source
from fastkm.backends.columns import column_statistics
from fastkm.backends.trimming import TrimmingAssigner, labels_for_users
from fastkm.core.lazy import lazy
from fastkm.core.memory import MemoryPlan
from fastkm.core.validation import as_generator, as_matrix, check_count, check_finite, column_names, matching_columns
from fastkm.fitting.driver import Rules, Run, converge
from fastkm.fitting.efforts import Effort
from fastkm.fitting.learned_weights import learn_feature_weights
from fastkm.fitting.limits import check_size, plan_fit
from fastkm.fitting.pipeline import Pipeline, Start
from fastkm.fitting.progress import Reporter
from fastkm.fitting.renumbering import renumbered
from fastkm.fitting.restarts import best_run
from fastkm.fitting.sampling import draw_all, gather
from fastkm.fitting.trimming import likely_inliers, search_trimmed, trimming_sample
from fastkm.models.model import Model
from fastkm.objectives.registry import METRICS
from fastkm.objectives.space import Space
from fastkm.options import Options

_RANDOM_RESTARTS = 10
_FARTHEST_START = 1e140
_MOST_COPIED_CELLS, _MOST_COPIED_VALUES_OF_ONE_COLUMN = 1 << 20, 1 << 23
# Until k is known, outliers are told from clusters as if there were this many.
_LIKELY_CLUSTERS = 16


class Problem:
    """Use it inside `limit_threads(options.n_threads)`.

    Runs are made on `points`. These are all rows, unless some are to be trimmed: then they are a sample without
    its outliers, and `model` goes on from such a run to the trimmed fit of all rows.
    """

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
        about_mean = isinstance(request, str) and request == "mad"
        self.moments = column_statistics(source, options.missing, options.scale, about_mean)
        if options.learns_weights:
            self._bind(None, memory)
            request = self._learn_weights(n_clusters)
        self._bind(request, memory)
        if not self.points.n_positive and self.moments.has_gaps:
            raise ValueError("Expected a row with usable cells, but every row of positive weight lacks them.")
        if not self.points.n_positive:
            raise ValueError("Expected a row with a direction, but every row of positive weight is all zeros.")
        if options.trim:
            self._set_outliers_aside(self._planned_k if is_known else _LIKELY_CLUSTERS)
        shift = options.tol and options.tol * self._mean_variance()
        target = -np.inf if options.target_inertia is None else options.target_inertia
        self.rules = Rules(
            options.max_iter, shift, target, variances=self.space.objective.column_variances(self.space, self.moments)
        )

    def _bind(self, feature_weights: Any, memory: MemoryPlan) -> None:
        source, options = self.source, self.options
        space = Space.fit(self.moments, source.dtype, source.names, feature_weights, options.scale, options.objective)
        # Without gaps, the fit takes the very steps of one that refuses NaN.
        self.space = space if self.moments.has_gaps else space.replace(objective=METRICS[options.metric])
        self.points = self._all_points = source.bind(self.space, options.algorithm, memory)

    def _learn_weights(self, k: Any) -> np.ndarray:
        if k is None or isinstance(k, str):
            raise ValueError(
                'feature_weights="learned" needs a fixed number of clusters, so it cannot be combined with '
                'n_clusters="auto", choose_k or a metric. Fit one k, and pass that model\'s feature weights instead.'
            )
        self.check_n_clusters(k)
        init = self.options.init
        start = "k-means++" if isinstance(init, str) or callable(init) else lambda: self._given_centers(init, k)
        return learn_feature_weights(self.points, self.moments, self.options.scale, int(k), start, self.rng)

    def _set_outliers_aside(self, k: int) -> None:
        # A fit from given centres leaves nothing to chance, and this sample sets its tolerance.
        rng = self.rng if isinstance(self.options.init, str) else np.random.default_rng(0)
        self._with_outliers = trimming_sample(self._all_points, k, rng)
        self.points = likely_inliers(self._with_outliers, k, self.options.trim, rng)

    def _mean_variance(self) -> float:
        """Outliers that are trimmed must not loosen `tol`."""
        points, space = self.points, self.space
        if points is self._all_points:
            return space.objective.mean_variance(points, self.moments)
        assigner, center = points.assigner(1), self._with_outliers.values(np.zeros(1, np.intp))
        for _ in range(2):
            center = space.objective.update(assigner.step(center), center, space).centers
        totals = assigner.step(center)
        return float(totals.rss[0] / totals.weights[0]) / space.d

    @lazy
    def rng(self) -> np.random.Generator:
        return as_generator(self.options.random_state)

    def check_n_clusters(self, k: Any) -> None:
        check_count("n_clusters", k)
        if k > self._all_points.n:
            raise ValueError(f"n_samples={self._all_points.n} should be >= n_clusters={k}.")
        if k > self._planned_k:
            self._planned_k, memory = int(k), plan_fit(self.source, int(k), self.options.resolved_effort)
            if memory.free_bytes < np.inf:
                self._all_points = self.source.bind(self.space, self.options.algorithm, memory)
            if not self.options.trim:
                self.points = self._all_points
            elif k > self.points.n:
                self._set_outliers_aside(int(k))

    def fit(self, k: Any) -> Model:
        effort, init = self.options.resolved_effort, self.options.init
        run = self._trimmed_fit(k) if self.options.trim else self.best_run(k, effort)[0]
        if hasattr(init, "cluster_centers_") and effort.sample_iterations != 0:
            run = renumbered(run, self._given_centers(init, k), self.space)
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

    def _trimmed_fit(self, k: int) -> Run:
        options, effort = self.options, self.options.resolved_effort
        if isinstance(options.init, str):
            return self._trimmed_run(self.best_run(k, effort)[0].centers)
        self.check_n_clusters(k)
        start, n_restarts = self.start(k)
        assert callable(start)
        return min((self._trimmed_run(start()) for _ in range(n_restarts)), key=lambda run: run.rss)

    def _trimmed_run(self, centers: np.ndarray) -> Run:
        """Search on the sample, if the effort does, and then take concentration steps on all rows."""
        options, effort = self.options, self.options.resolved_effort
        if effort.search and not effort.favours_speed:
            centers = search_trimmed(self._with_outliers, centers, options.trim, options.max_iter, effort, self.rng)
        assigner = TrimmingAssigner(self._all_points, len(centers), options.trim)
        with contextlib.closing(Reporter(self.space, options.callback, options.verbose, 1)) as reporter:
            return converge(assigner, centers, self.space, self.rules, reporter.observer(0))

    def best_run(self, k: int, effort: Effort, search_each: bool | None = None) -> tuple[Run, Pipeline]:
        """The lowest restart, on all rows. By default each restart that `n_init` asks for has a search of its own."""
        self.check_n_clusters(k)
        options, (start, n_restarts), points = self.options, self.start(k), self._counted_points()
        if search_each is None:
            search_each = options.n_init != "auto" or effort.is_thorough or not effort.search
        # With `trim`, this run is only a start, and its RSS is not that of the fit.
        rules = self.rules._replace(inertia=-np.inf) if options.trim else self.rules
        callback, verbose = (None, 0) if options.trim else (options.callback, options.verbose)
        with contextlib.closing(Reporter(self.space, callback, verbose, n_restarts)) as reporter:
            # Where nothing is left to chance, the fit takes no number from NumPy's global generator.
            is_certain = callable(start) and effort.sample_iterations == 0 and n_restarts == 1
            rng: Any = None if is_certain else self.rng
            pipeline = Pipeline(points, int(k), start, rules, effort, rng)
            run = best_run(pipeline, n_restarts, rng, reporter, search_each or n_restarts == 1)
        if points is not self.points:
            assigner = self.points.assigner(int(k))
            run = run._replace(assigner=assigner, totals=assigner.step(run.centers))
        return run, pipeline

    def model(self, run: Run) -> Model:
        """The result of a run on `points`."""
        if self.options.trim and not isinstance(run.assigner, TrimmingAssigner):
            run = self._trimmed_run(run.centers)
        points, labels = self._all_points, labels_for_users(self._all_points, run.assigner, run.centers)
        space = self.space.replace(objective=self.options.objective, cutoff=getattr(run.assigner, "cutoff", None))
        with np.errstate(over="ignore"):
            cluster_inertia = space.inertia(run.totals.rss)
        all_counted = points.n_positive == points.n
        sizes = run.totals.counts.astype(np.intp) if all_counted else points.sizes(labels, len(run.centers))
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
            present_shares=run.totals.present_shares(space.d),
        )

    def _counted_points(self) -> Points:
        """Without the rows of weight 0, if the copy is small, so that a search takes the very same steps."""
        points = self.points
        if self.space.d == 1 and self.moments.has_gaps and points.n_positive <= _MOST_COPIED_VALUES_OF_ONE_COLUMN:
            # The rows that are left have no gaps, so the exact method for one column applies.
            return gather(points, draw_all).points.source.bind(self.space.replace(objective=METRICS["euclidean"]))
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
        names = column_names(centers)
        if hasattr(centers, "cluster_centers_"):
            names = getattr(centers, "feature_names", None) or list(getattr(centers, "feature_names_in_", ()))
            centers = centers.cluster_centers_
        order = matching_columns(names, self.source.names)
        centers = as_matrix(centers.toarray() if hasattr(centers, "toarray") else centers, "init")[:, order]
        for size, expected, unit in zip(
            centers.shape, (k, self.space.n_features), ("clusters", "features of the data"), strict=True
        ):
            if size != expected:
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number of {unit} {expected}."
                )
        space = self.space
        if space.objective.embedded_width:
            return space.internal(space.projected(centers))
        with np.errstate(all="ignore"):
            start = space.project_centers(centers if space.unit == 1 else space.internal(centers))
            reach = max(start.max(), -start.min())
            if reach > _FARTHEST_START:  # The rows may lie as far out.
                reach = (np.abs(start[:, : space.d]) - np.abs(self.moments.origin)).max()
        if not reach <= _FARTHEST_START:
            check_finite(centers, name="init")
            raise ValueError("Expected init in the units of X, but it is too large for its distances to be finite.")
        return start
