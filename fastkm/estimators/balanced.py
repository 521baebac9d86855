"""k-means with limits on the clusters' sizes, as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastkm.core.hints import (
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
from fastkm.kernels.threads.limits import limit_threads
from fastkm.options import Options
from fastkm.problem import Problem
from fastkm.variants.balanced import assign_balanced, fit_balanced

from .base import BaseKMeans


class BalancedKMeans(BaseKMeans):
    """k-means whose clusters have equal sizes, or sizes within limits.

    For the centres that it returns, `labels_` has the least RSS of all assignments that keep the limits.

    Parameters
    ----------
    n_clusters : int
    size_min, size_max : number, array of shape (n_clusters,) or None
        Limits on the rows of every cluster, or of each. With neither, sizes differ by at most one row.
        With `sample_weight`, a size is a total weight, and may miss its limit by at most the heaviest row.
    init, n_init, max_iter, tol, feature_weights, scale, metric, missing, effort, n_threads, verbose, callback,
    random_state
        As for `KMeans`.

    Attributes
    ----------
    prices_ : ndarray of shape (n_clusters,)
        `predict` gives the centre of least squared distance plus price. A price is positive only for a cluster
        at its upper limit, and negative only for one at its lower limit.
    cluster_centers_, labels_, inertia_, cluster_sizes_, n_iter_
        As for `KMeans`, like the other fitted attributes.

    Examples
    --------
    >>> BalancedKMeans(2, random_state=0).fit([[0.0], [1.0], [2.0], [9.0]]).cluster_sizes_
    array([2, 2])
    """

    __module__ = "fastkm"  # Pickles name the class by its public path.
    _saved_as = "BalancedKMeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: ArrayLike | None = None,
        size_max: ArrayLike | None = None,
        init: Init = "k-means++",
        n_init: CountOrAuto = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        feature_weights: FeatureWeights = None,
        scale: Scale | None = None,
        metric: Metric = "euclidean",
        missing: Missing = "error",
        effort: EffortName = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
        callback: Callback | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.feature_weights = feature_weights
        self.scale = scale
        self.metric = metric
        self.missing = missing
        self.effort = effort
        self.n_threads = n_threads
        self.verbose = verbose
        self.callback = callback
        self.random_state = random_state

    @property
    def prices_(self) -> NDArray[np.float64]:
        prices = self.model_.prices
        return np.zeros(self.n_clusters_) if prices is None else prices

    def fit(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Self:
        """Cluster the rows of X within the limits. `y` is ignored."""
        options = Options(**{name: value for name, value in vars(self).items() if name in Options.__dataclass_fields__})
        with limit_threads(self.n_threads):
            problem = Problem(X, sample_weight, options, self.n_clusters)
            return self._adopt(fit_balanced(problem, self.n_clusters, self.size_min, self.size_max))

    def assign(
        self,
        X: Matrix,
        size_min: ArrayLike | None = None,
        size_max: ArrayLike | None = None,
        *,
        sample_weight: SampleWeight = None,
    ) -> NDArray[np.int32]:
        """Share new rows among the fitted centres at the least RSS, within limits of their own.

        Parameters
        ----------
        X : as for `predict`
        size_min, size_max : number, array of shape (n_clusters,) or None
            They count the rows of X. With neither, sizes are equal.
        sample_weight : array of shape (n_samples,) or None

        Returns
        -------
        labels : int32 array of shape (n_samples,)
        """
        return assign_balanced(self._model_for(X), X, sample_weight, size_min, size_max)
