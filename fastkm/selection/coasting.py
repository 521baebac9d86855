"""Lloyd iterations with momentum, which cross the flat valleys of a k that is too large in fewer steps."""

import numpy as np

from ..assigners.totals import Assigner
from ..driver import Rules
from ..space import Space

_MOST_MOMENTUM = 0.9


def coast(assigner: Assigner, centers: np.ndarray, space: Space, rules: Rules) -> tuple[np.ndarray, float]:
    """Centres near an optimum for `converge` to finish, no worse than `centers`; and an RSS that they do not exceed."""
    best, least, streak = centers, np.inf, 0
    for _ in range(rules.max_iter):
        totals = assigner.step(centers)
        means, (rss, _, n_empty, shift) = totals.means(centers, space)
        # The RSS of the present clusters about their means, which the means can only improve on.
        rss -= 0 if space.is_cosine else totals.weights @ space.squared_norms(means - centers)
        if n_empty or rss >= least:
            if not streak:
                break
            centers, streak = best, 0
            continue
        if shift <= rules.shift or (streak and rules.has_stalled(rss, least - rss)):
            return means, rss
        streak += 1
        centers = space.admissible(means + min(_MOST_MOMENTUM, (streak - 1) / (streak + 1)) * (means - best))
        best, least = means, rss
    return best, least
