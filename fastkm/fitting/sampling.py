"""Weighted samples that stand in for the data, and hide no group of rows that matters to the RSS.

This is sensitivity sampling (Feldman and Langberg, 2011). Given rough centres, a row is drawn with a
probability that has three terms: its share of the RSS, its share of its rough cluster's weight, and its
share of all weight. A remote group is either far from every rough centre, and then costly, or has a rough
centre of its own, and then a light cluster. Each drawn row's weight is divided by its probability, so any
RSS on the sample is an unbiased estimate of that on all rows.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.dense.gaps import GappedPoints
from fastkm.backends.storage import in_suitable_storage
from fastkm.kernels.seeding.draws import draw_rows

from .driver import Run

_LEAST_ROWS = 16_384
# Wider rows than these are nearly always sparse, and cheap again.
_COSTLY_WIDTHS = range(256, 4097)
_ROWS_PER_CLUSTER = 32
# A sample of more than this share of the rows would save too little, so all are taken.
_LARGEST_SHARE = 2 / 3
# More rough centres would cost about as much as the iteration on all rows that the sample is there to spare.
_MOST_ROUGH_CENTERS = 64
_PILOT_ROWS = 2048
_N_UNIFORMS = 1021
_GATHERED_ROWS_PER_CLUSTER, _GATHERED_CELLS, _COMPLETE_ROWS_PER_CLUSTER = 64, 1 << 22, 4


class Sample(NamedTuple):
    points: LocalPoints
    #: Where each of its rows is in the data, and how likely it was to be drawn.
    indices: np.ndarray
    probabilities: np.ndarray

    @property
    def is_whole(self) -> bool:
        """Whether chance played no part, so that each row has its own weight."""
        return bool((self.probabilities == 1).all())


class Draws(NamedTuple):
    """The rows that were drawn from one block."""

    indices: np.ndarray
    weights: np.ndarray
    probabilities: np.ndarray


class _Rates(NamedTuple):
    """A row's probability is its cost over `cost_per_draw`, plus its weight over its cluster's `weight_per_draw`."""

    cost_per_draw: float
    weight_per_draw: np.ndarray
    uniforms: np.ndarray
    most_draws: int


#: Draws from a block, given its points, the number of its first row, and its labels if they are known.
Sampler = Callable[[LocalPoints, int, np.ndarray | None], Draws]
# Gives a block's labels and weighted squared distances, from its points and its labels if they are known.
_Measure = Callable[[LocalPoints, np.ndarray | None], tuple[np.ndarray, np.ndarray]]


def seeding_size(k: int, d: int = 1) -> int:
    """Rows that are enough to seed k centres."""
    return max(_LEAST_ROWS // 2 if d in _COSTLY_WIDTHS else _LEAST_ROWS, _ROWS_PER_CLUSTER * k)


def coreset(points: Points, k: int, size: int, rng: np.random.Generator) -> Sample:
    """About `size` rows for finding k clusters. Their storage suits their values, whichever X came in."""
    sample = gather(points, coreset_sampler(points, k, size, rng))
    return sample._replace(points=in_suitable_storage(sample.points))


def complete_rows(points: Points, k: int, rng: np.random.Generator) -> Points | None:
    """For work that cannot skip cells: rows without a missing one that can stand for all, if there are enough."""
    if points.space.objective.missing == "error":
        return points
    if not isinstance(points, LocalPoints):
        size = max(_GATHERED_ROWS_PER_CLUSTER * k, _GATHERED_CELLS // points.space.d)
        points = gather(points, coreset_sampler(points, k, size, rng)).points
    if isinstance(points, GappedPoints):
        return points.complete if points.complete_rows_suffice(_COMPLETE_ROWS_PER_CLUSTER * k) else None
    return points


def coreset_sampler(points: Points, k: int, size: int, rng: np.random.Generator) -> Sampler:
    """What draws the rows of `coreset`, for a caller that wants them in another form."""
    if _is_small(points, size):
        return draw_all
    rows = pilot(points, _PILOT_ROWS, rng)
    return sampler_around(points, _rough_centers(rows, min(k, _MOST_ROUGH_CENTERS), rng), size, rng)


def sampler_around(points: Points, centers: np.ndarray, size: int, rng: np.random.Generator) -> Sampler:
    """Draws about `size` rows, with `centers` as the rough centres."""
    if _is_small(points, size):
        return draw_all
    measure: _Measure = functools.partial(_measure, centers)
    if isinstance(points, LocalPoints):
        measure = functools.partial(_recall, measure(points, None))
    half = max(1, size // 2)
    totals = points.map_blocks(functools.partial(_total_up, measure, len(centers), half))
    cluster_weights, highest, others = functools.reduce(functools.partial(_merge_totals, half), totals)
    rates = _rates(_cost_per_draw(highest, others, half), cluster_weights, half, size, rng)
    return functools.partial(_draw, measure, rates)


def draw_by_cost(weights: np.ndarray, costs: np.ndarray, size: int, rng: np.random.Generator) -> Draws:
    """About `size` draws from rows whose costs about one rough centre are known. Empty weights mean ones."""
    half, total = max(1, size // 2), weights.sum() if len(weights) else len(costs)
    rates = _rates(_cost_per_draw(*_highest_and_others(costs, half), half), np.array([total], float), half, size, rng)
    return _draw_measured(weights, np.zeros(len(costs), np.int32), costs, rates, 0)


def costly_rows(points: Points, run: Run, size: int, rng: np.random.Generator) -> Sample:
    """About `size` rows, drawn by their RSS in a run on all rows, whose assigner must not have stepped since."""
    if _is_small(points, size):
        return gather(points, draw_all)
    rates = _rates(run.rss / size, run.totals.weights, 1, size, rng)
    return gather(
        points, functools.partial(_draw, functools.partial(_measure, run.centers), rates), run.assigner.labels
    )


def sample_by_cluster(points: Points, labels: np.ndarray, size: int, rng: np.random.Generator) -> Sample:
    """About `size` rows, among them one of every cluster, for clusters that have no centres."""
    if _is_small(points, size):
        return gather(points, draw_all)
    labels, k = labels.astype(np.int32), labels.max() + 1
    cluster_weights = sum(points.map_blocks(functools.partial(_weigh_clusters, k), labels), np.zeros(k))
    weight_per_draw = np.minimum(cluster_weights.sum() / size, cluster_weights / 2)
    # A cluster's rows may be scattered among the others, so its first one is drawn for certain.
    rates = _Rates(1.0, weight_per_draw, rng.random(_N_UNIFORMS), size + 4 * k)
    return gather(points, functools.partial(_draw, _measure_firsts, rates), labels)


def _is_small(points: Points, size: int) -> bool:
    """Whether a sample of that size would be all rows."""
    return _LARGEST_SHARE * points.n_positive <= size


def gather(points: Points, sampler: Sampler, labels: Any = None) -> Sample:
    """The sampler's rows, in memory."""
    if sampler is draw_all and isinstance(points, LocalPoints) and points.n_positive == points.n:
        return Sample(points, np.arange(points.n), np.ones(points.n))
    rows, *parts = zip(*points.map_blocks(functools.partial(_take, sampler), labels), strict=True)
    indices, weights, probabilities = map(np.concatenate, parts)
    return Sample(points.from_rows(rows, weights), indices, probabilities)


