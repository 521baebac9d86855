"""A restart that searches: descend on a sample until that stalls, search there, and finish on all rows."""

import numpy as np

from ..data.base import LocalPoints, Points
from ..driver import Observer, Rules, Run, converge
from .breathing import LEAST_GAIN
from .hartigan import improve_start, is_well_separated
from .refine import refine

#: Reasons to stop that also rule out a search and further restarts.
USERS_STOPS = "callback", "inertia"


class Descent:
    """The first step, taken at once. If `local` is all rows, it and the finish are one run with one history."""

    def __init__(
        self,
        points: Points,
        local: LocalPoints,
        seeds: np.ndarray,
        rules: Rules,
        effort: str,
        rng: np.random.Generator,
        observe: Observer | None,
    ) -> None:
        self._points, self._local, self._is_whole = points, local, local is points
        self._rules, self._effort, self._rng, self._observe = rules, effort, rng, observe
        self._seeds = seeds = improve_start(local, seeds, rng, effort)
        self._quiet = Rules(rules.max_iter, shift=0.0)  # Runs that are compared stop by their gain in RSS.
        # On rows like text, breathing would cost k * d in vain.
        self._is_final = local.is_sparse and effort != "best" and not is_well_separated(local, seeds)
        if self._is_final:
            run = converge(points.assigner(len(seeds)), seeds, points.space, rules, observe)
        else:
            descent = (rules if self._is_whole else self._quiet)._replace(least_gain=LEAST_GAIN)
            run = converge(
                local.assigner(len(seeds)), seeds, points.space, descent, observe if self._is_whole else None
            )
        self._run, self.rss, self.stop_reason, self.assigner = run, run.rss, run.stop_reason, run.assigner

    def or_lower(self, later: "Descent") -> "Descent":
        """The lower of the two. If the user stopped the later, that holds for both."""
        lower = later if later.rss < self.rss else self
        if later.stop_reason in USERS_STOPS:
            lower.stop_reason = later.stop_reason
        return lower

    def search_and_finish(self) -> Run:
        """Call it once: it lets go of the descent's memory."""
        points, rules, first, k = self._points, self._rules, self._run, len(self._seeds)
        del self._run, self.assigner
        if self._is_final:
            return first._replace(stop_reason=self.stop_reason)
        if self.stop_reason in USERS_STOPS or len(first.history) == rules.max_iter:
            # The user's own limit ended the descent, so there is no search.
            if self._is_whole:
                return first._replace(stop_reason=self.stop_reason.replace("stalled", "max_iter"))
            return converge(points.assigner(k), self._seeds, points.space, rules, self._observe)
        del self._seeds
        history = first.history if self._is_whole else []
        found = refine(self._local, first, self._quiet, self._rng, self._effort, points.n)
        if self._is_whole and found is first and self.stop_reason != "stalled":
            return first
        centers, assigner = found.centers, found.assigner if self._is_whole else None
        del first, found, self._local
        return converge(assigner or points.assigner(k), centers, points.space, rules, self._observe, history)
