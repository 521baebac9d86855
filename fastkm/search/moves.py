"""Adding centres where the error is high, and removing those that are least needed."""

import numpy as np

from ..data.base import LocalPoints
from ..driver import Run
from ..kernels.merges import cheapest_merges
from ..kernels.threads import team_for
from ..space import Space

# A new centre starts this far from the old one towards a row, which cuts the cluster in two.
_NUDGE = 0.05


def split(points: LocalPoints, run: Run, count: int, rng: np.random.Generator) -> np.ndarray:
    """The run's centres, then one more in each of the `count` clusters of highest RSS (count <= k)."""
    labels, k = run.assigner.labels, len(run.centers)
    worst = np.argsort(-run.totals.rss, kind="stable")[:count]
    # In each cluster, draw a row in proportion to its RSS: the largest of its RSS over an exponential.
    keys = points.own_distances(run.centers, labels) * points.weights / rng.exponential(size=points.n)
    highest, rows = np.zeros(k), np.zeros(k, np.intp)
    np.maximum.at(highest, labels, keys)
    drawn = np.flatnonzero(keys == highest[labels])
    rows[labels[drawn]] = drawn
    added = run.centers[worst] + _NUDGE * (points.values(rows[worst]) - run.centers[worst])
    return points.space.admissible(np.concatenate([run.centers, added]))


def merge(centers: np.ndarray, masses: np.ndarray, count: int, space: Space) -> np.ndarray:
    """`count` fewer centres: each time, the pair that costs least to merge becomes one."""
    centers, masses, k = centers.copy(), masses.copy(), len(centers)
    partners, costs, outdated = np.empty(k, np.intp), np.empty(k), np.arange(k)
    for _ in range(count):
        team = team_for(len(outdated) * k * (space.d / 2 + 16))
        cheapest_merges(team, centers, space.d, space.weights, masses, outdated, partners, costs)
        kept = int(costs.argmin())
        gone = partners[kept]
        if masses[gone]:
            centers[kept] += (centers[gone] - centers[kept]) * (masses[gone] / (masses[kept] + masses[gone]))
        masses[kept] += masses[gone]
        masses[gone], costs[gone], partners[gone] = -1, np.inf, -1
        # A merged cluster is never cheaper to join than the cheaper of its parts, so only these can change.
        outdated = np.flatnonzero((partners == gone) | (partners == kept))
    return space.admissible(centers[masses >= 0])
