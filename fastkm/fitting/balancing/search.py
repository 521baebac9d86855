"""A low optimum under limits on the sizes: several starts, and then moves of centres that the prices suggest."""

from typing import Any, NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.fitting.driver import Observer, Rules, Run, converge
from fastkm.fitting.efforts import Balancing
from fastkm.fitting.sampling import coreset

from .assigner import BalancedAssigner, weights_of
from .sizes import SizeLimits
from .starts import bisected_centers, stratified_sample

# Bisection looks at this many rows for each cluster.
_BISECTED_ROWS = 24
# A new centre starts this far from the old one towards a row, which cuts the cluster in two.
_NUDGE = 0.1
# A move takes the cluster of highest or lowest price with this probability, and else goes on to the next.
_GREED = 0.4
_FEW_CLUSTERS = 40
# Of the mean size: a lower limit that keeps every cluster large.
_TIGHT = 0.25


class Optimum(NamedTuple):
    run: Run
    prices: np.ndarray


class BalancedProblem:
    """Rows with their limits: all of the data, or a sample of it."""

    def __init__(self, points: Points, weights: np.ndarray | None, limits: SizeLimits) -> None:
        self.points, self._weights, self.limits = points, weights, limits
        self.total_weight = _total(points, weights)

    @classmethod
    def checked(cls, points: Points, k: int, size_min: Any, size_max: Any) -> "BalancedProblem":
        weights = weights_of(points)
        return cls(
            points, weights, SizeLimits.checked(size_min, size_max, k, _total(points, weights), _is_weighted(weights))
        )

    @property
    def is_tight(self) -> bool:
        """Whether no cluster may be small, so that a few remote rows cannot have one."""
        return bool(self.limits.lows.min() >= _TIGHT * self.total_weight / len(self.limits.lows))

    def on_sample(self, size: int, rng: np.random.Generator) -> "BalancedProblem":
        """The same problem on about `size` rows in memory, or on all if they are few more."""
        if self.is_tight and self.points.n > 2 * size:
            sample = stratified_sample(self.points, self.total_weight, size, rng)
        else:
            sample = coreset(self.points, len(self.limits.lows), size, rng).points
        weights = weights_of(sample)
        return BalancedProblem(
            sample, weights, self.limits.scaled(_total(sample, weights) / self.total_weight, _is_weighted(weights))
        )

    def assigner(self, prices: np.ndarray | None) -> BalancedAssigner:
        prices = np.zeros(len(self.limits.lows)) if prices is None else prices
        return BalancedAssigner(self.points, self._weights, self.limits, prices)

    def run(
        self, centers: np.ndarray, prices: np.ndarray | None, rules: Rules, observe: Observer | None = None
    ) -> Optimum:
        assigner = self.assigner(prices)
        return Optimum(converge(assigner, centers, self.points.space, rules, observe), assigner.prices)


def _is_weighted(weights: np.ndarray | None) -> bool:
    """With weights of 0 and 1 alone, sizes still count rows."""
    return weights is not None and bool((weights != (weights > 0)).any())


def _total(points: Points, weights: np.ndarray | None) -> float:
    return float(points.n if weights is None else weights.sum())


def search(
    balanced: BalancedProblem,
    starts: list[np.ndarray],
    sizes: np.ndarray,
    rules: Rules,
    plan: Balancing,
    rng: np.random.Generator,
) -> Optimum:
    """The lowest optimum found on rows in memory, from these starts and from bisections into parts of these sizes."""
    sample, k = balanced.points, len(sizes)
    assert isinstance(sample, LocalPoints)
    while len(starts) < plan.n_starts and not sample.is_sparse:  # Bisection would make the rows dense.
        rows = np.unique(sample.draw(rng.random(_BISECTED_ROWS * k)))
        starts = [*starts, bisected_centers(sample.subset(rows, np.zeros(0)), sizes, rng)]
    best = balanced.run(starts[0], None, rules)
    # A move changes one centre, so among many it gains less than it costs.
    n_moves = plan.n_moves * _FEW_CLUSTERS // max(k, _FEW_CLUSTERS) if k > 2 else 0
    for trial in range(1, len(starts) + n_moves):
        centers, prices = (starts[trial], None) if trial < len(starts) else _moved(sample, best, balanced.limits, rng)
        found = balanced.run(centers, prices, rules._replace(rss_to_beat=best.run.rss))
        best = found if found.run.rss < best.run.rss else best
    return best


def _moved(
    sample: LocalPoints, optimum: Optimum, limits: SizeLimits, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and prices after one move. A high price marks a lack of centres, and a low one a surplus."""
    centers, prices = optimum.run.centers.copy(), optimum.prices.copy()
    order = np.argsort(prices, kind="stable")
    low, high = (rng.geometric(_GREED, 2) - 1) % (len(order) // 2)
    surplus, lack = order[low], order[-1 - high]
    if not limits.are_uniform and rng.random() < 0.5:  # The two may suit each other's limits better.
        pair = np.array([surplus, lack])
        centers[pair], prices[pair] = centers[pair[::-1]], prices[pair[::-1]]
    else:
        members = np.flatnonzero(optimum.run.assigner.labels == lack)
        row = sample.values(rng.choice(members if len(members) else sample.n, 1))[0]
        centers[surplus], prices[surplus] = centers[lack] + _NUDGE * (row - centers[lack]), prices[lack]
    return sample.space.project_centers(centers), prices
