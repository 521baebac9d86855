"""What it costs to merge two clusters (Ward, 1963)."""

import numpy as np

from fastkm.kernels.dense.distance import squared_distance
from fastkm.kernels.dense.rows import locate_center
from fastkm.kernels.runtime.jit import kernel
from fastkm.kernels.simd.memory import at
from fastkm.kernels.threads.parallel import parallel_region, tasks


@kernel
def cheapest_merges(
    pool: np.ndarray,
    centers: np.ndarray,
    d: int,
    weights: np.ndarray,
    masses: np.ndarray,
    clusters: np.ndarray,
    group: int,
    partners: np.ndarray,
    costs: np.ndarray,
) -> None:
    """For each of `clusters`, the partner that raises the RSS least, and by how much.

    Partners come from the cluster's own run of `group` centres. Negative masses are out.
    """
    worker = parallel_region(pool)
    for task in tasks(worker, len(clusters)):
        a = clusters[task]
        least, partner, first = np.inf, a, a // group * group
        size = min(group, len(centers) - first)
        # A tie goes to the next in a circle. If all copies of a row had one partner, each merge would outdate them all.
        for ahead in range(a + 1, a + size):
            b = ahead - size if ahead >= first + size else ahead
            if masses[b] >= 0:
                share_of_b = masses[b] / (masses[a] + masses[b]) if masses[b] else 0.0
                rate, step = masses[a] * share_of_b, at(centers, (a, 0)) - at(centers, (b, 0))
                if rate * (at(weights, 0) * step * step) < least:  # Among narrow centres, one feature rules out most.
                    cost = rate * squared_distance(locate_center(centers, a, d), centers, b, weights)
                    if cost < least:
                        least, partner = cost, b
        partners[a], costs[a] = partner, least
