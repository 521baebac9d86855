"""Moving centres that win hardly any rows to where they are needed."""

from typing import Any

import numpy as np

from ..data import Points


def reassign_starved(
    points: Points, centers: np.ndarray, masses: np.ndarray, ratio: float, may_move: Any = True
) -> bool:
    """Put each centre with less than `ratio` of the largest mass on a row, in place. Whether any moved."""
    is_starved = (masses < min(ratio, 1) * masses.max()) & may_move
    starved = np.flatnonzero(is_starved)
    if not len(starved):
        return False
    # The draw favours badly served rows. The very farthest would be outliers, where a centre starves again.
    rows = np.unique(points.draw((np.arange(len(starved)) + 0.5) / len(starved), centers)[0])
    drawn = points.subset(rows, np.zeros(0))
    unserved = np.flatnonzero(drawn.own_distances(centers, drawn.nearest(centers)))
    starved = starved[: len(unserved)]
    centers[starved] = drawn.values(unserved)
    # As heavy as the lightest of the rest, or it would be starved again at once.
    masses[starved] = masses[~is_starved].min()
    return len(starved) > 0
