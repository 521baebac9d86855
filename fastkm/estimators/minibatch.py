"""scikit-learn's `MiniBatchKMeans`, on top of `batches` and `streaming`."""

import warnings
from typing import Any, Self

import numpy as np

from fastkm.core.hints import (
    CountOrAuto,
    FeatureWeights,
    Init,
    Labels,
    Matrix,
    MaybeLazy,
    Metric,
    SampleWeight,
    Scale,
    Seed,
)
from fastkm.core.validation import check_amount, check_count
from fastkm.kernels.threads.limits import limit_threads
from fastkm.options import Options
from fastkm.problem import Problem

from .base import BaseKMeans
from .batches import BatchOptions, empty_stream, fit_in_batches

_RANDOM_RESTARTS = 3
_OPTIONS = ("init", "max_iter", "tol", "feature_weights", "scale", "metric", "n_threads", "verbose", "random_state")


class MiniBatchKMeans(BaseKMeans):
    """k-means on random batches or on a stream: a replacement for `sklearn.cluster.MiniBatchKMeans`.

    `fit` learns from batches of a weighted sample, and ends on all rows, so its labels are exact.
    Narrow, sparse or few rows make a single batch. `partial_fit` keeps running means, as scikit-learn's does.

    Parameters
    ----------
    n_clusters, init, verbose, random_state, feature_weights, scale, metric, n_threads
        As for `KMeans`.
    max_iter : int
        The steps on batches together take at most this many times the rows of X.
    batch_size : int
        The least size of a batch. Batches have about 24 rows for each cluster if that is more.
    compute_labels : bool
        Whether to keep `labels_`. If not, `partial_fit` labels a batch once, before the centres move.
    tol : float
        Learning ends once a pass moves the centres by at most this, relative to the data's variance.
    max_no_improvement : int or None
        Passes over several batches go on until this many steps have been in passes that gained under 0.2% of RSS.
        With None, iterations on all rows follow, and the fit ends as that of `KMeans` does.
    init_size : int or None
        The rows of a single batch, or of a stream's first, to seed on: by default one to three times
        `batch_size`, and at least three for each cluster.
    n_init : int or "auto"
        Seedings to choose from. "auto" is 3 for "random" and callables, else 1.
    reassignment_ratio : float
        With 0, centres only follow their rows. Otherwise a centre also moves elsewhere where that lowers the RSS.
        In `partial_fit`, so does one with less than this share of the heaviest one's weight that has won no row lately.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_
        As for `KMeans`, like the other fitted attributes. After `partial_fit`, the last two are those of the batch.
    n_steps_, n_iter_ : int
        The batches that the centres have learned from, and the passes over X that they amount to.

    Examples
    --------
    >>> model = fastkm.MiniBatchKMeans(2, init=[[0.0], [9.0]])
    >>> for batch in [[1.0], [8.0]], [[3.0], [10.0]]:
    ...     model = model.partial_fit(batch)
    >>> model.cluster_centers_.ravel()
    array([2., 9.])
    """

    __module__ = "fastkm"  # Pickles name the class by its public path.
    _saved_as = "MiniBatchKMeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: CountOrAuto = "auto",
        reassignment_ratio: float = 0.01,
        feature_weights: FeatureWeights = None,
        scale: Scale | None = None,
        metric: Metric = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.feature_weights = feature_weights
        self.scale = scale
        self.metric = metric
        self.n_threads = n_threads

    def _options(self) -> Options:
        is_random = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
        n_init = _RANDOM_RESTARTS if is_random and self.n_init == "auto" else self.n_init
        return Options(n_init=n_init, **{name: getattr(self, name) for name in _OPTIONS})

    def _batch_options(self) -> BatchOptions:
        check_count("n_clusters", self.n_clusters)
        check_count("batch_size", self.batch_size)
        check_amount("reassignment_ratio", self.reassignment_ratio)
        if self.max_no_improvement not in (None, 0):
            check_count("max_no_improvement", self.max_no_improvement, ", 0 or None")
        if not isinstance(self.compute_labels, bool | np.bool_):
            raise ValueError(f"Expected compute_labels to be True or False; got {self.compute_labels!r}.")
        k, init_size = self.n_clusters, self.init_size
        if init_size is None:
            init_size = max(3 * k, self.batch_size, min(3 * self.batch_size, 64 * k))
        check_count("init_size", init_size, " or None")
        if init_size < self.n_clusters:
            message = f"init_size={init_size} should be larger than n_clusters={self.n_clusters}; using 3 * n_clusters."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            init_size = 3 * self.n_clusters
        return BatchOptions(
            self.batch_size, init_size, self.max_no_improvement, self.reassignment_ratio, self.compute_labels
        )

    def fit(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Self:
        """Cluster the rows of X from random batches of them."""
        options, batches = self._options(), self._batch_options()
        with limit_threads(self.n_threads):
            fit = fit_in_batches(Problem(X, sample_weight, options, self.n_clusters), self.n_clusters, batches)
        self._adopt(fit.model)
        self.n_steps_, self.n_iter_ = fit.n_steps, fit.n_passes
        return self

    def partial_fit(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Self:
        """Learn from one batch of a stream. The first fixes the scaling and the feature weights."""
        if "model_" in vars(self):
            check_amount("reassignment_ratio", self.reassignment_ratio)
            self._feed(X, sample_weight, self.reassignment_ratio, self.compute_labels)
            self.n_steps_ = vars(self).get("n_steps_", 0) + 1
            return self
        options, batches = self._options(), self._batch_options()
        with limit_threads(self.n_threads):
            problem = Problem(X, sample_weight, options, self.n_clusters)
            stream = empty_stream(problem, self.n_clusters, batches.init_size)
            stream = stream.feed(problem.source, None, self.reassignment_ratio, self.compute_labels)
        self.n_steps_ = 1
        return self._adopt(stream.model, stream.checkpoint())

    def fit_predict(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Labels | MaybeLazy:
        labels = super().fit_predict(X, y, sample_weight)
        return self.predict(X) if labels is None else labels
