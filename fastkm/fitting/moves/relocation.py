"""Moving centres from where they are least needed to rows that are badly served."""

from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.fitting.sampling import Sample
from fastkm.fitting.seeding.ward import cheapest_pairs, merge_pairs

from .splits import highest_of_each

# A cluster gives up one group of rows in a round, and remote groups often share a cluster.
_MOST_ROUNDS = 100
# Another round follows one that has gained this share of the least gain.
_WORTH_A_ROUND = 0.25
# A gain that a sample shows must exceed the cost by this many standard errors.
_STANDARD_ERRORS = 3


class Relocation(NamedTuple):
    centers: np.ndarray
    cluster_weights: np.ndarray


def relocate(
    sample: Sample,
    centers: np.ndarray,
    cluster_weights: np.ndarray,
    least_gain: float,
    rng: np.random.Generator,
    counts_sample: bool = True,
) -> Relocation | None:
    """Merge the cheapest pairs of clusters, and put the freed centres on costly rows, while that pays.

    None if it gains no more than `least_gain`. `counts_sample` says whether the centres and their weights
    include the rows that the sample stands for, as after a fit, or have yet to, as in a stream.
    """
    points, space, k = sample.points, sample.points.space, len(centers)
    weights, uncounted, gained = cluster_weights.copy(), np.zeros(k), 0.0
    for _ in range(_MOST_ROUNDS if k > 1 else 0):
        labels = points.nearest(centers)
        costs = points.costs(centers, labels)
        rows, gains = _best_openings(sample, centers, labels, costs, rng)
        if gained + gains.sum() <= least_gain:
            break
        donors = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
        kept, freed, merge_costs = cheapest_pairs(centers, weights, len(donors), space)
        count = np.count_nonzero(gains[donors[: len(kept)]] > merge_costs * (1 + 1e-9))
        if not count:
            break
        donors, kept, freed = donors[:count], kept[:count], freed[:count]
        gain = float(gains[donors].sum() - merge_costs[:count].sum())
        gained += gain
        opened, taken = _means_of_taken_rows(points, points.values(rows[donors]), donors, labels, costs, k)
        centers = centers.copy()
        if counts_sample:
            # The rows that leave had pulled their centre towards them. A sample may overstate their weight.
            taken = np.minimum(taken, weights[donors])
            left = weights[donors] - taken
            pull = np.divide(
                taken, left, out=np.zeros(count), where=(left > taken / 4) & space.objective.centers_are_means
            )
            centers[donors] += (centers[donors] - opened) * pull[:, None]
            weights[donors] = np.maximum(left, taken / 4)
        merge_pairs(centers, weights, kept, freed)
        uncounted[kept] += uncounted[freed]
        centers[freed], weights[freed], uncounted[freed] = opened, taken, 0 if counts_sample else taken
        centers = space.project_centers(centers)
        if gain < _WORTH_A_ROUND * least_gain:
            break
    return Relocation(centers, np.maximum(weights - uncounted, 0)) if gained > least_gain else None


def _best_openings(
    sample: Sample, centers: np.ndarray, labels: np.ndarray, costs: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each cluster, a row to put a centre on, and how much that would surely lower the cluster's RSS.

    It is the better of the costliest row and one drawn by cost, which is likelier to lie inside a group.
    """
    points, k = sample.points, len(centers)
    best_rows, best_gains = np.zeros(k, np.intp), np.zeros(k)
    for keys in costs, costs / rng.exponential(size=points.n):
        rows = highest_of_each(keys, labels, k)
        present, places = np.unique(labels, return_inverse=True) if k > points.n else (np.arange(k), labels)
        savings = np.maximum(costs - points.costs(points.values(rows[present]), places.astype(np.int32)), 0)
        scale = savings.max() or 1.0  # Squares of large costs would overflow.
        variances = np.bincount(labels, np.square(savings / scale) * (1 - sample.probabilities), k)
        gains = np.bincount(labels, savings, k) - _STANDARD_ERRORS * scale * np.sqrt(variances)
        best_rows, best_gains = np.where(gains > best_gains, rows, best_rows), np.maximum(gains, best_gains)
    return best_rows, best_gains


def _means_of_taken_rows(
    points: LocalPoints, openings: np.ndarray, donors: np.ndarray, labels: np.ndarray, costs: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the weight of the rows that each opening takes from the donors."""
    places = np.full(k, -1, np.int32)
    places[donors] = np.arange(len(donors))
    is_taken = (places[labels] >= 0) & (points.costs(openings, np.maximum(places[labels], 0)) < costs)
    totals = points.part(np.flatnonzero(is_taken)).assigner(len(donors)).step(openings)
    return points.space.objective.update(totals, openings, points.space).centers, totals.weights
