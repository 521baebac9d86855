"""A fitted model: centres in a space, and what can be asked of them."""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastkm.backends import Points, open_source
from fastkm.core.moments import settled_moments
from fastkm.core.validation import as_centers, check_choice, column_names
from fastkm.fitting.driver import Iteration
from fastkm.fitting.limits import check_size, check_table
from fastkm.kernels.dense.membership import share_out
from fastkm.kernels.threads.limits import limit_threads, pool_for
from fastkm.objectives.registry import METRICS
from fastkm.objectives.space import Space

from .file import Destination, write_fields
from .pickling import VersionedPickle, is_lazy
from .schema import checked, faults_reported_as, model_arguments, model_fields, read_contents
from .statistics import ClusterStatistics, Snapshot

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


@dataclasses.dataclass(eq=False, repr=False)
class Model(VersionedPickle):
    """The result of `kmeans`. It also answers to the estimator's names, such as `cluster_centers_`.

    `centers` may be replaced or edited in place. Labels, inertia and sizes that no longer hold are then None.
    """

    __module__ = "fastkm"  # Pickles name the class by its public path.

    #: In the units of X.
    centers: np.ndarray
    space: Space
    feature_names: list[str] | None
    #: The residual sum of squares (RSS) in the model's distance, over all rows and for each cluster.
    inertia: Any = _Statistic()
    cluster_inertia: Any = _Statistic()
    cluster_sizes: Any = _Statistic()
    #: The iterations of the winning run.
    history: list[Iteration] = dataclasses.field(default_factory=list)
    stop_reason: str | None = None
    #: Of the rows that were fitted. A saved model has none.
    labels: Any = _Statistic()
    n_threads: int | None = None
    #: The sample weight behind each centre, which `partial_fit` goes on from.
    cluster_weights: Any = _Statistic()

    _statistics = ClusterStatistics()

    def __post_init__(self) -> None:
        self._statistics = self._statistics._replace(centers=Snapshot.of(self.centers))

    @classmethod
    def from_centers(cls, centers: Any, *, metric: str = "euclidean", feature_weights: Any = None) -> Self:
        """A model without a fit. `centers` has a row for each cluster, and as a dataframe names the columns."""
        check_choice("metric", metric, METRICS)
        if isinstance(feature_weights, str):
            raise ValueError(
                f"feature_weights={feature_weights!r} is measured on the data, so centres alone cannot use it. "
                "Give the weights as numbers, or fit first."
            )
        names, centers = column_names(centers), as_centers(centers)
        moments = settled_moments(open_source(centers).moments)
        space = Space.fit(moments, centers.dtype, names, feature_weights, None, METRICS[metric])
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
        vars(self).update(centers=centers, space=space)
        self._follow_centers()

    def _follow_centers(self) -> ClusterStatistics:
        """Check centres that have changed, and return the statistics that hold for them."""
        statistics, centers = self._statistics, self.centers
        if not statistics.hold_for(centers):
            self._check_columns("centers", as_centers(centers).shape[1], None)
            if not self.space.objective.centers_are_means:
                self._project_new(centers, self.space)
            if not statistics.hold_for(centers):
                statistics = self._statistics = statistics.carried_to(centers)
        return statistics

    def _project_new(self, centers: np.ndarray, space: Space) -> np.ndarray:
        """Project the new ones among `centers` in place. Projecting the others again would change their last bits."""
        is_new = self._statistics.origins(centers) < 0
        if is_new.any():
            centers[is_new] = space.projected(centers[is_new])
        return centers

    def _check_columns(self, name: str, count: int, names: list[str] | None) -> None:
        if count != self.space.d:
            raise ValueError(f"{name} has {count} features, but KMeans is expecting {self.space.d} features as input.")
        if names and self.feature_names and names != self.feature_names:
            raise ValueError(f"Expected the columns {self.feature_names}, in that order; got {names}.")

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    @property
    def n_features(self) -> int:
        return self.space.d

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
            name = _ESTIMATOR_ATTRIBUTES.get(name, name)
            if name == "centers" and "centers" in vars(self):
                self._replace_centers(value)
            else:
                object.__setattr__(self, name, value)

        def __delattr__(self, name: str) -> None:
            object.__delattr__(self, _ESTIMATOR_ATTRIBUTES.get(name, name))

    def __repr__(self) -> str:
        inertia = "None" if self.inertia is None else f"{self.inertia:.7g}"
        return f"Model(n_clusters={self.n_clusters}, n_features={self.space.d}, inertia={inertia})"

    def bind(self, X: Any, sample_weight: Any = None) -> Points:
        """X in the model's space, once it is known to have the model's columns and the centres are checked."""
        self._follow_centers()
        source = open_source(X, sample_weight)
        self._check_columns("X", source.shape[1], source.names)
        check_size(source)
        return source.bind(self.space)

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre, the lowest index on a tie."""
        with limit_threads(self.n_threads):
            return self.bind(X).nearest(self.space.internal(self.centers))

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre; for cosine, 1 - cos. float32 for float32 rows."""
        with limit_threads(self.n_threads):
            source = open_source(X)
            check_table(source, len(self.centers))
            return self.bind(source).distances(self.space.internal(self.centers), source.dtype)

    def score(self, X: Any, sample_weight: Any = None) -> float:
        """Minus the RSS of X."""
        with limit_threads(self.n_threads):
            return -self.space.inertia(self.bind(X, sample_weight).rss(self.space.internal(self.centers)))

    def membership(self, X: Any) -> np.ndarray:
        """A weight for each row and cluster, inverse to the squared distance, that sums to 1 for each row.

        This is the membership of fuzzy c-means with exponent 2.
        """
        source = open_source(X)
        check_table(source, len(self.centers), in_memory=True)
        labels, table = np.asarray(self.predict(source)), np.ascontiguousarray(self.transform(source))
        with limit_threads(self.n_threads):
            # 1 - cos is a squared distance already. Rounding must not let another cluster tie with the label.
            nudge = 1 + 2 * float(np.finfo(table.dtype).eps)
            share_out(pool_for(8 * table.size), table, labels, not self.space.objective.takes_root, nudge)
        return table

    def save(self, path: Destination, **attached: Any) -> None:
        """Write a file that `fastkm.load` reads. `attached` are the fields of the object that holds this model."""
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
        Model.__init__(self, **arguments, labels=state["labels"], n_threads=state["n_threads"])
        vars(self).update(state["attributes"])


def user_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Those that a user or a subclass has added to a model."""
    own = {*Model.__dataclass_fields__, *_ESTIMATOR_ATTRIBUTES, "_statistics"}
    return {name: value for name, value in attributes.items() if name not in own}