def pilot(points: Points, size: int, rng: np.random.Generator) -> LocalPoints:
    """About `size` evenly spaced rows with their own weights. They show the bulk of the data, and may miss the rest."""
    sampler = functools.partial(_draw_evenly, min(1, size / points.n_positive), int(rng.integers(2**32)))
    return in_suitable_storage(gather(points, sampler).points)


def _rough_centers(rows: LocalPoints, k: int, rng: np.random.Generator) -> np.ndarray:
    """Poor centres would make the sample less precise, but hide nothing."""
    centers = rows.values(rows.plusplus(rows.draw(rng.random(1))[0], rng.random((k, 2))))
    if rows.is_sparse:  # Many rows share no column with any single row, and each such tie is slow to break.
        centers = rows.assigner(k).step(centers).means(centers, rows.space).centers
    return centers


def _rates(
    cost_per_draw: float, cluster_weights: np.ndarray, n_by_weight: int, size: int, rng: np.random.Generator
) -> _Rates:
    """Of the `n_by_weight` draws, half go to the clusters by their weights, and half in equal parts."""
    shares = cluster_weights / cluster_weights.sum() + 1 / np.count_nonzero(cluster_weights)
    return _Rates(cost_per_draw, cluster_weights / (shares * n_by_weight / 2), rng.random(_N_UNIFORMS), size + 4)


