"""Adding centres where the error is high."""

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.fitting.driver import Run

# A new centre starts this far from the old one towards a row, which cuts the cluster in two.
_NUDGE = 0.05
# Errors are blurred a little, so that repeated calls try other clusters.
_BLUR = 0.5


def split(points: LocalPoints, run: Run, count: int, rng: np.random.Generator) -> np.ndarray:
    """The run's centres, then one more in each of the `count` clusters of highest RSS (count <= k)."""
    labels, k = run.assigner.labels, len(run.centers)
    worst = np.argsort(-run.totals.rss * (1 + _BLUR * rng.random(k)), kind="stable")[:count]
    # In each cluster, draw a row in proportion to its RSS: the largest of its RSS over an exponential.
    rows = highest_of_each(points.costs(run.centers, labels) / rng.exponential(size=points.n), labels, k)
    added = run.centers[worst] + _NUDGE * (points.values(rows[worst]) - run.centers[worst])
    return points.space.project_centers(np.concatenate([run.centers, added]))


def highest_of_each(keys: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """The row with the highest key in each cluster; row 0 for an empty one. No key may be negative."""
    highest, rows = np.zeros(k), np.zeros(k, np.intp)
    np.maximum.at(highest, labels, keys)
    found = np.flatnonzero(keys == highest[labels])
    rows[labels[found]] = found
    return rows
