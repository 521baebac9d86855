"""Distances as the memberships of fuzzy c-means."""

import numpy as np

from fastkm.kernels.runtime.jit import kernel
from fastkm.kernels.simd.memory import at
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

_BLOCK = 256


@kernel
def share_out(pool: np.ndarray, table: np.ndarray, labels: np.ndarray, exponent: float, nudge: float) -> None:
    """Turn each row of distances, in place, into weights that sum to 1 and fall as distance ** -exponent.

    The label's is multiplied by `nudge`.
    """
    worker = parallel_region(pool)
    n, k = table.shape
    for block in tasks(worker, ceil_div(n, _BLOCK)):
        for i in range(block * _BLOCK, min(n, (block + 1) * _BLOCK)):
            own, total = np.float64(at(table, (i, at(labels, i)))), 0.0
            for c in range(k):
                ratio = own / at(table, (i, c))
                ratio = ratio if ratio < 1 else 1.0  # Also on a centre, where it is 0 / 0.
                table[i, c] = weight = ratio * ratio if exponent == 2 else ratio if exponent == 1 else ratio**exponent
                total += weight
            for c in range(k):
                table[i, c] *= 1 / total
            table[i, at(labels, i)] = min(nudge / total, 1.0)
