"""The silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster than to the next."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.gaps import GappedPoints
from fastkm.backends.dense.points import DensePoints
from fastkm.backends.projection import coordinates
from fastkm.core.hints import FeatureWeights, Matrix, Metric, Missing, SampleWeight, Scale, Seed
from fastkm.core.validation import as_generator, check_count
from fastkm.fitting.sampling import Sample, gather, sample_by_cluster, sampler_around
from fastkm.kernels.dense.silhouette import BLOCK, cluster_distances
from fastkm.kernels.simd.memory import aligned
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import pool_for, spans

from .labelled import check_cluster_count, counted_rows, membership_matrix, place_labelled

_BLOCK_CELLS = 1 << 22


def silhouette(
    X: Matrix,
    labels: ArrayLike,
    *,
    sample_size: int | None = None,
    random_state: Seed = None,
    sample_weight: SampleWeight = None,
    feature_weights: FeatureWeights = None,
    scale: Scale | None = None,
    metric: Metric = "euclidean",
    missing: Missing = "error",
) -> float:
    """The rows' mean silhouette, from -1 to 1. Higher is better.

    It is exact, in time proportional to n², unless `sample_size` asks for an estimate from about that many rows.

    Parameters
    ----------
    X : array, dataframe or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Each row's cluster, as a number or as text.
    sample_size : int, optional
        With it, X may also be on disk or in Dask.
    random_state, sample_weight, feature_weights, scale, metric, missing
        As for `fastkm.kmeans`. Give those of the fit, to judge it in its own distance.

    Returns
    -------
    float

    Examples
    --------
    >>> round(fastkm.metrics.silhouette([[0], [2], [10], [12]], [0, 0, 1, 1]), 3)
    0.798
    """
    points, codes = place_labelled(X, labels, sample_weight, feature_weights, scale, metric, missing)
    if sample_size is None:
        local, codes = counted_rows(points, codes)
        sample = Sample(local, np.arange(local.n), np.ones(local.n))
    else:
        check_count("sample_size", sample_size, " or None")
        sample = sample_by_cluster(points, codes, sample_size, as_generator(random_state))
        codes = np.unique(codes[sample.indices], return_inverse=True)[1]
        check_cluster_count(codes, sample.points.n)
    return _mean_silhouette(sample, codes, *_mean_distances(sample.points, codes))


def silhouette_samples(
    X: Matrix,
    labels: ArrayLike,
    *,
    feature_weights: FeatureWeights = None,
    scale: Scale | None = None,
    metric: Metric = "euclidean",
    missing: Missing = "error",
) -> np.ndarray:
    """Each row's exact silhouette. It is 0 for a cluster's only row, and for cosine, for a row of zeros.

    Parameters
    ----------
    X : array, dataframe or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Each row's cluster, as a number or as text.
    feature_weights, scale, metric, missing
        As for `fastkm.kmeans`. Give those of the fit, to judge it in its own distance.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> fastkm.metrics.silhouette_samples([[0], [2], [10], [12]], [0, 0, 1, 1]).round(2)
    array([0.82, 0.78, 0.78, 0.82])
    """
    points, codes = place_labelled(X, labels, None, feature_weights, scale, metric, missing)
    local, codes = counted_rows(points, codes)
    result = np.zeros(points.n)
    result[cast(LocalPoints, points).positive()[0]] = _silhouettes(
        codes, local.weights, local.weights, *_mean_distances(local, codes)
    )
    return result


class SampledSilhouette:
    """The silhouette of many clusterings of the same rows, from one sample's distances."""

    def __init__(self, points: Points, finest: np.ndarray, size: int, rng: np.random.Generator) -> None:
        """`finest` are the centres of the clustering with the most clusters."""
        self._sample = gather(points, sampler_around(points, finest, size, rng))
        self._distances = np.hstack([part for _, part in _distance_blocks(self._sample.points)])

    def __call__(self, centers: np.ndarray) -> float:
        """NaN where the sample has only one cluster."""
        codes = np.unique(self._sample.points.nearest(centers), return_inverse=True)[1]
        if not codes.any():
            return np.nan
        means = membership_matrix(codes, self._sample.points.weights) @ self._distances
        return _mean_silhouette(self._sample, codes, *_own_and_other(means, codes))


