"""A fitted model: centres in a space, and what can be asked of them."""

import copy
import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastkm.backends import Points, open_source
from fastkm.backends.prepared import PreparedCenters
from fastkm.backends.prices import priced_labels
from fastkm.backends.trimming import trimmed_labels, trimmed_rss
from fastkm.backends.warmup import warm_up_dense, warm_up_sparse
from fastkm.core.hints import GivenWeights, Matrix, MaybeLazy, MaybeNone, Metric, Missing
from fastkm.core.moments import stable_moments
from fastkm.core.validation import MOST_DENSE_FEATURES, as_centers, check_count, column_names
from fastkm.fitting.driver import Iteration
from fastkm.fitting.limits import check_size, check_table
from fastkm.kernels.dense.membership import share_out
from fastkm.kernels.threads.limits import limit_threads, pool_for
from fastkm.objectives.fuzzy import Fuzzy
from fastkm.objectives.registry import objective_for
from fastkm.objectives.space import Space

from .file import Destination, write_fields
from .pickling import VersionedPickle, is_lazy
from .schema import checked, faults_reported_as, model_arguments, model_fields, read_contents
from .statistics import ClusterStatistics
from .tracking import Snapshot, TrackedCenters

if TYPE_CHECKING:
    from sklearn.cluster import KMeans
    from sklearn.pipeline import Pipeline

_ESTIMATOR_ATTRIBUTES = {"cluster_centers_": "centers", "n_features_in_": "n_features"} | {
    f"{name}_": name
    for name in (
        "labels", "inertia", "cluster_inertia", "cluster_sizes", "feature_weights",
        "n_clusters", "n_iter", "history", "stop_reason",
    )
}  # fmt: skip


class _Statistic:
    """A field of `Model` that is read from its `ClusterStatistics`, once they match the present centres."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "Model | None", owner: Any = None) -> Any:
        if model is None:
            return None  # The dataclass takes this as the field's default.
        try:
            return getattr(model._follow_centers(), self._name)
        except ValueError:  # Nothing holds for invalid centres. Using them raises the error.
            return None

    def __set__(self, model: "Model", value: Any) -> None:
        vars(model)["_statistics"] = model._follow_centers()._replace(**{self._name: value})

    def __delete__(self, model: "Model") -> None:
        self.__set__(model, None)


class _Centers:
    """The field `Model.centers`, which notes each time that it hands the array out."""

    def __get__(self, model: "Model | None", owner: Any = None) -> np.ndarray:
        if model is None:
            raise AttributeError("centers")  # To the dataclass, this means that the field has no default.
        return model._centers.hand_out()

    def __set__(self, model: "Model", centers: Any) -> None:
        if "_centers" in vars(model):
            model._replace_centers(centers)
        else:
            model._centers = TrackedCenters(centers)


def _field(descriptor: type) -> Any:
    """Type checkers see the field's own type, and not that of its descriptor."""
    return descriptor()


