"""Each row's cluster and its distance from the centre, without a rows × clusters array."""

import dataclasses
from typing import Any

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.core.spill import release, spillable_array, write_rows
from fastkm.models.model import Model

_BLOCK_CELLS = 1 << 21


@dataclasses.dataclass
class Labelling:
    labels: np.ndarray
    distances: np.ndarray
    sizes: np.ndarray
    cluster_inertia: np.ndarray


def label_rows(model: Model, X: Any) -> Labelling:
    """X is an array, which may be on disk, or a sparse matrix. Distances are those of `transform`."""
    (n, d), k, space = X.shape, model.n_clusters, model.space
    result = Labelling(
        spillable_array((n,), np.int32), spillable_array((n,), np.float64), np.zeros(k, np.int64), np.zeros(k)
    )
    centers, is_dense = space.internal(model.centers), isinstance(X, np.ndarray)
    step = max(1, _BLOCK_CELLS // d) if is_dense else n
    for start in range(0, n, step):
        part = slice(start, start + step)
        points = model.bind(np.array(X[part]) if is_dense else X)
        assert isinstance(points, LocalPoints)
        labels = points.nearest(centers)
        squares = points.own_distances(centers, labels)
        squares[points.directionless] = 0
        result.sizes += np.bincount(labels, minlength=k)
        with np.errstate(over="ignore"):
            result.cluster_inertia += space.inertia(np.bincount(labels, squares, k))
            distances = space.distances(squares)
        distances[points.directionless] = 1
        write_rows(result.labels, start, labels)
        write_rows(result.distances, start, distances)
        if is_dense:
            release(X[part])
    return result


def numbered_by_size(model: Model, X: Any) -> tuple[Model, Labelling]:
    """The same clusters with the largest first. Of equal ones, the centre with the lowest first value leads."""
    sizes = model.cluster_sizes
    while True:
        order = np.lexsort((model.centers[:, 0], -sizes))
        model = dataclasses.replace(model, centers=model.centers[order], labels=None, cluster_weights=None)
        labelling = label_rows(model, X)
        sizes = labelling.sizes
        # A row midway between two centres goes to the lower number, which can change the order again.
        if (np.diff(sizes) <= 0).all():
            model.cluster_sizes, model.cluster_inertia = sizes, labelling.cluster_inertia
            return model, labelling
