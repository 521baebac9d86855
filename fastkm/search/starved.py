"""Moving centres that win hardly any rows to where they are needed."""

from typing import Any

import numpy as np

from ..assigners.totals import Assigner


def reassign_starved(centers: np.ndarray, masses: np.ndarray, ratio: float, assigner: Assigner, may_move: Any = True) -> bool:
    """Put each centre with less than `ratio` of the largest mass on a badly served row, in place; whether any moved."""
    is_starved = (masses < min(ratio, 1) * masses.max()) & may_move
    if not is_starved.any():
        return False
    far = assigner.farthest(np.count_nonzero(is_starved)).values
    far = list({row.tobytes(): row for row in far}.values())
    for starved, row in zip(np.flatnonzero(is_starved), far, strict=False):
        centers[starved] = row
    # As heavy as the lightest of the rest, or it would be starved again at once.
    masses[np.flatnonzero(is_starved)[: len(far)]] = masses[~is_starved].min()
    return len(far) > 0
