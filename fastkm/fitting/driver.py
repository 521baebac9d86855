"""The one convergence loop. It sees totals, never rows, so it serves every kind of data."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastkm.backends.totals import Assigner, Totals
from fastkm.kernels.dense.rows import NO_VALUES
from fastkm.objectives.space import Space

from .momentum import Momentum

# Far rows are often copies of each other, so repair looks at more than it needs.
_CANDIDATES_PER_REPAIR = 16
# A run that is this many of its last gains above the RSS to beat will not catch up.
_HOPELESS = 12
# Centres are subtracted this many at a time, to spare a copy of them all.
_PART = 1024
# In standard deviations of a column: how far centres that are not moved may lie from the means, in root mean square.
_MOST_OFFSET = 0.15


class Rules(NamedTuple):
    """When a run ends. `shift` is in internal units, `inertia` as users see it."""

    max_iter: int
    shift: float
    inertia: float = -np.inf
    #: Inside a search, a run is "stalled" once an iteration gains less than this share of the RSS,
    least_gain: float = -np.inf
    #: or too little to ever get below this internal RSS.
    rss_to_beat: float = np.inf
    #: A run is also "stalled", and keeps its centres, once the means would gain less than this share of the RSS.
    least_update: float = -np.inf
    #: Of the columns. Starting centres must also be near the means in each, even in one that hardly counts in the RSS.
    variances: np.ndarray = NO_VALUES

    def has_stalled(self, rss: float, gain: float) -> bool:
        return gain < self.least_gain * rss or rss - self.rss_to_beat > _HOPELESS * gain


class Iteration(NamedTuple):
    """One assignment and the update that follows it."""

    #: The RSS of the assignment, before the centres move.
    inertia: float
    #: Rows of positive weight that changed cluster. The first assignment moves them all.
    moved: int
    #: The sum of the squared distances that the centres moved.
    shift: float


class Run(NamedTuple):
    """`totals` and the assigner's labels belong to `centers`, until the assigner's next step.

    The totals come without their sums, which a search would hold several times over.
    """

    centers: np.ndarray
    rss: float
    totals: Totals
    assigner: Assigner
    history: list[Iteration]
    stop_reason: str


#: Told each iteration's history and new centres; returns whether to stop.
Observer = Callable[[list[Iteration], np.ndarray], bool]


def converge(
    assigner: Assigner,
    centers: np.ndarray,
    space: Space,
    rules: Rules,
    observe: Observer | None = None,
    earlier: Sequence[Iteration] = (),
    with_momentum: bool = False,
) -> Run:
    """Iterate from `centers`. With the `earlier` iterations of a run, carry that run on."""
    history, previous = list(earlier), np.inf
    totals, momentum = assigner.step(centers), Momentum(space) if with_momentum else None
    reason, is_hard = None, space.objective.has_hard_clusters
    while not reason and len(history) < rules.max_iter:
        means, rss, moved, n_empty, shift = space.objective.update(totals, centers, space)
        if momentum:  # Its centres are no means, so runs are judged by the RSS of the clusters about theirs.
            if space.objective.centers_are_means:
                rss -= _gain_of_means(totals, centers, means, space)
            if momentum.has_overshot(rss, n_empty > 0):
                centers, totals = momentum.means, assigner.step(momentum.means)
                continue
        is_exact = fits_exactly(rss, totals, space)
        repaired = n_empty > 0 and not is_exact
        if repaired:
            means = _repair(assigner, totals, means, space)
            shift = float(space.squared_norms(means - centers).sum())
        may_stall = rules.least_update > 0 and shift > 0 and not repaired
        is_negligible = may_stall and _is_negligible(totals, centers, means, space, rules, is_first=not history)
        if is_negligible or (is_exact and rss > 0):
            means, shift = centers, 0.0
        history.append(Iteration(space.inertia(rss), moved, space.inertia(shift)))

        if observe is not None and observe(history, means):
            reason = "callback"
        elif history[-1].inertia <= rules.inertia:
            reason = "inertia"
        elif is_negligible and not is_exact:
            reason = "stalled"
        elif is_hard and moved == 0 and (previous < np.inf or shift == 0) and not repaired:
            reason = "labels"
        elif shift <= rules.shift and not repaired:
            reason = "centers"
        elif not repaired and rules.has_stalled(rss, previous - rss):
            reason = "stalled"
        previous = rss
        if momentum and not reason and len(history) < rules.max_iter:
            means = momentum.ahead(means, rss)

        if shift > 0 or (means is not centers and (means != centers).any()):
            centers, totals = means, assigner.step(means)
            if reason == "centers" and is_hard and not totals.counts.all():
                reason = None  # The last small move emptied a cluster, which the next iteration repairs.
    statistics = Totals(NO_VALUES, totals.statistics, totals.cell_weights)
    return Run(centers, float(totals.rss.sum()), statistics, assigner, history, reason or "max_iter")


def fits_exactly(rss: float, totals: Totals, space: Space) -> bool:
    """Whether every row lies on its centre."""
    return rss <= space.objective.rounding_rss(totals, space)


def _gain_of_means(totals: Totals, centers: np.ndarray, means: np.ndarray, space: Space) -> float:
    """How much lower the clusters' RSS is about their means than about `centers`."""
    if not len(totals.cell_weights):
        return float(totals.weights @ space.squared_norms(means - centers))
    moves = (means - centers)[:, : space.d]
    return float((totals.cell_weights[:, : space.d] * moves * moves).sum(axis=0) @ space.weights[: space.d])


def _is_negligible(
    totals: Totals, centers: np.ndarray, means: np.ndarray, space: Space, rules: Rules, is_first: bool
) -> bool:
    """Whether moving the centres to the means would change next to nothing, before any row changes cluster."""
    weights, offsets = totals.weights, np.zeros(centers.shape[1])
    for first in range(0, len(centers), _PART):
        moves = means[first : first + _PART] - centers[first : first + _PART]
        offsets += np.einsum("i,ij,ij->j", weights[first : first + _PART], moves, moves)
    is_far = offsets[: space.d] > _MOST_OFFSET**2 * weights.sum() * rules.variances
    is_far &= (rules.variances > 0) & is_first
    return bool((offsets * space.weights).sum() < rules.least_update * totals.rss.sum() and not is_far.any())


def _repair(assigner: Assigner, totals: Totals, means: np.ndarray, space: Space) -> np.ndarray:
    """Give each empty cluster one of the rows that lie farthest from their centres."""
    counts, weights = totals.counts.copy(), totals.weights
    empty = list(np.flatnonzero(counts == 0))
    far, taken = assigner.farthest(_CANDIDATES_PER_REPAIR * len(empty)), set()
    for values, weight, donor in zip(far.values, far.weights, far.labels, strict=True):
        if empty and counts[donor] > 1 and values.tobytes() not in taken:
            taken.add(values.tobytes())
            means[empty.pop(0)] = values
            counts[donor], weights[donor] = counts[donor] - 1, weights[donor] - weight
            if weights[donor] > 1e-6 * weight and space.objective.centers_are_means:
                means[donor] += (means[donor] - values) * (weight / weights[donor])
    return space.project_centers(means)
