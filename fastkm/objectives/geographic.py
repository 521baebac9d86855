"""k-means on the globe, for `metric="geographic"`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastkm.backends.dense.points import DensePoints, DenseSource
from fastkm.backends.totals import Totals, Update
from fastkm.core.memory import MemoryPlan
from fastkm.core.validation import describe_column, not_finite_error

from .means import Objective
from .space import Space

if TYPE_CHECKING:
    from fastkm.backends.base import LocalPoints, LocalSource, Points
    from fastkm.core.moments import Moments

#: The Earth's mean radius in kilometres.
EARTH_RADIUS = 6371.0088
# Centres are rounded to this many decimals of a degree, a tenth of a micrometre. They then survive the way to
# unit vectors and back unchanged, so the labels of a fit are exact for the centres that it reports.
_DECIMALS = 12
_LIMITS = 90, 360
_PART_ROWS = 1 << 14


class Geographic(Objective):
    """Minimise the squared chords, in km², between places and their centres on a sphere.

    The chord grows with the distance along the surface, so the nearest centre is that of the haversine formula.
    Inside, a place is a unit vector in three dimensions, and the Euclidean kernels serve.
    """

    metric = "geographic"
    moves = frozenset({"breathing", "relocation", "swaps"})
    centers_are_means = False
    may_rescale = False
    cost_factor = EARTH_RADIUS**2
    embedded_width = 3

    def __init__(self, missing: str = "error") -> None:
        self.missing = missing

    def embed(self, rows: np.ndarray) -> np.ndarray:
        vectors = np.empty((len(rows), 3))
        for first in range(0, len(rows), _PART_ROWS):
            part = slice(first, first + _PART_ROWS)
            latitude, longitude = np.radians(np.array(rows[part].T, np.float64, order="C"))
            radius = np.cos(latitude)
            vectors[part].T[:] = radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)
        return vectors

    def unembed(self, centers: np.ndarray) -> np.ndarray:
        x, y, z = np.array(centers[:, :3].T, order="C")
        return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T.round(_DECIMALS)

    def bind(self, source: "LocalSource", space: Space, algorithm: str, memory: MemoryPlan) -> "LocalPoints":
        if not isinstance(source, DenseSource):
            raise ValueError('Expected dense rows for metric="geographic", but X is sparse.')
        if source.shape[1] == self.embedded_width:  # A sample of rows that were embedded before.
            return GeographicPoints(source, space, algorithm, memory)
        unplaced = self._check_places(source.X, "X", source.names, source.first_row, self.missing == "ignore")
        embedded = DenseSource(self.embed(source.X))
        embedded.sample_weight = source.sample_weight
        points = GeographicPoints(embedded, space, algorithm, memory)
        if len(unplaced):
            embedded.X[unplaced], points.unplaced, points.sample_weight = 0, unplaced, points.weights.copy()
            points.sample_weight[unplaced] = 0
        return points

    def _check_places(
        self, rows: np.ndarray, name: str, names: list[str] | None = None, first_row: int = 0, may_lack: bool = False
    ) -> np.ndarray:
        """Refuse what is no place on the globe. Returns the rows that lack a coordinate."""
        is_valid = [(column >= -limit) & (column <= limit) for column, limit in zip(rows.T, _LIMITS, strict=True)]
        suspects = np.flatnonzero(~(is_valid[0] & is_valid[1]))
        cells = rows[suspects].astype(np.float64)
        for place, j in np.argwhere(np.abs(cells) > _LIMITS if may_lack else ~(np.abs(cells) <= _LIMITS))[:1]:
            value, i = cells[place, j], first_row + suspects[place]
            if not np.isfinite(value):
                raise not_finite_error(value, i, j, names, name)
            raise ValueError(
                f"{name} has {value:g} at row {i}, {describe_column(j, names)}; expected a "
                f"{('latitude', 'longitude')[j]} from -{_LIMITS[j]} to {_LIMITS[j]} degrees. "
                'With metric="geographic", the latitude comes first.'
            )
        return suspects

    def check_width(self, n_features: int) -> None:
        if n_features != 2:
            raise ValueError(
                f'Expected two columns, latitude and longitude, for metric="geographic"; got {n_features}.'
            )

    def check_centers(self, centers: np.ndarray, space: Space) -> None:
        self._check_places(centers, "centers")

    def project(self, centers: np.ndarray, space: Space) -> None:
        centers[:, :3] = self.embed(self.unembed(centers))

    def update(self, totals: Totals, centers: np.ndarray, space: Space) -> Update:
        update = totals.means(centers, space.with_dtype(np.float64))
        means = space.project_centers(update.centers)
        return update._replace(centers=means, shift=float(space.squared_norms(means - centers).sum()))

    def distances(self, internal: np.ndarray, space: Space) -> np.ndarray:
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(np.sqrt(internal) / 2, 1))

    def mean_variance(self, points: "Points", moments: "Moments") -> float:
        """From the degrees' variances where the places lie close together, since a sphere is locally flat."""
        latitude, longitude = moments.variance / moments.unit**2 * np.radians(1) ** 2
        if longitude < 0.1:
            return float(latitude + longitude * np.cos(np.radians(moments.mean[0] / moments.unit)) ** 2) / 3
        totals = points.assigner(1).step(points.space.pad(np.zeros((1, 1))))
        return max(0.0, 1 - float(np.square(totals.sums.sum(axis=1) / totals.weights[0]).sum())) / 3

    def column_variances(self, space: Space, moments: "Moments") -> np.ndarray:
        return np.zeros(space.d)

    def contrasts(self, totals: Totals, space: Space, moments: "Moments") -> np.ndarray:
        """Longitudes differ the short way round, so the spread is taken from the clusters and not from the degrees."""
        sums, weights = totals.sums.sum(axis=1), totals.weights
        differences = (self.unembed(sums) - self.unembed(sums.sum(axis=0, keepdims=True)) + 180) % 360 - 180
        variances = (weights @ differences**2 + np.degrees(1) ** 2 * totals.rss.sum() / 2) / (weights.sum() or 1)
        return differences * (weights > 0)[:, None] / np.sqrt(np.where(variances > 0, variances, np.inf))

    def rounding_rss(self, totals: Totals, space: Space) -> float:
        degrees = max(10.0**-_DECIMALS, 180 * float(np.finfo(space.dtype).eps))
        return float(np.radians(degrees) ** 2 * totals.weights.sum())

    def mean_over_center(self, cluster_rss: np.ndarray, cluster_weights: np.ndarray) -> Any:
        return 1 - cluster_rss / (2 * np.where(cluster_weights > 0, cluster_weights, 1))