def _cost_per_draw(highest: np.ndarray, others: float, n_draws: int) -> float:
    """The cost at which a row is certain to be drawn. Such a row takes one draw only, so it cannot hide the rest."""
    ascending = np.sort(highest[highest > 0])
    # Each level shares the cost up to one of the highest rows among the draws that the rows above it leave.
    levels = (others + np.cumsum(ascending)) / np.maximum(n_draws - np.arange(len(ascending))[::-1], 1)
    fitting = np.flatnonzero(levels >= ascending)
    if len(fitting):
        return float(levels[fitting[-1]])
    return others / max(n_draws - len(ascending), 1) or float(ascending.min(initial=np.inf))


# The jobs below run on one block each, perhaps in another process.


def _measure(centers: np.ndarray, points: LocalPoints, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    centers = points.space.aligned_copy(centers)
    labels = points.nearest(centers) if labels is None else labels
    if points.n_positive < points.n:  # A row in no cluster has no weight, so any label will do.
        labels = np.maximum(labels, 0)
    return labels, points.costs(centers, labels)


def _measure_firsts(points: LocalPoints, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    costs, positive = np.zeros(points.n), points.positive()[0]
    costs[positive[np.unique(labels[positive], return_index=True)[1]]] = 1
    return labels, costs


def _recall(measured: tuple[np.ndarray, np.ndarray], *_: Any) -> tuple[np.ndarray, np.ndarray]:
    return measured


def _weigh_clusters(k: int, points: LocalPoints, _: int, labels: Any) -> np.ndarray:
    return np.bincount(labels, points.sample_weight if len(points.sample_weight) else None, k).astype(np.float64)


def _total_up(measure: _Measure, k: int, n_draws: int, points: LocalPoints, first_row: int, labels: Any) -> tuple:
    """The clusters' weights, the costs that may be certain of a draw, and the sum of the other costs."""
    labels, costs = measure(points, labels)
    return _weigh_clusters(k, points, first_row, labels), *_highest_and_others(costs, n_draws)


def _highest_and_others(costs: np.ndarray, n_draws: int) -> tuple[np.ndarray, float]:
    total = float(costs.sum())
    return (costs[:0], total) if costs.max() <= total / n_draws else _split_off_highest(costs, n_draws)


def _merge_totals(n_draws: int, first: tuple, second: tuple) -> tuple:
    highest, others = _split_off_highest(np.concatenate([first[1], second[1]]), n_draws)
    return first[0] + second[0], highest, first[2] + second[2] + others


def _split_off_highest(costs: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    cut = len(costs) - count
    if cut <= 0:
        return costs, 0.0
    parted = np.partition(costs, cut)
    return parted[cut:].copy(), float(parted[:cut].sum())


def draw_all(points: LocalPoints, *_: Any) -> Draws:
    """The sampler that takes every row of positive weight."""
    indices, weights = points.positive()
    return Draws(indices, weights, np.ones(len(indices)))


def _draw_evenly(share: float, seed: int, points: LocalPoints, first_row: int, _: Any) -> Draws:
    count = int(np.ceil(share * points.n_positive))
    jitter = np.random.default_rng([seed, first_row]).random(count)
    indices = np.unique(((np.arange(count) + jitter) * (points.n_positive / (count + 1e-6))).astype(np.intp))
    if points.n_positive < points.n:
        indices = points.positive()[0][indices]
    weights = points.sample_weight[indices] if len(points.sample_weight) else np.ones(len(indices))
    return Draws(indices, weights, np.full(len(indices), share))


def _draw(measure: _Measure, rates: _Rates, points: LocalPoints, first_row: int, labels: np.ndarray | None) -> Draws:
    return _draw_measured(points.sample_weight, *measure(points, labels), rates, first_row)


def _draw_measured(weights: np.ndarray, labels: np.ndarray, costs: np.ndarray, rates: _Rates, first_row: int) -> Draws:
    capacity = min(rates.most_draws, 2 * len(costs))
    rows, probabilities = np.empty(capacity, np.int64), np.empty(capacity)
    count = draw_rows(
        weights, costs, labels, float(rates.cost_per_draw), rates.weight_per_draw.copy(),
        np.roll(rates.uniforms, first_row), rows, probabilities,
    )  # fmt: skip
    firsts = np.flatnonzero(np.diff(rows[:count], prepend=-1))
    indices, probabilities = rows[firsts], probabilities[firsts]
    repeats = np.diff(firsts, append=count)
    return Draws(indices, repeats / probabilities * (weights[indices] if len(weights) else 1), probabilities)


def _take(sampler: Sampler, points: LocalPoints, first_row: int, labels: np.ndarray | None) -> tuple:
    indices, weights, probabilities = sampler(points, first_row, labels)
    return points.rows(indices), indices + first_row, weights, probabilities
