"""Each row's cluster and its distance from the centre, without a rows × clusters array."""

import dataclasses
from typing import Any, cast

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.core.spill import release, spillable_array, write_rows
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model

_BLOCK_CELLS = 1 << 21
_OF_EACH_CLUSTER = "cluster_inertia", "cluster_sizes", "cluster_weights", "present_shares", "scaled_prices"


@dataclasses.dataclass
class Labelling:
    #: A row in no cluster has label -1 and distance NaN.
    labels: np.ndarray
    distances: np.ndarray
    sizes: np.ndarray
    cluster_inertia: np.ndarray


def label_rows(model: Model, X: Any, unusable: np.ndarray, given: np.ndarray | None = None) -> Labelling:
    """X is an array, which may be on disk, or a sparse matrix. `unusable` are ascending indices of its rows.

    `given` are the labels of a fit with limits on the sizes, which no rule for single rows reproduces.
    """
    (n, d), k, objective = X.shape, model.n_clusters, model.space.objective
    result = Labelling(
        spillable_array((n,), np.int32), spillable_array((n,), np.float64), np.zeros(k, np.int64), np.zeros(k)
    )
    is_dense = isinstance(X, np.ndarray)
    step = max(1, _BLOCK_CELLS // d) if is_dense else n
    for start in range(0, n, step):
        block = np.asarray(X[start : start + step]) if is_dense else X
        in_memory = np.array(block) if isinstance(X, np.memmap) else block
        labels, distances = _place(model, in_memory, None if given is None else np.array(given[start : start + step]))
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


def _place(model: Model, X: Any, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The labels, unless they are given, and the distances to their centres."""
    if model.prices is None:
        labels, distances = model.nearest(X)
        return labels[:, 0], distances[:, 0]
    labels = model.predict(X) if labels is None else labels
    with limit_threads(model.n_threads):
        points, space = cast(LocalPoints, model.bind(X)), model.space
        distances = space.distances(points.own_distances(space.internal(model.centers), np.maximum(labels, 0)))
    distances[points.directionless] = 1
    return labels, distances


def label_fit(model: Model, X: Any, unusable: np.ndarray) -> Labelling:
    """The fitted rows under the model's present numbers. The model gets the same labels and sizes."""
    labelling = label_rows(model, X, unusable, None if model.prices is None else model.labels)
    model.labels, model.cluster_sizes = labelling.labels, labelling.sizes
    labelling.cluster_inertia = model.cluster_inertia  # This has the rows' weights.
    return labelling


def number_by_size(model: Model, X: Any, unusable: np.ndarray) -> Labelling:
    """Reorder the model's centres, the largest cluster first. Of equal ones, the lowest first value leads."""
    while True:
        _reorder(model, np.lexsort((model.centers[:, 0], -model.cluster_sizes)))
        labelling = label_fit(model, X, unusable)
        # A row midway between two centres goes to the lower number, which can change the order again.
        if (np.diff(labelling.sizes) <= 0).all():
            return labelling


def _reorder(model: Model, order: np.ndarray) -> None:
    """A model follows its centres by their values, but under limits two clusters may have the same centre."""
    labels, figures = model.labels, {name: getattr(model, name) for name in _OF_EACH_CLUSTER}
    model.centers = model.centers[order]
    for name, values in figures.items():
        setattr(model, name, None if values is None else values[order])
    if model.prices is not None:
        model.labels = np.append(np.argsort(order), -1).astype(np.int32)[labels]