@dataclasses.dataclass(eq=False, repr=False)
class Model(VersionedPickle):
    """Fitted centres, with the distance that they were fitted in.

    Get one from `fastkm.kmeans`, `Model.from_centers` or `Model.load`. Any number of threads may share it.
    It also answers to the estimator's names, such as `cluster_centers_`.

    Attributes
    ----------
    centers : ndarray of shape (n_clusters, n_features)
        In the units of X. They may be replaced or edited in place. Labels, inertia and sizes that no longer hold
        are then None, as they are in a model without a fit.
    labels : ndarray of shape (n_samples,) or None
        Of the fitted rows; lazy for Dask. A model file has none.
    inertia : float or None
        The residual sum of squares (RSS) of the fitted rows, in the model's distance.
    cluster_inertia, cluster_sizes, cluster_weights : ndarray of shape (n_clusters,) or None
        Each cluster's RSS, its number of rows, and the sample weight behind it, which `partial_fit` goes on from.
    feature_names : list of str or None
        The columns that a dataframe must have.
    feature_weights : ndarray of shape (n_features,)
        The weight of each squared difference.
    missing : "error" or "ignore"
    cutoff : float or None
        After a fit with `trim`, the distance beyond which `predict` gives -1, in the units of `transform`.
    prices : ndarray of shape (n_clusters,) or None
        After a fit with limits on the sizes, what `predict` adds to each centre's squared distances.
    present_shares : ndarray of shape (n_clusters, n_features) or None
        After a fit with missing cells, the share of each cluster's weight that has a value in each column.
    n_clusters, n_features, n_iter : int
    history : list of Iteration
        The RSS, the moved rows and the centres' shift at each iteration of the winning run.
    stop_reason : str or None
        Why the fit ended.
    n_threads : int or None
        The most threads that a method may use.

    Examples
    --------
    >>> model = Model.from_centers([[0.0, 0.0], [3.0, 4.0]])
    >>> model.predict([[3.0, 3.0]])
    array([1], dtype=int32)
    """

    __module__ = "fastkm"  # Pickles name the class by its public path.

    if TYPE_CHECKING:
        centers: np.ndarray
    else:
        centers: np.ndarray = _Centers()
    space: Space
    feature_names: list[str] | None
    inertia: float | MaybeNone = _field(_Statistic)
    cluster_inertia: NDArray[np.float64] | MaybeNone = _field(_Statistic)
    cluster_sizes: NDArray[np.intp] | MaybeNone = _field(_Statistic)
    history: list[Iteration] = dataclasses.field(default_factory=list)
    stop_reason: str | None = None
    labels: NDArray[np.int32] | MaybeNone = _field(_Statistic)
    n_threads: int | None = None
    cluster_weights: NDArray[np.float64] | MaybeNone = _field(_Statistic)
    present_shares: NDArray[np.float64] | None = _field(_Statistic)
    #: `prices` over 4 ** `space.exponent`, so that they stay in range where the squares of X do not.
    scaled_prices: NDArray[np.float64] | None = _field(_Statistic)

    _statistics = ClusterStatistics()

    def __post_init__(self) -> None:
        self._centers: TrackedCenters
        self._statistics = self._statistics._replace(centers=Snapshot(self.centers))

    @classmethod
    def from_centers(
        cls,
        centers: Matrix,
        *,
        metric: Metric = "euclidean",
        missing: Missing = "error",
        feature_weights: GivenWeights | None = None,
    ) -> Self:
        """A model without a fit.

        Parameters
        ----------
        centers : array, dataframe or sparse matrix of shape (n_clusters, n_features)
            They are copied. A dataframe also names the columns.
        metric : "euclidean", "cosine" or "geographic"
        missing : "error" or "ignore"
            Whether new rows may have NaN for a missing cell.
        feature_weights : array of shape (n_features,), {column: weight} or None
            Multiply each column's squared difference.
        """
        objective = objective_for(metric, missing)
        if isinstance(feature_weights, str):
            raise ValueError(
                f"feature_weights={feature_weights!r} is measured on the data, so centres alone cannot use it. "
                "Give the weights as numbers, or fit first."
            )
        names, centers = column_names(centers), as_centers(centers).copy()
        moments = stable_moments(open_source(centers).moments)
        space = Space.fit(moments, centers.dtype, names, feature_weights, None, objective)
        return cls(space.projected(centers), space, names)

    @classmethod
    def load(cls, path: Destination) -> Self:
        """The model in a file that any `save` wrote. Unlike `fastkm.load`, it never imports scikit-learn.

        Parameters
        ----------
        path : str, path or binary file object
        """
        return cls(**read_contents(path)["model"])

    def _replace_centers(self, given: Any) -> None:
        centers = as_centers(given)
        self._check_columns("centers", centers.shape[1], column_names(given))
        space = self.space.with_dtype(centers.dtype)  # Rounding to the earlier type could change labels.
        if not space.objective.centers_are_means:
            centers = self._project_new(centers.copy(), space)
        vars(self).update(_centers=TrackedCenters(centers), space=space)
        self._follow_centers()

    def _follow_centers(self) -> ClusterStatistics:
        """Check centres that have changed, and return the statistics that hold for them."""
        statistics, tracked = self._statistics, self._centers
        if statistics.centers is None or statistics.centers.valid_for is tracked.version:
            return statistics
        version = tracked.private_version()  # Before the comparison, so that no edit can come between the two.
        if not tracked.equal(statistics.centers):
            centers = tracked.hand_out()
            self._check_columns("centers", as_centers(centers).shape[1], None)
            if not self.space.objective.centers_are_means:
                self._project_new(centers, self.space)
            if not tracked.equal(statistics.centers):
                statistics = self._statistics = statistics.carried_to(centers)
        statistics.centers.valid_for = version
        return statistics

    def _project_new(self, centers: np.ndarray, space: Space) -> np.ndarray:
        """Project the new ones among `centers` in place. Projecting the others again would change their last bits."""
        is_new = self._statistics.origins(centers) < 0
        if is_new.any():
            centers[is_new] = space.projected(centers[is_new])
        return centers

    def _check_columns(self, name: str, count: int, names: list[str] | None) -> None:
        if count != (expected := self.space.n_features):
            raise ValueError(f"{name} has {count} features, but KMeans is expecting {expected} features as input.")
        if names and self.feature_names and names != self.feature_names:
            raise ValueError(f"Expected the columns {self.feature_names}, in that order; got {names}.")

    @property
    def n_clusters(self) -> int:
        return len(self._centers)

    @property
    def n_features(self) -> int:
        return self.space.n_features

    @property
    def missing(self) -> str:
        return self.space.objective.missing

    @property
    def cutoff(self) -> float | MaybeNone:
        return self.space.cutoff

    @property
    def prices(self) -> NDArray[np.float64] | None:
        with np.errstate(over="ignore"):
            return None if self.scaled_prices is None else np.ldexp(self.scaled_prices, 2 * self.space.exponent)

    def ignoring_missing(self) -> Self:
        """A copy that takes NaN for a missing cell, as if it had been fitted with `missing="ignore"`."""
        model, means = copy.copy(self), self.space.column_means
        means = self.centers.mean(axis=0, dtype=np.float64) if means is None else means
        model.space = self.space.replace(objective=objective_for(self.space.metric, "ignore"), column_means=means)
        return model

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def feature_weights(self) -> np.ndarray:
        return self.space.feature_weights

    if not TYPE_CHECKING:  # Type checkers would take any misspelt attribute for one of these.

        def __getattr__(self, name: str) -> Any:
            return object.__getattribute__(self, _ESTIMATOR_ATTRIBUTES.get(name, name))

        def __setattr__(self, name: str, value: Any) -> None:
            object.__setattr__(self, _ESTIMATOR_ATTRIBUTES.get(name, name), value)

        def __delattr__(self, name: str) -> None:
            object.__delattr__(self, _ESTIMATOR_ATTRIBUTES.get(name, name))

    def __repr__(self) -> str:
        inertia = "None" if self.inertia is None else f"{self.inertia:.7g}"
        return f"Model(n_clusters={self.n_clusters}, n_features={self.n_features}, inertia={inertia})"

    def bind(self, X: Any, sample_weight: Any = None) -> Points:
        """X in the model's space, once it is known to have the model's columns and the centres are checked."""
        return self._bind(X, sample_weight)[0]

    def _bind(self, X: Any, sample_weight: Any = None) -> tuple[Points, PreparedCenters]:
        prepared = self._follow_centers().centers.prepared(self.space)
        source = open_source(X, sample_weight)
        self._check_columns("X", source.shape[1], source.names)
        check_size(source)
        return source.bind(self.space), prepared

    def predict(self, X: Matrix) -> NDArray[np.int32] | MaybeLazy:
        """Each row's nearest centre, the lowest index on a tie.

        Parameters
        ----------
        X : array, dataframe, sparse matrix, array on disk or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        labels : int32 array of shape (n_samples,)
            Lazy for Dask. It is -1 for a row without a usable cell, or beyond the `cutoff`.
        """
        with limit_threads(self.n_threads):
            points, prepared = self._bind(X)
            if (prices := self._statistics.scaled_prices) is not None:
                return priced_labels(points, prepared.internal, prices / self.space.objective.cost_factor)
            if self.space.cutoff is not None:
                return trimmed_labels(points, prepared.internal, self.space.cutoff)
            return points.nearest(prepared.suited_to(points))

    def nearest(self, X: Matrix, m: int = 1) -> tuple[NDArray[np.int32] | MaybeLazy, NDArray[np.floating] | MaybeLazy]:
        """Each row's m nearest centres, without a table of all distances. The result is exact.

        Parameters
        ----------
        X : as for `predict`
        m : int
            From 1 to `n_clusters`.

        Returns
        -------
        labels : int32 array of shape (n_samples, m)
            The nearest first, and the lowest index first on a tie.
        distances : array of shape (n_samples, m)
            In the units and the dtype of `transform`.

        Examples
        --------
        >>> Model.from_centers([[0.0], [4.0], [9.0]]).nearest([[5.0]], m=2)
        (array([[1, 2]], dtype=int32), array([[1., 4.]]))
        """
        check_count("m", m)
        if m > self.n_clusters:
            raise ValueError(f"Expected m to be at most the number of clusters, {self.n_clusters}; got {m}.")
        with limit_threads(self.n_threads):
            source = open_source(X)
            check_table(source, int(m), with_labels=True)
            points, prepared = self._bind(source)
            return points.nearest_with_distances(prepared.suited_to(points, m), int(m), source.dtype)

    def transform(self, X: Matrix) -> NDArray[np.floating] | MaybeLazy:
        """Each row's distance to each centre; for cosine, 1 - cos.

        Parameters
        ----------
        X : as for `predict`

        Returns
        -------
        distances : array of shape (n_samples, n_clusters)
            float32 for float32 rows, and otherwise float64.
        """
        with limit_threads(self.n_threads):
            source = open_source(X)
            check_table(source, self.n_clusters)
            points, prepared = self._bind(source)
            return points.distances(prepared.internal, source.dtype)

    def score(self, X: Matrix, sample_weight: ArrayLike | None = None) -> float:
        """Minus the RSS of X, or the objective of a fuzzy fit, so that higher is better.

        Parameters
        ----------
        X : as for `predict`
        sample_weight : array of shape (n_samples,) or None
        """
        with limit_threads(self.n_threads):
            points, prepared = self._bind(X, sample_weight)
            if self.space.m is not None:
                points = points.source.bind(self.space.replace(objective=Fuzzy(self.space.m)))
            if self.space.cutoff is not None:
                return -self.space.inertia(trimmed_rss(points, prepared.internal, self.space.cutoff))
            return -self.space.inertia(points.rss(prepared.internal))

    def membership(self, X: Matrix) -> NDArray[np.floating]:
        """A weight for each row and cluster that sums to 1 for each row: the membership of fuzzy c-means.

        It uses the m of a fuzzy fit, and otherwise m = 2, which makes it inverse to the squared distance.

        Parameters
        ----------
        X : as for `predict`

        Returns
        -------
        weights : array of shape (n_samples, n_clusters)
        """
        source = open_source(X)
        check_table(source, self.n_clusters, in_memory=True)
        table = np.ascontiguousarray(self.transform(source))
        with limit_threads(self.n_threads):
            points, prepared = self._bind(source)
            nearest = np.asarray(points.nearest(prepared.suited_to(points)))
            labels = np.maximum(nearest, 0)
            # 1 - cos is a squared distance already. Rounding must not let another cluster tie with the label.
            nudge = 1 + 2 * float(np.finfo(table.dtype).eps)
            exponent = (2 if self.space.objective.takes_root else 1) / ((self.space.m or 2) - 1)
            share_out(pool_for(8 * table.size), table, labels, exponent, nudge)
        table[nearest < 0] = np.nan
        return table

    def warmup(self, *, sparse: bool = True) -> None:
        """Compile what this model needs, so that no later `predict` or `nearest` pauses for it, at any batch size.

        It also prepares the centres. Kernels that are in the cache on disk are only loaded.

        Parameters
        ----------
        sparse : bool
            Whether to cover sparse rows too.
        """
        with limit_threads(self.n_threads):
            held = self.centers  # So that the comparison with the snapshot runs too.
            prepared = self._follow_centers().centers.prepared(self.space)
            if held.shape[1] <= MOST_DENSE_FEATURES:
                warm_up_dense(prepared)
            if sparse:
                warm_up_sparse()

    def to_sklearn(self) -> "KMeans | Pipeline":
        """A fitted object of scikit-learn's own classes that predicts the same labels, up to rounding.

        Tools such as skl2onnx, MLflow and skops take it. Like scikit-learn's own, it needs rows of the centres' dtype.

        Returns
        -------
        sklearn.cluster.KMeans or sklearn.pipeline.Pipeline
            A pipeline that ends in `KMeans` for scaling, feature weights, cosine, or rows far from the origin.

        Raises
        ------
        ValueError
            If scikit-learn cannot express the model: it ignores missing cells, has a cut-off or prices,
            or is geographic.

        Examples
        --------
        >>> model = Model.from_centers([[0.0, 0.0], [3.0, 4.0]], feature_weights=[9, 1])
        >>> model.to_sklearn().predict([[2.0, 0.0]])
        array([1], dtype=int32)
        """
        from fastkm.estimators.export import to_sklearn  # The one import upwards; see pyproject.toml.

        self._follow_centers()
        return to_sklearn(self)

    def save(self, path: Destination, **attached: Any) -> None:
        """Write a file that `fastkm.load` and `Model.load` read. It holds no labels, and no row of the data.

        Parameters
        ----------
        path : str, path or binary file object
            A path is replaced atomically. A file object is left open.
        **attached
            Further fields, from the estimator or other object that holds this model.
        """
        write_fields(path, self._fields(attached))

    def _fields(self, attached: dict[str, Any]) -> dict[str, Any]:
        with faults_reported_as("The model cannot be stored"):
            self._follow_centers()
            fields = model_fields(self) | attached
            checked(fields)
        return fields

    def _stored_state(self) -> dict[str, Any]:
        return {
            "fields": self._fields({}),
            "labels": None if is_lazy(self.labels) else self.labels,
            "n_threads": self.n_threads,
            "attributes": user_attributes(vars(self)),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        with faults_reported_as("The pickled model is damaged"):
            arguments = model_arguments(state["fields"])
        arguments["centers"] = arguments["centers"].copy()  # In the pickle's own buffer, they could never be private.
        Model.__init__(self, **arguments, labels=state["labels"], n_threads=state["n_threads"])
        vars(self).update(state["attributes"])


def user_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Those that a user or a subclass has added to a model."""
    own = {*Model.__dataclass_fields__, *_ESTIMATOR_ATTRIBUTES, "_centers", "_statistics"}
    return {name: value for name, value in attributes.items() if name not in own}
