"""Low optima for many k at once: each k starts from its neighbours, by splitting or merging clusters."""

from collections.abc import Callable, Sequence

import numpy as np

from ..data.base import LocalPoints
from ..driver import Rules, Run, converge
from ..search.moves import merge, split
from .coasting import coast

# A smaller gain than this is the same optimum, and not worth passing on.
_NEWS = 1e-3
_CLOSE_CALL = 0.01
_REMEMBERED = 8


class Ladder:
    """`runs[k]` is the best run found for each k of `rungs`, which ascend from 1."""

    def __init__(self, points: LocalPoints, rungs: Sequence[int], rules: Rules, rng: np.random.Generator) -> None:
        self.points, self.rungs, self.rules, self.rng = points, list(rungs), rules, rng
        self.runs: dict[int, Run] = {}
        self._optima: dict[int, list[tuple[float, np.ndarray]]] = {k: [] for k in rungs}
        self._to_split: set[int] = set()
        self._to_merge: set[int] = set()
        self.offer(points.values(np.zeros(1, np.intp)))

    def offer(self, centers: np.ndarray) -> None:
        self.keep(self._converge(self.points.space.admissible(centers)))

    def keep(self, run: Run) -> None:
        k = len(run.centers)
        self._optima[k] = sorted([*self._optima[k], (run.rss, run.centers)], key=lambda pair: pair[0])[:_REMEMBERED]
        before = self.runs[k].rss if k in self.runs else np.inf
        if run.rss < before:
            self.runs[k] = run
        if run.rss < before * (1 - _NEWS / k):
            self._to_split.add(k)
            self._to_merge.add(k)

    def finalists(self, k: int, count: int) -> list[np.ndarray]:
        """The best centres for k, and up to `count` - 1 other optima that are too close to call on these rows."""
        chosen = self._optima[k][:1]
        for rss, centers in self._optima[k]:
            if chosen[-1][0] * (1 + _NEWS / k) < rss < chosen[0][0] * (1 + _CLOSE_CALL):
                chosen.append((rss, centers))
        return [centers for _, centers in chosen[:count]]

    def climb(self, passes: int) -> None:
        """Go up and down the rungs, handing each improved run on to its neighbours."""
        steps = list(zip(self.rungs, self.rungs[1:], strict=False))
        for _ in range(passes):
            self._hand_on(steps, self._to_split, self._grow)
            self._hand_on([(high, low) for low, high in steps[:0:-1]], self._to_merge, self._shrink)

    def _hand_on(self, steps: list[tuple[int, int]], due: set[int], move: Callable[[Run, int], Run]) -> None:
        for source, target in steps:
            if source in due:
                due.remove(source)
                self.keep(move(self.runs[source], target))

    def _grow(self, run: Run, k: int) -> Run:
        while (size := len(run.centers)) < k:
            run = self._converge(split(self.points, run, min(k - size, -(-size // 2)), self.rng))
        return run

    def _shrink(self, run: Run, k: int) -> Run:
        return self._converge(merge(run.centers, run.totals.weights, len(run.centers) - k, self.points.space))

    def _converge(self, centers: np.ndarray) -> Run:
        assigner, space = self.points.assigner(len(centers)), self.points.space
        return converge(assigner, coast(assigner, centers, space, self.rules), space, self.rules)
