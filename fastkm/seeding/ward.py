"""Merging clusters by Ward's criterion."""

import numpy as np

from ..kernels.merges import cheapest_merges
from ..kernels.threads import spans, team_for
from ..space import Space

_BLUR = 0.5


def merge(
    centers: np.ndarray, masses: np.ndarray, count: int, space: Space, rng: np.random.Generator | None = None
) -> np.ndarray:
    """`count` fewer centres: each time, the pair that costs least to merge becomes one.

    With `rng` the costs are blurred a little, so that repeated calls try other pairs.
    """
    centers, masses, k = centers.copy(), masses.copy(), len(centers)
    partners, costs, outdated = np.empty(k, np.intp), np.empty(k), np.arange(k)
    blur = 1.0 if rng is None else 1 + _BLUR * rng.random(k)
    for _ in range(count):
        work = len(outdated) * k * (space.d / 2 + 16)
        team = team_for(work)
        for first, end in spans(len(outdated), work, team):
            cheapest_merges(team, centers, space.d, space.weights, masses, outdated[first:end], partners, costs)
        kept = int((costs * blur).argmin())
        gone = partners[kept]
        if masses[gone]:
            centers[kept] += (centers[gone] - centers[kept]) * (masses[gone] / (masses[kept] + masses[gone]))
        masses[kept] += masses[gone]
        masses[gone], costs[gone], partners[gone] = -1, np.inf, -1
        # A merged cluster is never cheaper to join than the cheaper of its parts, so only these can change.
        outdated = np.flatnonzero((partners == gone) | (partners == kept))
    return space.admissible(centers[masses >= 0])
