"""scikit-learn's face on `kmeans`."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .api import kmeans
from .kernels.threads import limit_threads
from .model import Model
from .options import Options
from .saving import estimator_field
from .streaming import Stream

# Below this share of the largest weight, a centre has in effect never won a row.
_UNUSED_SHARE = 1e-15


class ModelFace(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """What an estimator offers once it holds a `Model`."""

    n_threads: int | None
    #: The class that `fastkm.load` rebuilds, also for a user's subclass.
    _saved_as = "KMeans"

    @property
    def centers(self) -> np.ndarray:
        """`cluster_centers_` under `Model`'s name, so that whatever `fastkm.load` returns has both."""
        return self.cluster_centers_

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.cluster_centers_, self.labels_ = model.centers, model.labels
        self.inertia_, self.cluster_inertia_ = model.inertia, model.cluster_inertia
        self.n_clusters_, self.cluster_sizes_ = model.n_clusters, model.cluster_sizes
        self.feature_weights_ = model.feature_weights
        self.n_iter_, self.history_, self.stop_reason_ = model.n_iter, model.history, model.stop_reason
        self.n_features_in_, self._n_features_out = model.space.d, model.n_clusters
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names:
            self.feature_names_in_ = np.array(model.feature_names, object)
        return self

    def _model_for(self, X: Any) -> Model:
        """The model as it stands: as with scikit-learn's, users may have set `cluster_centers_`."""
        if "model_" not in vars(self):
            check_is_fitted(self, "model_")
        model = self.model_
        if hasattr(X, "columns") or (model.feature_names and X is not None):
            # scikit-learn finds a Dask dataframe's names in the empty frame that describes it.
            validate_data(
                self, X._meta if hasattr(X, "npartitions") else X, reset=False, skip_check_array=True, ensure_2d=False
            )
        if self.cluster_centers_ is not model.centers or self.n_threads != model.n_threads:
            return dataclasses.replace(model, centers=np.asarray(self.cluster_centers_), n_threads=self.n_threads)
        return model

    def _feed(self, X: Any, sample_weight: Any, reassignment_ratio: float, label: bool) -> Self:
        """Move the fitted centres by one more batch."""
        model, stream = self._model_for(X), vars(self).get("_stream")
        if stream is None or stream.model is not self.model_:
            stream = Stream.after(model)
        elif not np.array_equal(model.centers, model.space.external(stream.centers)):
            stream = stream._replace(centers=model.space.internal(model.centers))
        with limit_threads(self.n_threads):
            self._stream = stream._replace(model=model).feed(X, sample_weight, reassignment_ratio, label)
        return self._adopt(self._stream.model)

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre, the lowest index on a tie."""
        return self._model_for(X).predict(X)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre; for cosine, 1 - cos."""
        return self._model_for(X).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the residual sum of squares of X."""
        return self._model_for(X).score(X, sample_weight)

    def membership(self, X: Any) -> np.ndarray:
        """The soft counterpart of `predict`: weights that sum to 1 for each row, largest at its label."""
        return self._model_for(X).membership(X)

    def save(self, path: str | os.PathLike) -> None:
        """Write the model to a file that `fastkm.load` reads."""
        model, parameters = self._model_for(None), self.get_params()
        if hasattr(parameters.get("feature_weights"), "keys"):  # JSON would turn positions into names.
            parameters["feature_weights"] = model.feature_weights
        model.save(path, estimator=estimator_field(self._saved_as, parameters))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).model_.transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KMeans(ModelFace):
    """Exact, feature-weighted k-means: a replacement for `sklearn.cluster.KMeans`.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" takes the best k of `choose_k`, and reports it in `n_clusters_`.
    init : "k-means++", "random", "trimmed", "hierarchical", "k-means||", array or callable
        A callable gets `(X, n_clusters, random_state)` and returns centres in the units of X.
    n_init : int or "auto"
        Restarts; the lowest inertia wins. "auto" is 10 for "random" and callables, else 1.
    max_iter, tol, target_inertia
        A run ends when no label changes, the centres move by at most `tol` (relative to the
        data's variance), the inertia is at most `target_inertia`, or after `max_iter` iterations.
    feature_weights : None, "std", "var", "cv", "mad", array or {column: weight}
        Multiply each column's squared difference.
    scale : None, "minmax" or "standard"
        Applies before the weights. Centres stay in the units of X.
    metric : "euclidean" or "cosine"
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
    """

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        target_inertia: float | None = None,
        feature_weights: Any = None,
        scale: str | None = None,
        metric: str = "euclidean",
        effort: str = "auto",
        algorithm: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
        callback: Callable | None = None,
        random_state: Any = None,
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
        self.effort = effort
        self.algorithm = algorithm
        self.n_threads = n_threads
        self.verbose = verbose
        self.callback = callback
        self.random_state = random_state
        self.copy_x = copy_x

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Options.__dataclass_fields__}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X."""
        return self._adopt(kmeans(X, self.n_clusters, sample_weight=sample_weight, **self._options()))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one batch of a stream. `labels_` and `inertia_` are then those of the batch.

        The first batch is fitted in full, and fixes the scaling and the feature weights. After that,
        or after `fit`, each centre is the running mean of the rows that it has won.
        """
        if "model_" not in vars(self):
            return self.fit(X, sample_weight=sample_weight)
        return self._feed(X, sample_weight, _UNUSED_SHARE, label=True)
