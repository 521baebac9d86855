"""Fuzzy c-means as an estimator."""

import contextlib
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastkm.core.hints import CountOrAuto, FeatureWeights, Init, Matrix, SampleWeight, Scale, Seed
from fastkm.core.validation import check_amount, check_count
from fastkm.fitting.collapse import find_collapse
from fastkm.fitting.driver import Rules, converge
from fastkm.fitting.limits import plan_fit
from fastkm.fitting.progress import Reporter
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model
from fastkm.objectives.fuzzy import Fuzzy
from fastkm.options import Options
from fastkm.problem import Problem

from .base import BaseKMeans

_OPTIONS = "init", "n_init", "feature_weights", "scale", "n_threads", "random_state"


class FuzzyCMeans(BaseKMeans):
    """Bezdek's fuzzy c-means, in which each row has a membership in every cluster.

    A fit stores no memberships, so it also works on disk and in Dask. `membership(X)` computes them.
    It warns if centres collapse onto each other, as on wide rows with m=2, and names a lower m.

    Parameters
    ----------
    n_clusters : int
    m : float
        The fuzzifier, above 1. Near 1 the result is that of k-means; a larger m shares rows more evenly.
    init : str, callable, array or fitted model
        The centres of an array or a model are the start. Otherwise the start is a `KMeans` fit with this `init`.
    n_init : int or "auto"
        Restarts of that k-means fit.
    max_iter, tol
        The fit ends when the centres move by at most `tol`, relative to the data's variance, or after `max_iter`
        iterations.
    feature_weights, scale, n_threads, verbose, random_state
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        The cluster of highest membership, which is the nearest centre.
    inertia_ : float
        The objective: the sum of membership ** m times the squared distance. `score` is minus this.
    cluster_inertia_, cluster_sizes_ : ndarray of shape (n_clusters,)
        Each cluster's part of the objective, and the rows with its label.
    n_iter_ : int
        Fuzzy iterations, without those of the start.

    Examples
    --------
    >>> model = fastkm.FuzzyCMeans(2, init=[[0.0], [4.0]]).fit([[0.0], [0.0], [4.0], [4.0]])
    >>> model.membership([[1.0]])
    array([[0.9, 0.1]])
    """

    __module__ = "fastkm"  # Pickles name the class by its public path.
    _saved_as = "FuzzyCMeans"
    metric = "euclidean"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float = 2.0,
        init: Init = "k-means++",
        n_init: CountOrAuto = "auto",
        max_iter: int = 300,
        tol: float = 1e-8,
        feature_weights: FeatureWeights = None,
        scale: Scale | None = None,
        n_threads: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.feature_weights = feature_weights
        self.scale = scale
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Self:
        """Cluster the rows of X, which must be dense. `y` is ignored."""
        objective, options = Fuzzy(self.m), Options(**{name: getattr(self, name) for name in _OPTIONS})
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        check_amount("verbose", self.verbose)
        with limit_threads(self.n_threads):
            return self._adopt(self._fit(Problem(X, sample_weight, options, self.n_clusters), objective))

    def _fit(self, problem: Problem, objective: Fuzzy) -> Model:
        k, source, space = int(self.n_clusters), problem.source, problem.space.replace(objective=objective)
        problem.check_n_clusters(k)
        points = source.bind(space, memory=plan_fit(source, k, problem.options.resolved_effort))
        is_given = not (isinstance(self.init, str) or callable(self.init))
        start = problem.start(k)[0]() if is_given else space.internal(problem.fit(k).centers)  # type: ignore[operator]

        variance = objective.mean_variance(points, problem.moments)
        with contextlib.closing(Reporter(space, None, self.verbose, 1)) as reporter:
            # From given centres, the iterations are those of the textbook.
            rules, observe = Rules(self.max_iter, self.tol * variance), reporter.observer(0)
            run = converge(points.assigner(k), start, space, rules, observe, with_momentum=not is_given)
        if collapse := find_collapse(problem.points, start, run.centers, objective.m, variance * space.d):
            message = (
                f"{collapse.n_centers} of the {k} centres have collapsed onto another, which makes labels arbitrary: "
                f"m={objective.m:g} is too high for these rows. Use m={collapse.working_m:.12g}, or fewer clusters."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        labels = problem.points.nearest(run.centers)
        with np.errstate(over="ignore"):
            cluster_inertia = space.inertia(run.totals.rss)
        return Model(
            centers=space.external(run.centers),
            space=problem.space.replace(m=objective.m),
            feature_names=source.names,
            inertia=space.inertia(run.rss),
            cluster_inertia=cluster_inertia,
            cluster_sizes=problem.points.sizes(labels, k),
            history=run.history,
            stop_reason=run.stop_reason,
            labels=labels,
            n_threads=self.n_threads,
        )

    def _adopt_centers(self, centers: Any) -> None:
        m = Fuzzy(self.m).m
        super()._adopt_centers(centers)
        self.model_.space = self.model_.space.replace(m=m)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
