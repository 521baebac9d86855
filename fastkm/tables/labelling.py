"""Each row's cluster and its distance from the centre, without a rows × clusters array."""

import dataclasses
from typing import Any

import numpy as np

from fastkm.core.spill import release, spillable_array, write_rows
from fastkm.models.model import Model

_BLOCK_CELLS = 1 << 21


@dataclasses.dataclass
class Labelling:
    #: A row in no cluster has label -1 and distance NaN.
    labels: np.ndarray
    distances: np.ndarray
    sizes: np.ndarray
    cluster_inertia: np.ndarray


def label_rows(model: Model, X: Any, unusable: np.ndarray) -> Labelling:
    """X is an array, which may be on disk, or a sparse matrix. `unusable` are ascending indices of its rows."""
    (n, d), k, objective = X.shape, model.n_clusters, model.space.objective
    result = Labelling(
        spillable_array((n,), np.int32), spillable_array((n,), np.float64), np.zeros(k, np.int64), np.zeros(k)
    )
    is_dense = isinstance(X, np.ndarray)
    step = max(1, _BLOCK_CELLS // d) if is_dense else n
    for start in range(0, n, step):
        block = np.asarray(X[start : start + step]) if is_dense else X
        labels, distances = (
            part[:, 0] for part in model.nearest(np.array(block) if isinstance(X, np.memmap) else block)
        )
        labels[unusable[slice(*np.searchsorted(unusable, [start, start + step]))] - start] = -1
        if model.cutoff is not None:
            labels[distances > model.cutoff] = -1
        distances = np.where(labels < 0, np.nan, distances.astype(np.float64))
        with np.errstate(over="ignore"):
            costs = distances**2 if objective.takes_root else distances
        if is_dense and objective.normalizes_rows:
            costs = costs * block.any(axis=1)  # A row without a direction has no part in the RSS.
        result.sizes += np.bincount(labels + 1, minlength=k + 1)[1:]
        result.cluster_inertia += np.bincount(labels + 1, costs, k + 1)[1:]
        write_rows(result.labels, start, labels)
        write_rows(result.distances, start, distances)
        release(block)
    return result


def number_by_size(model: Model, X: Any, unusable: np.ndarray) -> Labelling:
    """Reorder the model's centres, the largest cluster first. Of equal ones, the lowest first value leads."""
    sizes = model.cluster_sizes
    while True:
        order = np.lexsort((model.centers[:, 0], -sizes))
        model.centers = model.centers[order]
        labelling = label_rows(model, X, unusable)
        sizes = model.cluster_sizes = labelling.sizes
        # A row midway between two centres goes to the lower number, which can change the order again.
        if (np.diff(sizes) <= 0).all():
            model.labels, labelling.cluster_inertia = labelling.labels, model.cluster_inertia
            return labelling
