"""Trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán, 1997): a start and a search that outliers do not attract.

k-means++ and the search seek out far rows, so they see only rows that are unlikely to be trimmed: at first those
in dense regions, and later those that the best centres so far keep. Concentration steps judge what they find.
"""

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.trimming import Tail, TrimmingAssigner, cutoff_of, farthest_share, within_cutoff
from fastkm.fitting.moves.breathing import LEAST_GAIN
from fastkm.fitting.moves.refine import refine
from fastkm.fitting.moves.splits import split

from .driver import Rules, Run, converge
from .efforts import Effort
from .sampling import coreset

_LEAST_ROWS, _ROWS_PER_CLUSTER = 16_384, 128
# An outlier can be a landmark, and a cluster can be without one, but hardly in most of several draws.
_DRAWS = 5
_LANDMARKS_PER_CLUSTER, _LEAST_LANDMARKS, _ROWS_PER_LANDMARK = 8, 64, 8
# The start leaves out this many times the trimmed share, to be rid of nearly all outliers.
_CAUTION = 1.5
_MOST_ROUNDS = 8


def trimming_sample(points: Points, k: int, rng: np.random.Generator) -> LocalPoints:
    """The rows that the start and the search work on, with their outliers."""
    return coreset(points, k, max(_LEAST_ROWS, _ROWS_PER_CLUSTER * k), rng).points


def likely_inliers(sample: LocalPoints, k: int, share: float, rng: np.random.Generator) -> LocalPoints:
    """The sample without its most isolated rows, which lie farthest from rows that are drawn at random."""
    count = max(1, min(max(_LEAST_LANDMARKS, _LANDMARKS_PER_CLUSTER * k), sample.n // _ROWS_PER_LANDMARK))
    squares = np.empty((_DRAWS, sample.n))
    for draw in squares:
        landmarks = sample.values(sample.draw(np.sort(rng.random(count))))
        draw[:] = sample.own_distances(landmarks, sample.nearest(landmarks))
    isolation, weights = np.median(squares, axis=0), sample.weights
    budget = min(_CAUTION * share, (1 + share) / 2) * weights.sum()
    kept = np.flatnonzero(isolation <= cutoff_of(farthest_share(Tail(np.arange(sample.n), isolation, weights), budget)))
    return sample.part(kept) if len(kept) >= k else sample


def search_trimmed(
    sample: LocalPoints, centers: np.ndarray, share: float, max_iter: int, effort: Effort, rng: np.random.Generator
) -> np.ndarray:
    """Centres whose trimmed RSS on the sample is no higher than that of `centers`."""
    k, space, rules = len(centers), sample.space, Rules(max_iter, 0.0, least_gain=LEAST_GAIN)

    def concentrate(start: np.ndarray) -> Run:
        return converge(TrimmingAssigner(sample, len(start), share), start, space, rules)

    def proposal(run: Run) -> np.ndarray | None:
        """What ordinary k-means and its search make of the rows that a run keeps, with k centres again."""
        assert isinstance(run.assigner, TrimmingAssigner)
        kept = sample.part(np.flatnonzero(within_cutoff(sample, run.centers, run.assigner.labels, run.assigner.cutoff)))
        if kept.n < k:
            return None
        found = converge(kept.assigner(len(run.centers)), run.centers, space, rules)
        while (count := len(found.centers)) < k:
            start = split(kept, found, min(k - count, count), rng)
            found = converge(kept.assigner(len(start)), start, space, rules)
        return refine(kept, found, rules, rng, effort).centers

    best = concentrate(centers)
    for _ in range(_MOST_ROUNDS if effort.search and k > 1 else 0):
        # A tight group of outliers looks dense, so the lightest clusters are also tried as trimmed rows.
        weights = best.totals.weights
        order = np.argsort(weights, kind="stable")
        n_light = min(k - 1, int(np.count_nonzero(np.cumsum(weights[order]) <= share * sample.weights.sum())))
        runs = [
            best,
            *(concentrate(space.aligned_copy(best.centers[order[n:]])) for n in {1, n_light} if 0 < n <= n_light),
        ]
        trials = [concentrate(start) for start in map(proposal, runs) if start is not None]
        before, best = best.rss, min([best, *trials], key=lambda run: run.rss)
        if not best.rss < before * (1 - 10 * LEAST_GAIN):
            break
    return best.centers
