"""Momentum for Lloyd iterations, which crosses the flat valleys of a k that is too large in fewer steps."""

import numpy as np

from fastkm.objectives.space import Space

_MOST_MOMENTUM = 0.9


class Momentum:
    """Carries the centres on past the means, a little farther with each iteration that lowers the RSS."""

    def __init__(self, space: Space) -> None:
        self._space, self._streak = space, 0
        #: The last means that were accepted, and the RSS of their clusters about them.
        self.means, self._rss = np.zeros(0), np.inf

    def has_overshot(self, rss: float, has_empty_cluster: bool) -> bool:
        """Whether the clusters of the last step are no better. The run must then go back to `means`."""
        has_overshot = self._streak > 1 and (has_empty_cluster or rss >= self._rss)
        self._streak *= not (has_overshot or has_empty_cluster)
        return has_overshot

    def ahead(self, means: np.ndarray, rss: float) -> np.ndarray:
        """The centres for the next step."""
        last, self.means, self._rss, self._streak = self.means, means, rss, self._streak + 1
        if self._streak == 1:
            return means
        return self._space.project_centers(
            means + min(_MOST_MOMENTUM, (self._streak - 1) / (self._streak + 1)) * (means - last)
        )
