"""The null reference: what the RSS would be if the data had its shape but no clusters.

It is a uniform box with exactly the covariance of a sample of the data, after the gap statistic
(Tibshirani, Walther and Hastie, 2001). k-means divides a box more profitably than a Gaussian or a
ball, so those pass as noise too. Wide data is compared on its leading principal axes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastkm.analysis.projection import coordinates, project
from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.points import DenseSource
from fastkm.fitting.driver import Rules
from fastkm.fitting.sampling import coreset
from fastkm.fitting.seeding.plusplus import plusplus_centers
from fastkm.objectives.space import Space

from .ladder import KSweep, threads_for

_ROWS = 3000
_ROWS_PER_CLUSTER = 24
_MOST_AXES = 48
# With fewer rows for each axis, whitening would leave nothing random in the box.
_ROWS_PER_AXIS = 10
# In more columns than this, no k in reach can single out the points of a grid.
_WIDEST_GRID = 8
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
    def __init__(self, points: Points, largest: int, rng: np.random.Generator) -> None:
        size = max(_ROWS, _ROWS_PER_CLUSTER * largest)
        self.sample = sample = coreset(points, min(largest, _MOST_AXES), size, rng).points
        self._rng, self._shares = rng, sample.weights / sample.weights.sum()
        rows, steps = coordinates(sample), _grid_steps(sample)
        #: The mean squared distance that rounding to whole numbers hides.
        self.blur = float(np.square(steps).sum()) / 12
        if self.blur:
            rows = rows + steps * rng.uniform(-0.5, 0.5, rows.shape)
        self._scores, axes, variances = project(rows, self._shares, np.clip(sample.n // _ROWS_PER_AXIS, 2, _MOST_AXES))
        self._total = variances.sum()
        self._box = _box(self._shares, variances, rng)
        if points.space.objective.normalizes_rows and len(variances) == np.count_nonzero(points.space.weights):
            first = sample.values(np.zeros(1, np.intp)) * np.sqrt(points.space.weights)
            self._box = self._box + (first[:, : len(axes)] @ axes - self._scores[0])
            self._box /= np.linalg.norm(self._box, axis=1, keepdims=True)

    def gaps(self, centers: Sequence[np.ndarray]) -> Gaps:
        """For sets of centres of ascending size, the first of size 1."""
        ks = np.array([len(each) for each in centers])
        if not self._total > 0 or ks[-1] == 1:
            return Gaps(np.zeros(len(ks)), np.ones(len(ks)), np.zeros(len(ks)))
        with threads_for(self.sample, ks[-1] // 2):
            rungs, logs, errors = self._curve(ks)
            left = np.array([self._share_left(self.sample.nearest(each)) for each in centers])
        logs, errors = (np.interp(np.log(ks), np.log(rungs), values) for values in (logs, errors))
        return Gaps(logs - np.log(np.maximum(left, 1e-15)), errors, (np.exp(logs) - left) * self._total)

    def _share_left(self, labels: np.ndarray) -> float:
        """The share of the variance on the axes that lies within these clusters."""
        masses = np.bincount(labels, self._shares)
        sums = np.stack([np.bincount(labels, self._shares * column) for column in self._scores.T])
        return 1 - float((np.square(sums).sum(axis=0) / np.where(masses > 0, masses, 1)).sum()) / self._total

    def _curve(self, ks: np.ndarray) -> tuple[list[int], np.ndarray, np.ndarray]:
        """Some k; the logarithm of the share of the box's variance that each leaves; and its standard error."""
        rungs = [1]
        for k, following in zip(ks[1:], [*ks[2:], np.inf], strict=True):
            if following > _STEP * rungs[-1]:
                rungs.append(int(k))
        box, width = self._box, self._box.shape[1]
        points: LocalPoints = DenseSource(box, self.sample.weights).bind(Space(np.ones(width)))
        ladder = KSweep(points, rungs, Rules(_MOST_ITERATIONS, _TOLERANCE * self._total / width), self._rng)
        for k in rungs[1:]:
            for _ in range(_STARTS // k):
                ladder.offer(plusplus_centers(points, k, self._rng))
        ladder.climb(2)
        centers = [ladder.best(k).centers for k in rungs]
        squares = np.stack([points.own_distances(each, points.nearest(each)) for each in centers], axis=1)
        left = np.maximum(self._shares @ squares, 1e-15 * self._total)
        # The variances are matched exactly, so whatever they explain of a row's RSS is not noise.
        known = np.c_[np.ones(len(box)), np.square(box / np.abs(box).max(axis=0))]
        noise = squares - known @ np.linalg.lstsq(known.T @ known, known.T @ squares)[0]
        spare = np.maximum(len(box) - known.shape[1] - np.array(rungs), 1) / len(box)
        errors = np.sqrt(2 * np.square(self._shares) @ np.square(noise) / spare) / left
        # With few rows for each cluster, the luck of where they can be divided adds to that.
        errors *= 1 + 6 * np.array(rungs) / len(box)
        return rungs, np.log(left / left[0]), errors


def _grid_steps(points: LocalPoints) -> np.ndarray:
    """The length of 1 in each column of consecutive whole numbers, such as ratings, and 0 in the others.

    Such values stand for intervals. Taken as they are, every point of the grid would be a perfect cluster.
    """
    space = points.space
    if space.d > _WIDEST_GRID or space.objective.normalizes_rows:
        return np.zeros(space.d)
    values = np.sort(space.external(points.values(np.arange(points.n))), axis=0)
    on_grid = (values == np.rint(values)).all(axis=0) & (np.diff(values, axis=0) == 1).any(axis=0)
    return on_grid * space.unit * np.sqrt(space.weights[: space.d])


def _box(shares: np.ndarray, variances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform rows, whitened so that their weighted covariance is exactly diag(variances)."""
    # One value from each of n strata of each axis keeps the box's own luck out of the gaps.
    box = rng.permuted(np.tile(np.arange(len(shares), dtype=float)[:, None], len(variances)), axis=0)
    box -= shares @ box
    spreads, axes = np.linalg.eigh(box.T @ (box * shares[:, None]))
    return box @ (axes / np.sqrt(np.maximum(spreads, 1e-300)) @ axes.T * np.sqrt(variances))
