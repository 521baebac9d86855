"""A fitted model: centres in a space, and what can be asked of them."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from .data import Points, open_source
from .driver import Iteration
from .kernels.membership import share_out
from .kernels.threads import limit_threads, team_for
from .limits import check_size, check_table
from .saving import Destination, write_fields
from .space import Space

_ESTIMATOR_ATTRIBUTES = {"cluster_centers_": "centers", "n_features_in_": "n_features"} | {
    f"{name}_": name
    for name in (
        "labels", "inertia", "cluster_inertia", "cluster_sizes", "feature_weights",
        "n_clusters", "n_iter", "history", "stop_reason",
    )
}  # fmt: skip


@dataclasses.dataclass(eq=False, repr=False)
class Model:
    """The result of `kmeans`. It also answers to the estimator's names, such as `cluster_centers_`."""

    #: In the units of X.
    centers: np.ndarray
    space: Space
    feature_names: list[str] | None
    #: The residual sum of squares (RSS) in the model's distance, over all rows and for each cluster.
    inertia: float
    cluster_inertia: np.ndarray
    cluster_sizes: np.ndarray
    #: The iterations of the winning run.
    history: list[Iteration]
    stop_reason: str
    #: Of the rows that were fitted. A saved model has none.
    labels: Any = None
    n_threads: int | None = None
    #: The total sample weight of each cluster's rows, which `partial_fit` goes on from.
    cluster_weights: np.ndarray | None = None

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

    def __repr__(self) -> str:
        return f"Model(n_clusters={self.n_clusters}, n_features={self.space.d}, inertia={self.inertia:.7g})"

    def place(self, X: Any, sample_weight: Any = None) -> Points:
        """X in the model's space, once it is known to have the model's columns."""
        source = open_source(X, sample_weight)
        if source.shape[1] != self.space.d:
            raise ValueError(
                f"X has {source.shape[1]} features, but KMeans is expecting {self.space.d} features as input."
            )
        if source.names and self.feature_names and source.names != self.feature_names:
            raise ValueError(f"Expected the columns {self.feature_names}, in that order; got {source.names}.")
        check_size(source)
        return source.place(self.space)

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre, the lowest index on a tie."""
        with limit_threads(self.n_threads):
            return self.place(X).nearest(self.space.internal(self.centers))

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre; for cosine, 1 - cos. float32 for float32 rows."""
        with limit_threads(self.n_threads):
            source = open_source(X)
            check_table(source, len(self.centers))
            return self.place(source).distances(self.space.internal(self.centers), source.dtype)

    def score(self, X: Any, sample_weight: Any = None) -> float:
        """Minus the RSS of X."""
        with limit_threads(self.n_threads):
            return -self.space.inertia(self.place(X, sample_weight).rss(self.space.internal(self.centers)))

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
            share_out(team_for(8 * table.size), table, labels, self.space.is_cosine, nudge)
        return table

    def save(self, path: Destination, **attached: Any) -> None:
        """Write a file that `fastkm.load` reads. `attached` are the fields of the object that holds this model."""
        space = self.space
        fields = {
            "metric": space.metric,
            "columns": self.feature_names,
            "unit": space.unit,
            "stop_reason": self.stop_reason,
            "centers": self.centers.astype(space.dtype, copy=False),
            "feature_weights": space.feature_weights,
            "inertia": np.array([self.inertia], np.float64),  # JSON has no number for one that overflowed.
            "cluster_inertia": np.asarray(self.cluster_inertia, np.float64),
            "cluster_sizes": np.asarray(self.cluster_sizes, np.int64),
            "history": np.array(self.history, np.float64).reshape(-1, len(Iteration._fields)),
        }
        optional = {"offsets": space.offsets, "divisors": space.divisors, "cluster_weights": self.cluster_weights}
        write_fields(path, fields | {name: array for name, array in optional.items() if array is not None} | attached)