class GeographicPoints(DensePoints):
    #: The rows that lack a coordinate. They have weight 0, label -1, and NaN for a distance.
    unplaced = np.zeros(0, np.intp)

    def final_labels(self, labels: np.ndarray) -> np.ndarray:
        if len(self.unplaced):
            labels = labels.copy()  # An assigner goes on from its own.
            labels[self.unplaced] = -1
        return labels

    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return super().own_distances(centers, np.maximum(labels, 0) if len(self.unplaced) else labels)

    def nearest_with_distances(self, centers: np.ndarray, m: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        labels, distances = super().nearest_with_distances(centers, m, dtype)
        labels[self.unplaced], distances[self.unplaced] = -1, np.nan
        return labels, distances

    def distances(self, centers: np.ndarray, dtype: Any) -> np.ndarray:
        """The kernel gives chords, which become arcs here."""
        table, step = np.empty((self.n, len(centers)), dtype), max(64, 16 * _PART_ROWS // len(centers))
        for first in range(0, self.n, step):
            part = DensePoints(DenseSource(self.source.X[first : first + step]), self.space, self.algorithm)
            chords = part.distances(centers, np.float64) / (2 * EARTH_RADIUS)
            table[first : first + step] = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords, 1))
        table[self.unplaced] = np.nan
        return table