def _mean_silhouette(sample: Sample, codes: np.ndarray, own: np.ndarray, other: np.ndarray) -> float:
    weights = sample.points.weights
    # A row of weight 3 has two copies at distance 0. A sampled row stands for other rows, not for copies.
    selves = np.where(sample.probabilities == 1, np.minimum(weights, 1), weights)
    return float(np.average(_silhouettes(codes, weights, selves, own, other), weights=weights))


def _silhouettes(
    codes: np.ndarray, weights: np.ndarray, selves: np.ndarray, own: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """`own` still counts each row's distance to itself, with the weight in `selves`."""
    cluster_weights = np.bincount(codes, weights)[codes]
    with np.errstate(divide="ignore", invalid="ignore"):
        own = own * (cluster_weights / (cluster_weights - selves))
        return np.nan_to_num((other - own) / np.maximum(own, other))


def _mean_distances(points: LocalPoints, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean distance to its own cluster, and the least to another, in any one unit."""
    if isinstance(points, DensePoints):
        return _dense_mean_distances(points, codes)
    members = membership_matrix(codes, points.weights)
    parts = [_own_and_other(members @ part, codes[block]) for block, part in _distance_blocks(points)]
    own, other = np.hstack(parts)
    return own, other


def _distance_blocks(points: LocalPoints) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Consecutive blocks of rows, each with distances[row, row of the block]."""
    blocks = np.array_split(np.arange(points.n), min(points.n, 1 + points.n**2 // _BLOCK_CELLS))
    if isinstance(points, DensePoints):
        yield from ((block, points.distances(points.values(block), np.float64)) for block in blocks)
        return
    if isinstance(points, GappedPoints):
        yield from _partial_distance_blocks(points, blocks)
        return
    rows = coordinates(points)
    norms = rows.multiply(rows).sum(axis=1)
    for block in blocks:
        squares = np.maximum(norms[:, None] + norms[block] - 2 * (rows @ rows[block].T).toarray(), 0)
        squares[block, np.arange(len(block))] = 0
        yield block, np.sqrt(squares) if points.space.objective.takes_root else squares


def _partial_distance_blocks(points: GappedPoints, blocks: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Distances over the cells that two rows share, scaled up to all columns (Dixon, 1979).

    Two rows that share no cell are as far apart as two rows are on average.
    """
    is_used = points.space.weights[: points.space.d] > 0
    is_present = (~np.isnan(points.source.X[:, is_used])).astype(np.float64)
    rows = coordinates(points)[:, is_used]
    rows = (rows - rows.mean(axis=0)) * is_present
    powers = rows * rows
    typical = 2 * (powers.sum(axis=0) / np.maximum(is_present.sum(axis=0), 1)).sum()
    for block in blocks:
        shared = is_present @ is_present[block].T
        squares = np.maximum(powers @ is_present[block].T + is_present @ powers[block].T - 2 * rows @ rows[block].T, 0)
        squares = np.where(shared > 0, squares * (rows.shape[1] / np.maximum(shared, 1)), typical)
        squares[block, np.arange(len(block))] = 0
        yield block, np.sqrt(squares)


def _own_and_other(means: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From means[cluster, row], which this overwrites."""
    places = codes, np.arange(len(codes))
    own = means[places]
    means[places] = np.inf
    return own, means.min(axis=0)


def _dense_mean_distances(points: LocalPoints, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, weights, sizes = coordinates(points), points.weights, np.bincount(codes)
    n, d = rows.shape
    starts = np.concatenate([[0], np.cumsum(-(-sizes // LANES))])
    places = np.empty(n, np.intp)
    places[np.argsort(codes, kind="stable")] = np.arange(n) + np.repeat(
        LANES * starts[:-1] - (np.cumsum(sizes) - sizes), sizes
    )
    panel, lane = np.divmod(places, LANES)
    panels, shares = aligned((starts[-1], d + 2, LANES), np.float64), aligned((starts[-1], LANES), np.float64)
    squares = np.einsum("ij,ij->i", rows, rows)
    panels[panel, :d, lane], panels[:, d], panels[panel, d + 1, lane] = -2 * rows, 1, squares
    rows, shares[panel, lane] = np.c_[rows, squares, np.ones(n)], weights / np.bincount(codes, weights)[codes]
    own, other = np.empty(n), np.full(n, np.inf)
    work = n * shares.size * (d + 16) / 8
    pool, root = pool_for(work), points.space.objective.takes_root
    for span in spans(-(-n // BLOCK), work, pool):
        cluster_distances(pool, rows, codes, panels, shares, starts, root, own, other, *span)
    return own, other
