"""Splitting the clusters that gain most, with new centres or with those that are cheapest to remove."""

import numpy as np

from fastkm.kernels.training.codebook import (
    AXIS_MASS,
    COSTLIEST_ROW,
    HIGHEST_COST,
    MASS,
    PRICE,
    REMOVAL_COST,
    SHARE,
    SIDE_SUM,
    SIDE_WEIGHT,
)

from .learner import Learner

_MOST_REMOVED_SHARE = 0.25
# Once the neighbours have adapted, a split gains more than its statistics say, and a removal costs less.
# Tiny clusters cannot adapt, so this applies in full only from so many rows for each.
_OPTIMISM, _ADAPTING_ROWS = 0.5, 200
# Two-means ends in a local optimum too, so all but the best axes start afresh after each pass.
# Fewer do if a cluster has fewer rows than features, since one pass then finds no good axis.
_RESTARTED_SHARES = 0.45, 0.85


def split_clusters(learner: Learner, n_new: int, relocates: bool, evenness: float) -> float:
    """Add `n_new` centres, and move others where that pays, by the last pass's statistics. Gives the moves' gain."""
    k, statistics = learner.k, learner.statistics
    by_axis, by_row = _gains_across_axes(statistics), statistics[:, HIGHEST_COST]
    sizes = statistics[:, SIDE_WEIGHT : SIDE_WEIGHT + 2].sum(axis=1)
    optimism = 1 + _OPTIMISM * min(1, learner.sample.n / (k * _ADAPTING_ROWS))
    # Under limits on the sizes, a centre also serves its share of the rows at their price.
    revenues, favour = statistics[:, PRICE] * sizes.mean(), (sizes / sizes.mean()) ** evenness
    gains = favour * np.maximum(by_axis, by_row) + revenues / optimism
    removal_costs = favour * statistics[:, REMOVAL_COST] + revenues
    donors = np.argsort(-gains, kind="stable")
    removed = _removable(learner, removal_costs, donors[:n_new]) if relocates else donors[:0]
    donors = donors[~np.isin(donors, removed)]
    removed = removed[: len(donors) - n_new]
    removed = removed[removal_costs[removed] < optimism * gains[donors[n_new : n_new + len(removed)]]]
    donors = donors[: n_new + len(removed)]
    gain = float(gains[donors[n_new:]].sum() - removal_costs[removed].sum())
    _hand_over_rows(learner, removed)
    _split(learner, donors, np.concatenate([np.arange(k, k + n_new), removed]), by_row[donors] > by_axis[donors])
    if not n_new:
        share = np.interp(learner.sample.n / (k * learner.sample.d), (0, 1), _RESTARTED_SHARES)
        _restart_axes(learner, np.argsort(by_axis, kind="stable")[: int(share * k)])
    learner.k += n_new
    return gain


def fill_empty_clusters(learner: Learner) -> None:
    """Put the centres that won no row in the last pass on the costliest rows, which spares an exact iteration."""
    statistics = learner.statistics
    empty = np.flatnonzero(statistics[:, SIDE_WEIGHT : SIDE_WEIGHT + 2].sum(axis=1) == 0)
    donors = np.argsort(-statistics[:, HIGHEST_COST], kind="stable")[: len(empty)]
    rows = statistics[donors, COSTLIEST_ROW].astype(np.intp)
    learner.codebook.means[empty, : learner.sample.d], learner.assignment.labels[rows] = (
        learner.sample.values(rows),
        empty,
    )


def _gains_across_axes(statistics: np.ndarray) -> np.ndarray:
    """What each cluster's RSS would fall by if it were cut in two across its axis."""
    weights, sums = statistics[:, SIDE_WEIGHT : SIDE_WEIGHT + 2], statistics[:, SIDE_SUM : SIDE_SUM + 2]
    with np.errstate(all="ignore"):
        positions = sums / weights
        return np.nan_to_num(np.square(positions[:, 1] - positions[:, 0]) * weights.prod(axis=1) / weights.sum(axis=1))


def _removable(learner: Learner, costs: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Centres that may go at the same time, the cheapest first."""
    k = learner.k
    cheapest = np.argsort(costs, kind="stable")[: int(np.ceil(k * _MOST_REMOVED_SHARE))]
    ranks, nearest = np.arange(len(cheapest)), learner.codebook.neighbours[cheapest, 1]
    # Two centres close together are each cheap to remove, but only while the other stays.
    first_conflict = np.full(k, k)
    first_conflict[cheapest] = ranks
    may_go = ranks < first_conflict[nearest]
    np.minimum.at(first_conflict, nearest, ranks)
    return cheapest[may_go & (ranks == first_conflict[cheapest]) & ~np.isin(cheapest, donors)]


def _hand_over_rows(learner: Learner, removed: np.ndarray) -> None:
    """The rows of a removed centre go on from their second one, or from its nearest neighbour if that goes too."""
    if len(removed):
        heirs, (labels, shortlists, _) = np.arange(learner.k, dtype=np.int32), learner.assignment
        heirs[removed] = learner.codebook.neighbours[removed, 1]
        rows = np.flatnonzero((heirs != np.arange(learner.k)).take(labels))
        labels[rows] = heirs.take(shortlists[rows, 1], mode="clip")


def _split(learner: Learner, donors: np.ndarray, added: np.ndarray, at_row: np.ndarray) -> None:
    """Put each added centre on the mean of side 1 of its donor, or on the donor's costliest row."""
    means, axes, _, neighbours, twins, statistics = learner.codebook
    shares = np.where(at_row, 0, statistics[donors, SHARE])
    means[donors] -= shares[:, None].astype(np.float32) * axes[donors]
    means[added] = means[donors] + axes[donors]
    rows = statistics[donors[at_row], COSTLIEST_ROW].astype(np.intp)
    means[added[at_row], : learner.sample.d] = learner.sample.values(rows)
    cluster_weights = statistics[donors, MASS] / 2  # Both halves have to adapt, so their past counts for less.
    statistics[added, MASS], statistics[donors, MASS] = cluster_weights * shares, cluster_weights * (1 - shares)
    statistics[added, PRICE] = statistics[donors, PRICE]
    _restart_axes(learner, np.concatenate([donors, added]))
    neighbours[added], twins[donors], twins[added] = neighbours[donors], added, donors


def _restart_axes(learner: Learner, centers: np.ndarray) -> None:
    book = learner.codebook
    book.axes[centers], book.statistics[centers, AXIS_MASS], book.statistics[centers, SHARE] = 0, 0, 0.5
