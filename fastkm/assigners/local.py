"""The assigner for dense rows in memory: a labeller, and a ledger of what it labelled."""

import numpy as np

from ..kernels import reduce
from ..kernels.distance import own_distances
from ..kernels.memory import aligned, round_up
from ..kernels.rows import EXACT_LANES
from ..kernels.threads import team_for
from .choice import Labeller
from .layout import Layout
from .totals import Assigner, FarRows, Totals


def new_ledger(n: int, d: int, k: int) -> reduce.Ledger:
    n_slabs = reduce.slab_count(n, d, k)
    sums = aligned((n_slabs, k, 2, round_up(d, EXACT_LANES)), np.float64, np.empty if n_slabs == 1 else np.zeros)
    return reduce.Ledger(
        sums=sums,
        figures=aligned((n_slabs, k, reduce.N_FIGURES), np.float64),
        anchors=aligned((k, round_up(d)), np.float64, np.empty),
        counted=np.full(round_up(n), -1, np.int32),
        stale=np.zeros(k + 1, np.int32),
    )


def farthest_first(distances: np.ndarray, count: int) -> np.ndarray:
    """The places of up to `count` of the largest positive distances; the earliest on a tie."""
    rank = max(0, len(distances) - count)
    places = np.flatnonzero((distances >= np.partition(distances, rank)[rank]) & (distances > 0))
    return places[np.argsort(-distances[places], kind="stable")[:count]]


def distances_to(layout: Layout, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's exact squared distance to the centre that its label names."""
    out = np.empty(layout.n)
    own_distances(team_for(layout.n * (layout.d + 10)), layout.rows, centers, layout.space.weights, labels, out)
    return out


def rest(assigner: Assigner) -> None:
    """Free the bounds of an assigner that is only kept for its results, while another one works."""
    if isinstance(assigner, LocalAssigner):
        assigner.labeller.rest()


class LocalAssigner:
    def __init__(self, layout: Layout, sample_weight: np.ndarray, labeller: Labeller, k: int) -> None:
        self._layout, self._sample_weight, self.labeller = layout, sample_weight, labeller
        self._ledger = new_ledger(layout.n, layout.d, k)
        self._totals = Totals(self._ledger.sums[0], self._ledger.figures[0])
        self._is_new = True
        self._team = team_for(layout.n * (layout.d + 20) / 8 + 2 * k * layout.d)

    @property
    def labels(self) -> np.ndarray:
        return self.labeller.labels[: self._layout.n]

    def step(self, centers: np.ndarray) -> Totals:
        layout = self._layout
        self.labeller.label(centers, centers if self._is_new else self._ledger.anchors)
        self._is_new = False
        reduce.update_ledger(
            self._team, layout.rows, self._sample_weight, centers, layout.space.weights,
            self.labeller.labels, self._ledger,
        )  # fmt: skip
        return self._totals

    def distances(self) -> np.ndarray:
        """Each row's squared distance to its centre, as of the last step."""
        return distances_to(self._layout, self._ledger.anchors, self.labels)

    def farthest(self, count: int) -> FarRows:
        distances, weighted = self.distances(), len(self._sample_weight)
        if weighted:
            distances[self._sample_weight == 0] = 0
        rows = farthest_first(distances, count)
        weights = self._sample_weight[rows] if weighted else np.ones(len(rows))
        return FarRows(distances[rows], self._layout.space.pad(self._layout.values(rows)), weights, self.labels[rows])
