"""Each row's distances to all others, summed by cluster as they are computed."""

import numpy as np

from fastkm.kernels.runtime.jit import helper, kernel
from fastkm.kernels.simd.across import bits, total
from fastkm.kernels.simd.memory import at, load, load_tuple, on_stack, splat_rows, store
from fastkm.kernels.simd.vector import BATCH, LANES, Lanes, fma, lane_numbers, minimum, sqrt, zeros
from fastkm.kernels.threads.parallel import parallel_region, tasks

#: Rows in one task. They meet each panel while it is in the nearest cache.
BLOCK = 64
# A squared distance below this share of the squared norm has lost too many digits in the expanded form.
_CANCELLATION = 1e-5


@helper
def _squared_distances(rows: np.ndarray, slots: tuple, panels: np.ndarray, p: int) -> Lanes:
    d, sums = panels.shape[1] - 2, zeros(panels, LANES, BATCH)
    for f in range(d + 2):
        sums = fma(splat_rows(rows, slots, f), load(panels, (p, f, 0)), sums)
    spare = on_stack(np.float64, BATCH, LANES)
    store(spare, (0, 0), fma(splat_rows(rows, slots, d), -_CANCELLATION, sums))
    least = zeros(np.float64, LANES)
    for member in range(BATCH):
        least = minimum(load(spare, (member, 0)), least)
    if bits(least < 0.0):  # Close rows far from the origin: only differences keep their digits.
        sums = zeros(panels, LANES, BATCH)
        for f in range(d):
            difference = fma(load(panels, (p, f, 0)), 0.5, splat_rows(rows, slots, f))
            sums = fma(difference, difference, sums)
    return sums


@kernel
def cluster_distances(
    pool: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    panels: np.ndarray,
    shares: np.ndarray,
    starts: np.ndarray,
    root: bool,
    own: np.ndarray,
    other: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """own[i] = row i's mean distance to its cluster, itself included; other[i] = the least to another.

    A row x is given as (x, |x|^2, 1) in `rows` and as (-2 x, 1, |x|^2) in `panels`, so that a dot product is a
    squared distance. Cluster c fills panels[starts[c] : starts[c + 1], feature, lane], and shares[panel, lane]
    has each member's share of its weight, or 0 for padding. Without `root`, distances stay squared.
    """
    worker = parallel_region(pool)
    slots, sums = on_stack(np.int32, BLOCK), on_stack(np.float64, BLOCK, LANES)
    for task in tasks(worker, end_block - first_block):
        start = (first_block + task) * BLOCK
        size = min(BLOCK, len(rows) - start)
        store(slots, 0, minimum(lane_numbers(BLOCK) + start, len(rows) - 1))
        for c in range(len(starts) - 1):
            for first in range(0, BLOCK, BATCH):
                store(sums, (first, 0), zeros(np.float64, LANES, BATCH))
            for p in range(at(starts, c), at(starts, c + 1)):
                for first in range(0, size, BATCH):
                    distances = _squared_distances(rows, load_tuple(slots, first, BATCH), panels, p)
                    if root:
                        distances = sqrt(distances)
                    so_far = load(sums, (first, 0), LANES, BATCH)
                    store(sums, (first, 0), fma(distances, load(shares, (p, 0)), so_far))
            for r in range(size):
                mean, i = total(load(sums, (r, 0))), start + r
                if at(labels, i) == c:
                    own[i] = mean
                elif mean < at(other, i):
                    other[i] = mean
