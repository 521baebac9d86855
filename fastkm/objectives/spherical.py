"""Spherical k-means (Dhillon and Modha, 2001), for `metric="cosine"`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .means import Objective
from .space import Space

if TYPE_CHECKING:
    from fastkm.backends.base import Points
    from fastkm.backends.totals import Totals
    from fastkm.core.moments import Moments


class Spherical(Objective):
    """Minimise the sum of 1 - cos. For unit vectors that is half the squared distance, so the same kernels serve."""

    metric = "cosine"
    centers_are_means = False
    normalizes_rows = True
    may_rescale = False
    cost_factor = 0.5
    takes_root = False

    def project(self, centers: np.ndarray, space: Space) -> None:
        largest = np.maximum(centers.max(axis=1), -centers.min(axis=1))
        centers /= np.where(largest > 0, largest, 1)[:, None]  # So that no square overflows.
        lengths = np.sqrt(space.squared_norms(centers))
        # A start without a direction gets one. At the origin it would seem nearer than any centre beyond 60 degrees.
        centers[lengths == 0, : space.d] = 1
        centers /= np.where(lengths > 0, lengths, np.sqrt(space.weights.sum()))[:, None]

    def check_centers(self, centers: np.ndarray, space: Space) -> None:
        if not (centers[:, space.feature_weights > 0] != 0).any(axis=1).all():
            raise ValueError('Expected each centre to have a direction for metric="cosine", but one is all zeros.')

    def mean_variance(self, points: "Points", moments: "Moments") -> float:
        space = points.space
        totals = points.assigner(1).step(space.pad(np.zeros((1, 1))))
        mean = space.pad(totals.sums.sum(axis=1)[:, : space.d] / totals.weights[0])
        return max(0.0, 1 - float(space.squared_norms(mean)[0])) / space.d

    def column_variances(self, space: Space, moments: "Moments") -> np.ndarray:
        """As if all rows had the same length."""
        with np.errstate(all="ignore"):
            return moments.variance / (space.weights[: space.d] * (moments.variance + moments.mean**2)).sum()

    def rounding_rss(self, totals: "Totals", space: Space) -> float:
        return (2 * float(np.finfo(space.dtype).eps)) ** 2 * totals.weights.sum()

    def mean_over_center(self, cluster_rss: np.ndarray, cluster_weights: np.ndarray) -> Any:
        """It is the rows' mean cosine with their centre."""
        return 1 - cluster_rss / (2 * np.where(cluster_weights > 0, cluster_weights, 1))
