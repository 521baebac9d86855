"""The objective of ordinary k-means, which is also the interface that every other objective overrides."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from fastkm.backends.base import LocalPoints, LocalSource, Points
    from fastkm.backends.totals import Totals, Update
    from fastkm.core.memory import MemoryPlan
    from fastkm.core.moments import Moments

    from .space import Space


class Objective:
    """Minimise the RSS: each row goes to its nearest centre, and each centre to the mean of its rows.

    An objective is immutable, and is pickled to reach Dask's workers. All arrays here are in internal units.
    """

    #: The values of the options of these names.
    metric, missing = "euclidean", "error"
    #: The ways of reaching a lower optimum that are valid: those of `fitting/moves/`, and the trainer.
    moves = frozenset({"breathing", "hartigan", "relocation", "swaps", "training"})
    #: Whether a centre is the plain mean of its rows, so that a row's share can be taken out of it.
    centers_are_means = True
    #: Whether a row counts only towards its nearest centre, so that a run is over once no label changes.
    has_hard_clusters = True
    #: Whether rows and centres are scaled to unit length.
    normalizes_rows = False
    #: Whether X and the feature weights may be multiplied by constants, to keep squares within float64.
    may_rescale = True
    #: The reported cost of a row, over its internal squared distance.
    cost_factor = 1.0
    #: Whether the reported distance is the root of the cost, and not the cost itself.
    takes_root = True
    #: If the kernels see rows and centres in other coordinates than those of X, how many. See `embed`.
    embedded_width: int | None = None

    def bind(self, source: "LocalSource", space: "Space", algorithm: str, memory: "MemoryPlan") -> "LocalPoints":
        """A block of rows with the assigner for this objective. Disk and Dask call it for each of their blocks."""
        return source.euclidean_points(space, algorithm, memory)

    def update(self, totals: "Totals", centers: np.ndarray, space: "Space") -> "Update":
        """The best centres for the clusters of an assignment."""
        return totals.means(centers, space)

    def project(self, centers: np.ndarray, space: "Space") -> None:
        """Move each centre, in place, to the nearest one that the objective allows."""

    def embed(self, rows: np.ndarray) -> np.ndarray:
        """Rows or centres in the units of X, in the coordinates that the kernels see."""
        return rows

    def unembed(self, centers: np.ndarray) -> np.ndarray:
        return centers

    def distances(self, internal: np.ndarray, space: "Space") -> np.ndarray:
        """Internal squared distances as `transform` reports them."""
        return (np.sqrt(internal) if self.takes_root else internal) * space.distance_factor

    def check_width(self, n_features: int) -> None:
        """Refuse rows with a number of columns that makes no sense."""

    def check_centers(self, centers: np.ndarray, space: "Space") -> None:
        """Refuse a user's centres, in the units of X, that cannot be projected."""

    def mean_variance(self, points: "Points", moments: "Moments") -> float:
        """The columns' mean variance under the feature weights, which `tol` is relative to."""
        space = points.space
        return float((space.weights[: space.d] * moments.variance).sum()) / space.d

    def column_variances(self, space: "Space", moments: "Moments") -> np.ndarray:
        """Of the rows as the kernels see them. A rough value will do."""
        return moments.variance

    def contrasts(self, totals: "Totals", space: "Space", moments: "Moments") -> np.ndarray:
        """[cluster, feature]: its mean minus the overall mean, in standard deviations; 0 where it has no cell."""
        sums, weights = totals.sums.sum(axis=1)[:, : space.d], totals.weights_by_cell[:, : space.d]
        with np.errstate(invalid="ignore", divide="ignore"):
            deviations = 1.0 if self.normalizes_rows else np.sqrt(moments.variance) * (space.unit / moments.unit)
            differences = sums / weights - sums.sum(axis=0) / weights.sum(axis=0)
            return np.where((weights > 0) & (deviations > 0), differences / deviations, 0)

    def rounding_rss(self, totals: "Totals", space: "Space") -> float:
        """The RSS that rounding leaves when every row lies on its centre."""
        return 0.0

    def mean_over_center(self, cluster_rss: np.ndarray, cluster_weights: np.ndarray) -> Any:
        """The factor that turns each converged centre into the mean of its rows."""
        return np.ones(len(cluster_rss))
