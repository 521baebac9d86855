"""The null reference: what the RSS would be if the data had its shape but no clusters.

It is a uniform box with exactly the covariance of a sample of the data, after the gap statistic
(Tibshirani, Walther and Hastie, 2001). k-means divides a box more profitably than a Gaussian or a
ball, so those pass as noise too. Wide data is compared on its leading principal axes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.points import DenseSource
from fastkm.backends.projection import coordinates, project
from fastkm.fitting.driver import Rules
from fastkm.fitting.sampling import coreset
from fastkm.fitting.seeding.plusplus import plusplus_centers
from fastkm.metrics.labelled import row_count
from fastkm.objectives.space import Space

from . import shape
from .sweep import KSweep

_ROWS = 3000
_ROWS_PER_CLUSTER = 24
_MOST_AXES, _MOST_SKEWNESS_AXES = 48, 4
# With fewer rows for each axis, whitening would leave nothing random in the box.
_ROWS_PER_AXIS = 10
# The reference's curve is smooth beyond the first few k, so it is fitted at steps of this ratio.
_STEP = 1.2
# A poor optimum of the reference would pass for structure in the data. Each k gets this many starts over k.
_STARTS = 20
_MOST_ITERATIONS, _TOLERANCE = 100, 2e-5


class Gaps(NamedTuple):
    #: The logarithm of the reference's RSS over the data's, for each k.
    sizes: np.ndarray
    #: The standard error of that, if the data is noise.
    errors: np.ndarray
    #: The reference's mean squared distance minus the data's, in internal units.
    excesses: np.ndarray


class Reference:
    """A sample of the data without its outliers, and the box that it is compared with."""

    def __init__(self, points: Points, largest: int, rng: np.random.Generator) -> None:
        sample = coreset(points, min(largest, _MOST_AXES), max(_ROWS, _ROWS_PER_CLUSTER * largest), rng).points
        self.n_rows = points.n_positive
        self.sample = sample = shape.without_outliers(sample, row_count(sample.weights.sum(), self.n_rows))
        self._rng, self._shares = rng, sample.weights / sample.weights.sum()
        rows = coordinates(sample)
        #: The mean squared distance that rounding to discrete values hides.
        self.rounding_variance, self.is_independent_grid = 0.0, False
        if not sample.is_sparse:
            steps = shape.resolutions(rows, self._shares)
            if 0 < np.count_nonzero(steps) <= _MOST_AXES:
                self.is_independent_grid = shape.is_independent_grid(rows, self._shares, steps)
            # A rating stands for an interval. Taken as it is, every point of the grid would be a perfect cluster.
            rows += steps * rng.uniform(-0.5, 0.5, rows.shape)
            self.rounding_variance = float(steps @ steps) / 12
        self._scores, axes, variances = project(rows, self._shares, np.clip(sample.n // _ROWS_PER_AXIS, 2, _MOST_AXES))
        self._total = variances.sum()
        self._box = _box(self._shares, variances, rng)
        objective = points.space.objective
        self._is_on_sphere = objective.normalizes_rows or bool(objective.embedded_width)
        if self._is_on_sphere and len(variances) == np.count_nonzero(points.space.weights):
            first = sample.values(np.zeros(1, np.intp)) * np.sqrt(points.space.weights)
            self._box = self._box + (first[:, : len(axes)] @ axes - self._scores[0])
            self._box /= np.linalg.norm(self._box, axis=1, keepdims=True)

    @property
    def is_skewed(self) -> bool:
        # On a sphere, the last axis only shows the curvature.
        n_axes = min(_MOST_SKEWNESS_AXES, np.count_nonzero(self.sample.space.weights) - self._is_on_sphere)
        return shape.is_skewed(self._scores[:, :n_axes], self._shares)

    def midpoint_density(self, centers: np.ndarray) -> float:
        return shape.midpoint_density(self._scores, self._shares, self._codes(centers), self.n_rows)

    def gaps(self, centers: Sequence[np.ndarray]) -> Gaps:
        """For sets of centres of ascending size, the first of size 1."""
        ks = np.array([len(each) for each in centers])
        if not self._total > 0 or ks[-1] == 1:
            return Gaps(np.zeros(len(ks)), np.ones(len(ks)), np.zeros(len(ks)))
        fitted, logs, errors = self._curve(ks)
        # A cluster of outliers has no row here, so the box gets one cluster fewer.
        used, left = np.transpose([self._share_left(self._codes(each)) for each in centers])
        logs, errors = (np.interp(np.log(used), np.log(fitted), values) for values in (logs, errors))
        return Gaps(logs - np.log(np.maximum(left, 1e-15)), errors, (np.exp(logs) - left) * self._total)

    def _codes(self, centers: np.ndarray) -> np.ndarray:
        """The sample's labels, renumbered so that no cluster is empty."""
        return np.unique(self.sample.nearest(centers), return_inverse=True)[1]

    def _share_left(self, codes: np.ndarray) -> tuple[int, float]:
        """The number of clusters, and the share of the variance on the axes that lies within them."""
        means, cluster_shares = shape.cluster_means(self._scores, self._shares, codes)
        return len(means), 1 - float(cluster_shares @ np.square(means).sum(axis=1)) / self._total

    def _curve(self, ks: np.ndarray) -> tuple[list[int], np.ndarray, np.ndarray]:
        """Some k; the logarithm of the share of the box's variance that each leaves; and its standard error."""
        fitted = [1]
        for k, following in zip(ks[1:], [*ks[2:], np.inf], strict=True):
            if following > _STEP * fitted[-1]:
                fitted.append(int(k))
        box, width = self._box, self._box.shape[1]
        points: LocalPoints = DenseSource(box, self.sample.weights).bind(Space(np.ones(width)))
        sweep = KSweep(points, fitted, Rules(_MOST_ITERATIONS, _TOLERANCE * self._total / width), self._rng)
        for k in fitted[1:]:
            for _ in range(_STARTS // k):
                sweep.offer(plusplus_centers(points, k, self._rng))
        sweep.propagate(2)
        centers = [sweep.best(k).centers for k in fitted]
        squares = np.stack([points.own_distances(each, points.nearest(each)) for each in centers], axis=1)
        left = np.maximum(self._shares @ squares, 1e-15 * self._total)
        # The variances are matched exactly, so whatever they explain of a row's RSS is not noise.
        known = np.c_[np.ones(len(box)), np.square(box / np.abs(box).max(axis=0))]
        noise = squares - known @ np.linalg.lstsq(known.T @ known, known.T @ squares, rcond=None)[0]
        spare = np.maximum(len(box) - known.shape[1] - np.array(fitted), 1) / len(box)
        errors = np.sqrt(2 * np.square(self._shares) @ np.square(noise) / spare) / left
        # With few rows for each cluster, the luck of where they can be divided adds to that.
        errors *= 1 + 6 * np.array(fitted) / len(box)
        return fitted, np.log(left / left[0]), errors


def _box(shares: np.ndarray, variances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform rows, whitened so that their weighted covariance is exactly diag(variances)."""
    # One value from each of n strata of each axis keeps the box's own luck out of the gaps.
    box = rng.permuted(np.tile(np.arange(len(shares), dtype=float)[:, None], len(variances)), axis=0)
    box -= shares @ box
    spreads, axes = np.linalg.eigh(box.T @ (box * shares[:, None]))
    return box @ (axes / np.sqrt(np.maximum(spreads, 1e-300)) @ axes.T * np.sqrt(variances))
