"""Better starts for wide rows that are mostly zeros, such as TF-IDF.

Such rows are all but orthogonal. A centre that starts on one row attracts few others, and a row's own
share of its centre holds it in its cluster, so Lloyd's iterations stall at once. Hartigan's moves
(Hartigan, 1975) judge a row against its cluster without it. They run with more clusters than are
wanted, and those that are least needed are removed along the way.
"""

from typing import TYPE_CHECKING, cast

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.fitting.efforts import Hartigan
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.sparse import hartigan as sparse_hartigan
from fastkm.kernels.sparse.hartigan import Partition
from fastkm.kernels.sparse.panel import WIDTH
from fastkm.kernels.threads.limits import WORK_PER_CALL

if TYPE_CHECKING:  # Most fits need not import scipy.sparse.
    from fastkm.backends.sparse.points import SparsePoints

_LEAST_SURPLUS = 12
_SURPLUS_SHARE = 0.02
# Surplus clusters are removed between these shares of the passes, so that clusters can form before and converge after.
_FIRST_REMOVAL, _LAST_REMOVAL = 0.15, 0.6
# float32 sums cannot tell clusters apart once the RSS is below this share of the rows' squared norms.
_RESOLUTION = 1e-3
# On text, the RSS stays above this share of the squared norms.
_SEPARATED = 0.6


def improve_start(
    points: LocalPoints, centers: np.ndarray, rng: np.random.Generator, plan: Hartigan | None
) -> np.ndarray:
    """The means of the partition that Hartigan's moves reach from that of `centers`.

    All weights must be positive. Dense points keep their centres, and so do all without a plan.
    """
    if not points.is_sparse or plan is None or "hartigan" not in points.space.objective.moves:
        return centers
    points = cast("SparsePoints", points)
    k, assigner = len(centers), points.assigner(len(centers))
    rss = float(assigner.step(centers).rss.sum())
    if k == 1 or not rss > _RESOLUTION * _total_squares(points):
        return centers
    assigner.labels[:] = _improved_labels(points, assigner.labels, k, rng, plan)
    return assigner.total(points.prepare(centers)).means(centers, points.space).centers


def _improved_labels(
    points: "SparsePoints", labels: np.ndarray, k: int, rng: np.random.Generator, plan: Hartigan
) -> np.ndarray:
    """Run passes of Hartigan's moves with surplus clusters, which are removed a few at a time."""
    n, spherical = points.n, points.space.objective.normalizes_rows
    surplus = min(max(_LEAST_SURPLUS, int(_SURPLUS_SHARE * k)), n - k)
    width = round_up(k + surplus, WIDTH)
    rows, weights = points.layout.euclidean_rows, points.weights / points.weights.max()
    sums = aligned((points.space.d, width), np.float32)
    partition = Partition(labels, np.zeros(n, np.int32), sums, *np.zeros((7, width)))
    partition.scores[k + surplus :] = np.inf
    sparse_hartigan.fill_partition(rows, weights, partition, spherical)

    work = width // WIDTH * (8 * len(rows.values) + 200 * n)
    n_passes = int(np.clip(plan.cycles // work, plan.fewest_passes, plan.most_passes))
    first, last = max(1, round(_FIRST_REMOVAL * n_passes)), round(_LAST_REMOVAL * n_passes)
    batches = np.array_split(rng.permutation(n), 1 + work // WORK_PER_CALL)
    for step in range(n_passes):
        if step >= first and surplus:
            count = -(-surplus // (last + 1 - step))
            _remove_clusters(partition, count)
            surplus -= count
        partition.losses[:] = 0
        n_moved = sum(sparse_hartigan.move_rows(rows, weights, batch, partition, spherical) for batch in batches)
        if not (n_moved or surplus):
            break
    return (np.cumsum(np.isfinite(partition.scores)) - 1)[partition.labels]


def _total_squares(points: LocalPoints) -> float:
    return float(np.einsum("i,i", points.weights, cast("SparsePoints", points).layout.rows.squares))


def is_well_separated(points: LocalPoints, centers: np.ndarray) -> bool:
    """Whether centres explain enough of the rows for Lloyd's iterations to move them, as splits and merges need."""
    return points.rss(centers) < _SEPARATED * _total_squares(points)


def _remove_clusters(partition: Partition, count: int) -> None:
    """Mark the clusters whose removal raises the RSS least. Their rows leave in the next pass."""
    losses = np.where(np.isfinite(partition.scores), partition.losses, np.inf)
    spared = np.zeros(len(losses), bool)
    for _ in range(count):
        # Two halves of one cluster are each cheap to remove, but only while the other stays.
        cluster = np.lexsort((losses, spared, np.isinf(partition.scores)))[0]
        partition.scores[cluster] = np.inf
        receivers = np.bincount(partition.runners_up[partition.labels == cluster], minlength=len(losses))
        spared |= receivers > receivers.max() / 2
