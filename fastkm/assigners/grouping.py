"""Groups of nearby centres, so that one lower bound can speak for a whole group."""

import numpy as np


def group_centers(points: np.ndarray, size: int) -> np.ndarray:
    """An order of `points` in which each run of `size` lies close together."""
    order = np.arange(len(points), dtype=np.int32)
    pending = [order]
    while pending:
        members = pending.pop()
        if len(members) <= size:
            continue
        cut = -(-len(members) // size) // 2 * size
        # Two-means with fixed sizes. einsum, because BLAS would leave its threads spinning.
        spread = points[members]
        spread -= spread.mean(axis=0)
        direction = spread[np.argmax(np.einsum("ij,ij->i", spread, spread))]
        for _ in range(3):
            ranks = np.argsort(np.einsum("ij,j->i", spread, direction))
            direction = -spread[ranks[:cut]].sum(axis=0)
        members[:] = members[ranks]
        pending += members[:cut], members[cut:]
    return order
