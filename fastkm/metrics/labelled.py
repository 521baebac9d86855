"""Rows and their labels, checked for the metrics."""

from typing import Any

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.core.validation import as_codes
from fastkm.options import Options
from fastkm.problem import Problem


def place_labelled(
    X: Any, labels: Any, sample_weight: Any, feature_weights: Any, scale: str | None, metric: str, missing: str
) -> tuple[Points, np.ndarray]:
    options = Options(
        feature_weights=feature_weights, scale=scale, metric=metric, missing=missing, tol=0, random_state=0
    )
    points = Problem(X, sample_weight, options).points
    return points, as_codes(labels, points.n, "labels")


def counted_rows(points: Points, codes: np.ndarray) -> tuple[LocalPoints, np.ndarray]:
    """The rows of positive weight, and their labels numbered afresh."""
    if not isinstance(points, LocalPoints):
        raise ValueError(
            "Expected X in memory. For rows on disk or in Dask, use silhouette(..., sample_size=10_000), "
            "or the table of choose_k."
        )
    if points.n_positive < points.n:
        indices, weights = points.positive()
        points, codes = points.subset(indices, weights), np.unique(codes[indices], return_inverse=True)[1]
    check_cluster_count(codes, row_count(points.weights.sum(), points.n))
    return points, codes


def row_count(total_weight: float, n_positive: int) -> float:
    """Whole weights count as repeated rows; weights that average under 1 only say which rows matter more."""
    return max(float(total_weight), n_positive)


def check_cluster_count(codes: np.ndarray, n_rows: float) -> None:
    k = codes.max() + 1
    if not 1 < k < n_rows:
        raise ValueError(f"Expected at least 2 clusters, and fewer clusters than rows; got {k} for {n_rows:g} rows.")


def membership_matrix(codes: np.ndarray, weights: np.ndarray) -> Any:
    """A sparse [cluster, row] matrix that turns values by row into weighted means by cluster."""
    from scipy.sparse import csc_array

    shares = weights / np.bincount(codes, weights)[codes]
    return csc_array((shares, codes, np.arange(len(codes) + 1)))
