"""`feature_weights="learned"`: a standardised column's weight is the share of its variance that lies between clusters.

Clusters and weights are improved in turns, on a sample. Both steps raise the sum of the squared shares, which is the
criterion of sparse k-means (Witten and Tibshirani, 2010) without its bound on the sum of the weights.
"""

from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.core.moments import Moments
from fastkm.core.weighting import column_scaling
from fastkm.objectives.space import Space

from .driver import Rules, converge
from .efforts import LLOYD_ALONE, QUICK, SEARCHING, Effort
from .pipeline import Pipeline, Start
from .progress import Reporter
from .restarts import best_run
from .sampling import coreset, seeding_size

# Turns end once one raises the criterion by less than this share.
_LEAST_GAIN, _MOST_TURNS = 3e-4, 10
# Beyond so many clusters, no single one sways the weights, and fewer turns do.
_FEW_CLUSTERS, _TURNS_WITH_MANY = 32, 3
# Variances within this factor of each other give about the clusters of standardised columns.
_ALIKE = 2
# A column's share is at least this, so that without any clusters all columns count alike.
_LEAST_SHARE = 1e-12
_DESCENT = Rules(100, 0.0, least_gain=1e-3)


class _Clusters(NamedTuple):
    means: np.ndarray
    #: [cluster, feature]: its part of the column's share of variance between the clusters.
    parts: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.parts.sum(axis=0)

    @property
    def criterion(self) -> float:
        return float((self.shares**2).sum())


def learn_feature_weights(
    points: Points, moments: Moments, scale: str | None, k: int, start: Start, rng: np.random.Generator
) -> np.ndarray:
    """Weights with mean 1 for the columns after `scale`. `points` are the rows with that scale and no weights."""
    varies = moments.high > moments.low
    if not varies.any():
        return np.ones(len(varies))
    precisions = varies * (column_scaling(moments, scale)[1] / column_scaling(moments, "standard")[1]) ** 2
    sample = coreset(points, k, seeding_size(k, len(varies)), rng).points
    # Seeding needs a row for each centre, but a given start has k centres however few rows there are.
    k, space = k if callable(start) else min(k, sample.n), points.space

    def standardised(shares: np.ndarray) -> LocalPoints:
        return sample.source.bind(Space.fit(moments, space.dtype, None, shares * varies, "standard", space.objective))

    def fitted(rows: LocalPoints, effort: Effort) -> _Clusters:
        pipeline = Pipeline(rows, k, start, _DESCENT, LLOYD_ALONE if callable(start) else effort, rng)
        return _assign(rows, best_run(pipeline, 1, rng, Reporter(rows.space, None, 0, 1)).centers, moments)

    # With few clusters, one of them wasted on a column of noise matters, and that column's weight would confirm it.
    has_few = k <= _FEW_CLUSTERS
    starts = [fitted(standardised(np.ones(len(varies))), SEARCHING if has_few else QUICK)]
    if k > 2 and has_few:  # The columns that set the most distinct cluster apart can undo such a split.
        means, parts = starts[0]
        rows = standardised(parts[parts.sum(axis=1).argmax()])
        starts.append(_assign(rows, converge(rows.assigner(k), means, rows.space, _DESCENT).centers, moments))
    if precisions.max() > _ALIKE * precisions[varies].min():  # A column may be wide because the clusters differ in it.
        starts.append(fitted(sample, QUICK))

    clusters = max(starts, key=lambda clusters: clusters.criterion)
    for _ in range(_MOST_TURNS if has_few else _TURNS_WITH_MANY):
        before, clusters = clusters, _assign(standardised(clusters.shares), clusters.means, moments)
        if clusters.criterion <= before.criterion * (1 + _LEAST_GAIN):
            break
    weights = clusters.shares * (precisions / precisions.max())
    return weights / weights.mean()


def _assign(rows: LocalPoints, centers: np.ndarray, moments: Moments) -> _Clusters:
    space, totals = rows.space, rows.assigner(len(centers)).step(centers)
    weights = totals.weights_by_cell[:, : space.d]
    parts = (
        weights * space.objective.contrasts(totals, space, moments) ** 2 / np.where(weights.any(0), weights.sum(0), 1)
    )
    return _Clusters(space.objective.update(totals, centers, space).centers, np.maximum(parts, _LEAST_SHARE))
