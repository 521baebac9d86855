"""Indices that compare the scatter within clusters to that between their means."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkm.backends.base import LocalPoints
from fastkm.backends.dense.gaps import GappedPoints
from fastkm.backends.dense.points import DensePoints, DenseSource
from fastkm.backends.projection import coordinates
from fastkm.core.hints import FeatureWeights, Matrix, Metric, Missing, SampleWeight, Scale
from fastkm.objectives.space import Space

from .labelled import counted_rows, membership_matrix, place_labelled, row_count

_BLOCK_CELLS = 1 << 22


def _scatter(points: LocalPoints, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The clusters' means, as internal centres, the weights behind them, and each row's squared distance to its own."""
    space, k, weights = points.space, int(codes.max()) + 1, np.bincount(codes, points.weights)[:, None]
    if isinstance(points, DensePoints | GappedPoints):
        totals = points.totals_of(np.arange(points.n), codes, points.values(np.zeros(k, np.intp)))
        sums, weights = totals.sums.sum(axis=1)[:, : space.d], totals.weights_by_cell[:, : space.d]
        means = np.where(weights > 0, sums / np.where(weights > 0, weights, 1), sums.sum(axis=0) / weights.sum(axis=0))
    else:
        gains = np.sqrt(space.weights[: space.d])
        means = (membership_matrix(codes, points.weights) @ coordinates(points)).toarray() / np.where(gains, gains, 1)
    means = space.pad(means)
    return means, weights, points.own_distances(means, codes.astype(np.int32))


def variance_ratio(between: Any, within: Any, n_rows: float, k: Any) -> Any:
    return between / within * (n_rows - k) / (k - 1)


def calinski_harabasz(
    X: Matrix,
    labels: ArrayLike,
    *,
    sample_weight: SampleWeight = None,
    feature_weights: FeatureWeights = None,
    scale: Scale | None = None,
    metric: Metric = "euclidean",
    missing: Missing = "error",
) -> float:
    """The variance between clusters over that within them. Higher is better; 1 if nothing varies within.

    Parameters
    ----------
    X : array, dataframe or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Each row's cluster, as a number or as text.
    sample_weight, feature_weights, scale, metric, missing
        As for `fastkm.kmeans`. Give those of the fit, to judge it in its own distance.

    Returns
    -------
    float

    Examples
    --------
    >>> fastkm.metrics.calinski_harabasz([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    points, codes = counted_rows(*place_labelled(X, labels, sample_weight, feature_weights, scale, metric, missing))
    means, weights, squares = _scatter(points, codes)
    cluster_weights, within = np.bincount(codes, points.weights), (squares * points.weights).sum()
    means = (means - means[0])[:, : points.space.d]
    means -= (weights * means).sum(axis=0) / weights.sum(axis=0)
    between = (weights * means * means).sum(axis=0) @ points.space.weights[: points.space.d]
    return (
        float(variance_ratio(between, within, row_count(cluster_weights.sum(), points.n), len(means)))
        if within
        else 1.0
    )


def davies_bouldin(
    X: Matrix,
    labels: ArrayLike,
    *,
    sample_weight: SampleWeight = None,
    feature_weights: FeatureWeights = None,
    scale: Scale | None = None,
    metric: Metric = "euclidean",
    missing: Missing = "error",
) -> float:
    """The mean, over clusters, of the worst ratio of two clusters' radii to their distance. Lower is better.

    Parameters
    ----------
    X : array, dataframe or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Each row's cluster, as a number or as text.
    sample_weight, feature_weights, scale, metric, missing
        As for `fastkm.kmeans`. Give those of the fit, to judge it in its own distance.

    Returns
    -------
    float

    Examples
    --------
    >>> fastkm.metrics.davies_bouldin([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    points, codes = counted_rows(*place_labelled(X, labels, sample_weight, feature_weights, scale, metric, missing))
    means, _, squares = _scatter(points, codes)
    radii = np.bincount(codes, np.sqrt(squares) * points.weights) / np.bincount(codes, points.weights)
    k, d = len(means), points.space.d
    internal, worst = Space(points.space.weights[:d]), np.empty(k)
    for block in np.array_split(np.arange(k), 1 + k * k // _BLOCK_CELLS):
        apart = DenseSource(means[block, :d]).bind(internal).distances(internal.internal(means[:, :d]), np.float64)
        worst[block] = ((radii[block, None] + radii) / np.where(apart > 0, apart, np.inf)).max(axis=1)
    return float(worst.mean())
