"""Moving centres that win hardly any rows to where they are needed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastkm.backends import Points
from fastkm.fitting.sampling import gather, sampler_around


def reassign_starved(
    points: Points,
    centers: np.ndarray,
    cluster_weights: np.ndarray,
    ratio: float,
    may_move: Any,
    new_rng: Callable[[], np.random.Generator],
) -> bool:
    """Put each centre with less than `ratio` of the largest mass on a row, in place. Whether any moved."""
    is_starved = (cluster_weights < min(ratio, 1) * cluster_weights.max()) & may_move
    starved = np.flatnonzero(is_starved)
    if not len(starved):
        return False
    # The draw favours badly served rows. The very farthest would be outliers, where a centre starves again.
    rng = new_rng()
    drawn = gather(points, sampler_around(points, centers, len(starved), rng)).points
    unserved = rng.permutation(np.flatnonzero(drawn.own_distances(centers, drawn.nearest(centers))))[: len(starved)]
    starved = starved[: len(unserved)]
    centers[starved] = drawn.values(unserved)
    # As heavy as the lightest of the rest, or it would be starved again at once.
    cluster_weights[starved] = cluster_weights[~is_starved].min()
    return len(starved) > 0
