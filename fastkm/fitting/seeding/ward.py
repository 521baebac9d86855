"""Merging clusters by Ward's criterion."""

import numpy as np

from fastkm.backends.dense.grouping import group_centers
from fastkm.kernels.seeding.merges import cheapest_merges
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.objectives.space import Space

_BLUR = 0.5
# Among more centres than this, each looks for its partner in a group of nearby ones, so the time grows only with k.
_MOST_COMPARED, _GROUP = 2048, 256


def merge(
    centers: np.ndarray, cluster_weights: np.ndarray, count: int, space: Space, rng: np.random.Generator | None = None
) -> np.ndarray:
    """`count` fewer centres: each time, the pair that costs least to merge becomes one.

    With `rng` the costs are blurred a little, so that repeated calls try other pairs.
    """
    centers, cluster_weights = centers.copy(), cluster_weights.copy()
    while count and len(centers) > _MOST_COMPARED:
        kept, gone, _ = cheapest_pairs(centers, cluster_weights, min(count, len(centers) // 8), space)
        merge_pairs(centers, cluster_weights, kept, gone)
        centers, cluster_weights, count = (
            np.delete(centers, gone, axis=0),
            np.delete(cluster_weights, gone),
            count - len(gone),
        )
    k = len(centers)
    partners, costs, outdated = np.empty(k, np.intp), np.empty(k), np.arange(k)
    blur = 1.0 if rng is None else 1 + _BLUR * rng.random(k)
    for _ in range(count):
        _find_partners(centers, cluster_weights, outdated, k, space, partners, costs)
        a = int((costs * blur).argmin())
        b = partners[a]
        if cluster_weights[b]:
            centers[a] += (centers[b] - centers[a]) * (cluster_weights[b] / (cluster_weights[a] + cluster_weights[b]))
        cluster_weights[a] += cluster_weights[b]
        cluster_weights[b], costs[b], partners[b] = -1, np.inf, -1
        # A merged cluster is never cheaper to join than the cheaper of its parts, so only these can change.
        outdated = np.flatnonzero((partners == b) | (partners == a))
    return space.project_centers(centers[cluster_weights >= 0])


def cheapest_pairs(
    centers: np.ndarray, cluster_weights: np.ndarray, count: int, space: Space
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to `count` pairs that share no cluster, the cheapest first: the heavier ones, the lighter, and the costs."""
    k, group = len(centers), len(centers)
    order, partners, costs = np.arange(k), np.empty(k, np.intp), np.empty(k)
    if k > _MOST_COMPARED:
        order, group = group_centers(centers * np.sqrt(space.weights), _GROUP).astype(np.intp), _GROUP
        centers = centers[order]
    _find_partners(centers, cluster_weights[order], np.arange(k), group, space, partners, costs)
    firsts: list[int] = []
    taken: set[int] = set()
    for a in np.argsort(costs, kind="stable").tolist():
        if len(firsts) == count or not costs[a] < np.inf:
            break
        if a not in taken and partners[a] not in taken:
            firsts.append(a)
            taken.update((a, partners[a]))
    first, second = order[firsts], order[partners[firsts]]
    is_heavier = cluster_weights[first] >= cluster_weights[second]
    return np.where(is_heavier, first, second), np.where(is_heavier, second, first), costs[firsts]


def merge_pairs(centers: np.ndarray, cluster_weights: np.ndarray, kept: np.ndarray, gone: np.ndarray) -> None:
    """Give each kept cluster the mean and the mass of its pair, in place."""
    cluster_weights[kept] += cluster_weights[gone]
    shares = np.divide(
        cluster_weights[gone], cluster_weights[kept], out=np.zeros(len(gone)), where=cluster_weights[gone] > 0
    )
    centers[kept] += (centers[gone] - centers[kept]) * shares[:, None]


def _find_partners(
    centers: np.ndarray,
    cluster_weights: np.ndarray,
    clusters: np.ndarray,
    group: int,
    space: Space,
    partners: np.ndarray,
    costs: np.ndarray,
) -> None:
    pool = pool_for(work := len(clusters) * group * (space.d / 2 + 16))
    for first, end in spans(len(clusters), work, pool):
        cheapest_merges(
            pool, centers, space.d, space.weights, cluster_weights, clusters[first:end], group, partners, costs
        )
