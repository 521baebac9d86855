"""scikit-learn's `KMeans`, on top of `kmeans`."""

from typing import Any, Self

from fastkm.api import kmeans
from fastkm.core.hints import (
    Algorithm,
    Callback,
    CountOrAuto,
    EffortName,
    FeatureWeights,
    Init,
    Matrix,
    Metric,
    Missing,
    SampleWeight,
    Scale,
    Seed,
)
from fastkm.options import Options

from .base import BaseKMeans

# Below this share of the largest weight, a centre has in effect never won a row.
_UNUSED_SHARE = 1e-15


class KMeans(BaseKMeans):
    """Exact, feature-weighted k-means: a replacement for `sklearn.cluster.KMeans`.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" takes the best k of `choose_k`, and reports it in `n_clusters_`.
    init : "k-means++", "random", "trimmed", "hierarchical", "k-means||", array, fitted model or callable
        A model's columns are matched by name, and its clusters keep their numbers.
        A callable gets `(X, n_clusters, random_state)` and returns centres in the units of X.
    n_init : int or "auto"
        Restarts; the lowest inertia wins. "auto" is 10 for "random" and callables, else 1.
    max_iter, tol, target_inertia
        A run ends when no label changes, the centres move by at most `tol` (relative to the
        data's variance), the inertia is at most `target_inertia`, or after `max_iter` iterations.
        With many clusters and `tol` > 0, it may also end once an iteration would gain next to nothing.
    feature_weights : None, "std", "var", "cv", "mad", "learned", array or {column: weight}
        Multiply each column's squared difference. "learned" favours the columns that separate the clusters.
    scale : None, "minmax", "standard" or "robust"
        "robust" uses the median and the interquartile range. Scaling applies before the weights.
        Centres stay in the units of X.
    metric : "euclidean", "cosine" or "geographic"
        "geographic" takes latitude and longitude in degrees, and measures in kilometres.
    missing : "error" or "ignore"
        With "ignore", NaN is a missing cell, which takes no part in distances and means.
    trim : float
        This share of the weight, the farthest rows, moves no centre and gets the label -1.
    effort : "auto", "draft", "plain" or "best"
        How hard to search for a low optimum. "plain" is seeding and Lloyd iterations alone.
    algorithm : "auto", "lloyd" or "elkan"
        Whether to prune. Changes speed, never results.
    n_threads : int or None
    verbose : int
        Shows a progress bar.
    callback : callable or None
        Gets a `Progress` after each iteration, and stops the fit by returning True.
    random_state : None, int, RandomState or Generator
    copy_x : bool
        Has no effect: X is never modified.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        In the units of X. Setting it makes an estimator fitted.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre, or -1 for a row in no cluster.
    inertia_ : float
        The residual sum of squares (RSS), after scaling and weights.
    cluster_inertia_, cluster_sizes_ : ndarray of shape (n_clusters,)
        Each cluster's RSS and number of rows.
    feature_weights_ : ndarray of shape (n_features,)
    n_clusters_, n_features_in_, n_iter_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has names for its columns.
    history_ : list of Iteration
        The RSS, the moved rows and the centres' shift at each iteration of the winning run.
    stop_reason_ : str
    model_ : Model
        The fit without scikit-learn's interface.

    Examples
    --------
    >>> model = fastkm.KMeans(2, init=[[0, 0], [9, 9]]).fit([[1, 2], [1, 4], [10, 2], [10, 6]])
    >>> model.cluster_centers_
    array([[ 1.,  3.],
           [10.,  4.]])
    >>> model.predict([[12, 3]])
    array([1], dtype=int32)
    """

    __module__ = "fastkm"  # Pickles name the class by its public path.

    def __init__(
        self,
        n_clusters: CountOrAuto = 8,
        *,
        init: Init = "k-means++",
        n_init: CountOrAuto = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        target_inertia: float | None = None,
        feature_weights: FeatureWeights = None,
        scale: Scale | None = None,
        metric: Metric = "euclidean",
        missing: Missing = "error",
        trim: float = 0.0,
        effort: EffortName = "auto",
        algorithm: Algorithm = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
        callback: Callback | None = None,
        random_state: Seed = None,
        copy_x: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.target_inertia = target_inertia
        self.feature_weights = feature_weights
        self.scale = scale
        self.metric = metric
        self.missing = missing
        self.trim = trim
        self.effort = effort
        self.algorithm = algorithm
        self.n_threads = n_threads
        self.verbose = verbose
        self.callback = callback
        self.random_state = random_state
        self.copy_x = copy_x

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Options.__dataclass_fields__}

    def fit(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Self:
        """Cluster the rows of X."""
        return self._adopt(kmeans(X, self.n_clusters, sample_weight=sample_weight, **self._options()))

    def partial_fit(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Self:
        """Learn from one batch of a stream. `labels_` and `inertia_` are then those of the batch.

        The first batch is fitted in full, and fixes the scaling and the feature weights. After that,
        or after `fit`, each centre is the running mean of the rows that it has won. If a batch brings a
        new group of rows, the two clusters that are cheapest to merge become one, which frees a centre for it.
        """
        if "model_" not in vars(self):
            return self.fit(X, sample_weight=sample_weight)
        return self._feed(X, sample_weight, _UNUSED_SHARE, label=True)
