"""The distance from every row to every centre, in float64."""

import numpy as np

from fastkm.kernels.runtime.jit import kernel
from fastkm.kernels.simd.across import bits, lowest_bit
from fastkm.kernels.simd.memory import at, load, load_tuple, on_stack, splat_rows, store
from fastkm.kernels.simd.vector import BATCH, LANES, convert, fma, lane_numbers, sqrt, zeros
from fastkm.kernels.threads.parallel import THREAD, parallel_region, tasks

from .distance import squared_distance
from .frame import stage
from .rows import Rows, locate, locate_center

BLOCK = 64
# A squared distance below this share of the norms has lost too many digits in the expanded form.
_CANCELLATION = 1e-4


@kernel
def all_distances(
    pool: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    panels: np.ndarray,
    norms: np.ndarray,
    staged: np.ndarray,
    root: bool,
    scale: float,
    out: np.ndarray,
    not_finite: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """out[i, c] = scale * the squared distance, or its root. The frame's gain must be the weights' root.

    The range of blocks that starts at 0 goes first, and fills panels[panel, feature, lane] and
    `norms`. `staged` is scratch for one block a thread.
    """
    worker = parallel_region(pool)
    k, base = len(centers), worker[THREAD] * BLOCK
    slots, row_norms = on_stack(np.int32, BLOCK), on_stack(np.float64, BLOCK)
    dots, tail = on_stack(np.float64, BATCH, LANES), on_stack(out, LANES)
    store(slots, 0, lane_numbers(BLOCK) + base)
    for p in tasks(worker, len(panels) if first_block == 0 else 0):
        for c in range(p * LANES, min(k, (p + 1) * LANES)):
            norms[c], _ = stage(locate_center(centers, c, rows.d), frame, staged, base)
            for f in range(rows.d):
                panels[p, f, c % LANES] = -2 * at(staged, (base, f))

    for task in tasks(worker, end_block - first_block):
        start = (first_block + task) * BLOCK
        size = min(BLOCK, rows.n - start)
        for r in range(size):
            row_norms[r], _ = stage(locate(rows, start + r), frame, staged, base + r)
            if not row_norms[r] < np.inf:
                not_finite[0] = 1
        for p in range(len(panels)):
            width = min(LANES, k - p * LANES)
            for first in range(0, size, BATCH):
                batch, sums = load_tuple(slots, first, BATCH), zeros(panels, LANES, BATCH)
                for f in range(rows.d):
                    sums = fma(splat_rows(staged, batch, f), load(panels, (p, f, 0)), sums)
                store(dots, (0, 0), sums)
                for member in range(min(BATCH, size - first)):
                    i = start + first + member
                    both = load(norms, p * LANES) + at(row_norms, first + member)
                    squares = load(dots, (member, 0)) + both
                    unsure = ~bits(squares > both * _CANCELLATION) & ((1 << width) - 1)
                    if unsure:
                        store(dots, (member, 0), squares)
                        while unsure:
                            lane = lowest_bit(unsure)
                            unsure &= unsure - 1
                            dots[member, lane] = squared_distance(locate(rows, i), centers, p * LANES + lane, weights)
                        squares = load(dots, (member, 0))
                    values = convert((sqrt(squares) if root else squares) * scale, out)
                    if width == LANES:
                        store(out, (i, p * LANES), values)
                    else:
                        store(tail, 0, values)
                        for lane in range(width):
                            store(out, (i, p * LANES + lane), load(tail, lane, 1))
