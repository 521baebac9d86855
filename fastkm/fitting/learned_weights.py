"""`feature_weights="learned"`: a standardised column's weight is the share of its variance that lies between clusters.

Clusters and weights are improved in turns, on a sample. Both steps raise the sum of the squared shares, which is the
criterion of sparse k-means (Witten and Tibshirani, 2010) without its bound on the sum of the weights.
"""

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.totals import Totals
from fastkm.core.moments import Moments
from fastkm.core.weighting import column_scaling
from fastkm.objectives.space import Space

from .driver import Rules
from .efforts import effort_named
from .pipeline import Pipeline, Start
from .progress import Reporter
from .restarts import best_run
from .sampling import coreset, seeding_size

# Turns end once one raises the criterion by less than this share.
_LEAST_GAIN, _MOST_TURNS = 1e-3, 20
# Variances within this factor of each other give about the clusters of standardised columns.
_ALIKE = 2
# A column's share is at least this, so that without any clusters all columns count alike.
_LEAST_SHARE = 1e-12
_FIRST_FIT = Rules(100, 0.0, least_gain=1e-3)


def learn_feature_weights(
    points: Points, moments: Moments, scale: str | None, k: int, start: Start, rng: np.random.Generator
) -> np.ndarray:
    """Weights with mean 1 for the columns after `scale`. `points` are the rows with that scale and no weights."""
    varies = moments.high > moments.low
    if not varies.any():
        return np.ones(len(varies))
    precisions = varies * (column_scaling(moments, scale)[1] / column_scaling(moments, "standard")[1]) ** 2
    sample = coreset(points, k, seeding_size(k, len(varies)), rng).points
    k, space = min(k, sample.n), points.space

    def standardised(shares: np.ndarray) -> LocalPoints:
        return sample.source.bind(Space.fit(moments, space.dtype, None, shares * varies, "standard", space.objective))

    def turn(rows: LocalPoints, centers: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The criterion, the shares and the means of the clusters that these centres give."""
        totals = rows.assigner(k).step(centers)
        shares = _shares(totals, rows.space, moments)
        return float(shares @ shares), shares, space.objective.update(totals, centers, rows.space).centers

    # A column may be wide from noise or because the clusters differ in it, so both readings get a start.
    readings = [standardised(np.ones(len(varies)))]
    if precisions.max() > _ALIKE * precisions[varies].min():
        readings.append(sample)
    firsts = (turn(rows, _first_centers(rows, k, start, rng)) for rows in readings)
    criterion, shares, centers = max(firsts, key=lambda first: first[0])
    for _ in range(_MOST_TURNS):
        before, (criterion, shares, centers) = criterion, turn(standardised(shares), centers)
        if criterion <= before * (1 + _LEAST_GAIN):
            break
    weights = shares * (precisions / precisions.max())
    return weights / weights.mean()


def _first_centers(rows: LocalPoints, k: int, start: Start, rng: np.random.Generator) -> np.ndarray:
    """It needs the search of a default fit: from a poor optimum, the weights may settle on a column of noise."""
    pipeline = Pipeline(rows, k, start, _FIRST_FIT, effort_named("auto", callable(start)), rng)
    return best_run(pipeline, 1, rng, Reporter(rows.space, None, 0, 1)).centers


def _shares(totals: Totals, space: Space, moments: Moments) -> np.ndarray:
    """Of each column's variance, the share between the clusters."""
    weights = totals.weights_by_cell[:, : space.d]
    between, summed = (
        (weights * space.objective.contrasts(totals, space, moments) ** 2).sum(axis=0),
        weights.sum(axis=0),
    )
    return np.maximum(between / np.where(summed > 0, summed, 1), _LEAST_SHARE)
