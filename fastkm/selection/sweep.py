"""Low optima for many k at once: each k starts from its neighbours, by splitting or merging clusters."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.fitting.driver import Iteration, Rules, Run, converge
from fastkm.fitting.efforts import Effort
from fastkm.fitting.moves.splits import split
from fastkm.fitting.pipeline import Pipeline
from fastkm.fitting.seeding.ward import merge

# A gain below this share of one cluster's RSS is the same optimum, and not worth passing on.
_MIN_IMPROVEMENT = 1e-3
# Optima within this share of the lowest RSS are kept, since on all rows one of them may be lower.
_CLOSE_CALL = 0.01


class Fit(NamedTuple):
    """A run without its assigner, which would take memory for each row and each k. In internal units."""

    centers: np.ndarray
    cluster_rss: np.ndarray
    cluster_weights: np.ndarray
    history: list[Iteration]
    stop_reason: str

    @classmethod
    def of(cls, run: Run) -> "Fit":
        return cls(run.centers, run.totals.rss.copy(), run.totals.weights, run.history, run.stop_reason)

    @property
    def rss(self) -> float:
        return float(self.cluster_rss.sum())

    def run_on(self, points: Points) -> Run:
        assigner = points.assigner(len(self.centers))
        totals = assigner.step(self.centers)
        return Run(self.centers, float(totals.rss.sum()), totals, assigner, self.history, self.stop_reason)


class KSweep:
    """`optima[k]` has the best fit found for each k of `ks`, which ascend from 1, and those that come close."""

    def __init__(
        self, points: LocalPoints, ks: Sequence[int], rules: Rules, rng: np.random.Generator, n_kept: int = 1
    ) -> None:
        self.points, self.ks, self.rules, self.rng, self._n_kept = points, list(ks), rules, rng, n_kept
        self.optima: dict[int, list[Fit]] = {k: [] for k in ks}
        self._to_split: set[int] = set()
        self._to_merge: set[int] = set()
        self.offer(points.values(np.zeros(1, np.intp)))

    def best(self, k: int) -> Fit:
        return self.optima[k][0]

    def restart(self, k: int, method: str, effort: Effort) -> None:
        """Offer fresh centres. The pipeline seeds them, and leaves their convergence to the sweep."""
        pipeline = Pipeline(self.points, k, method, Rules(1, 0.0), effort._replace(search=None), self.rng)
        self.offer(pipeline.descend(self.rng, None).run.centers)

    def offer(self, centers: np.ndarray) -> None:
        """Converge from these centres, and keep the result if it is among the best."""
        self.keep(self._converge(self.points.space.project_centers(centers)))

    def keep(self, run: Run) -> None:
        k = len(run.centers)
        same = 1 + _MIN_IMPROVEMENT / k
        if not self.optima[k] or run.rss * same < self.best(k).rss:
            self._to_split.add(k)
            self._to_merge.add(k)
        first, *others = sorted([*self.optima[k], Fit.of(run)], key=lambda fit: fit.rss)
        kept = [first]
        for fit in others:
            if kept[-1].rss * same < fit.rss < first.rss * (1 + _CLOSE_CALL):
                kept.append(fit)
        self.optima[k] = kept[: self._n_kept]

    def propagate(self, passes: int) -> None:
        """Go up and down the range of k, handing each improved fit on to its neighbours."""
        steps = list(itertools.pairwise(self.ks))
        for _ in range(passes):
            for low, high in steps:
                if low in self._to_split:
                    self._to_split.remove(low)
                    self._grow(self.best(low).run_on(self.points), high)
            for low, high in steps[:0:-1]:
                if high in self._to_merge:
                    self._to_merge.remove(high)
                    self.offer(
                        merge(self.best(high).centers, self.best(high).cluster_weights, high - low, self.points.space)
                    )

    def _grow(self, run: Run, k: int) -> None:
        while (size := len(run.centers)) < k:
            run = self._converge(split(self.points, run, min(k - size, -(-size // 2)), self.rng))
        self.keep(run)

    def _converge(self, centers: np.ndarray) -> Run:
        assigner, space = self.points.assigner(len(centers)), self.points.space
        rivals = self.optima.get(len(centers))
        rules = self.rules._replace(rss_to_beat=rivals[0].rss) if rivals else self.rules
        return converge(assigner, centers, space, rules, with_momentum=True)
