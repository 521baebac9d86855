"""The base of an objective that brings its own distance or update. docs/architecture.md has an example."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fastkm.backends.dense.plain import PlainPoints
from fastkm.backends.dense.points import DenseSource
from fastkm.backends.totals import Totals, Update
from fastkm.core.memory import MemoryPlan
from fastkm.kernels import plain

from .means import Objective
from .space import Space

if TYPE_CHECKING:
    from fastkm.backends.base import LocalPoints, LocalSource

_kernels_for = functools.cache(plain.compile_kernels)


class PlainObjective(Objective):
    """Runs on the plain assigner of `kernels/plain.py`. Unless something is overridden, it is ordinary k-means."""

    #: These two only propose centres, and keep them if the objective is then lower.
    moves = frozenset({"breathing", "relocation"})
    #: Static methods that Numba can compile, with the arguments of the defaults.
    distance: Callable = staticmethod(plain.squared_distance)
    accumulate: Callable = staticmethod(plain.add_to_nearest)
    #: Numbers for `accumulate`.
    parameters: tuple[float, ...] = ()
    #: Each cluster has this many sums for each feature.
    sums_per_feature = 1

    def bind(self, source: "LocalSource", space: Space, algorithm: str, memory: MemoryPlan) -> "LocalPoints":
        if not isinstance(source, DenseSource):
            raise ValueError(f"Expected dense rows for {type(self).__name__}, but X is sparse.")
        kernels = _kernels_for(self.distance, self.accumulate)
        return PlainPoints(source, space, kernels, np.array(self.parameters, float), self.sums_per_feature * space.d)

    def centers_from(self, sums: np.ndarray, cluster_weights: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """The next centres of the clusters that have weight, from their sums and their present centres."""
        return sums / cluster_weights[:, None]

    def update(self, totals: Totals, centers: np.ndarray, space: Space) -> Update:
        filled, moved = totals.weights > 0, centers[:, : space.d].copy()
        moved[filled] = self.centers_from(totals.sums.sum(axis=1)[filled], totals.weights[filled], moved[filled])
        moved = space.project_centers(moved)
        shift = float(space.squared_norms(moved - centers).sum())
        return Update(moved, float(totals.rss.sum()), int(totals.arrivals.sum()), int((~filled).sum()), shift)
