"""The steps of one restart: sample, seed, train or descend, improve, and finish on all rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.fitting.moves.breathing import LEAST_GAIN
from fastkm.fitting.moves.hartigan import improve_start, is_well_separated
from fastkm.fitting.moves.refine import affordable_swaps, refine
from fastkm.fitting.moves.relocation import relocate

from .driver import Observer, Rules, Run, converge, fits_exactly
from .efforts import Effort
from .one_column import has_exact_optimum, optimal_run
from .sampling import complete_rows, coreset, costly_rows, seeding_size
from .seeding import METHODS, SEEKS_FAR_ROWS
from .training import train

#: The name of a seeding method, or a function that gives centres.
Start = str | Callable[[], np.ndarray]
#: Reasons to stop that also rule out a search and further restarts.
USERS_STOPS = "callback", "inertia"

# A copy of more rows than one in so many would save a search little time, and cost much memory.
_LEAST_REDUCTION = 4
# With this many clusters the trainer always wins, since it compares each centre with only a few others.
# It cannot do without a few rows for each.
_MANY_CLUSTERS, _LEAST_TRAINED_ROWS = 8192, 8
# Otherwise it needs rows of such a width, and this many rows times clusters times features.
_TRAINED_WIDTHS, _LEAST_TRAINED_WORK = range(8, 1 << 15), 1e8
# On fewer rows a cluster than this, a search would fit their noise, unless they are so few that it costs nothing.
_SEARCH_ROWS_PER_CLUSTER, _FEW_ROWS = 16, 500
#: The limit on each descent of a search on so few rows.
SEARCH_ITERATIONS = 100
# Under an effort that favours speed, a descent ends once an iteration gains less than this share of the RSS.
_QUICK_GAIN = 2e-3
# The last check looks at this many rows, and acts on a gain of this share of the RSS.
_CHECKED_ROWS, _NOTABLE, _MOST_CHECKS = 2048, 2e-3, 8


class Descent(NamedTuple):
    """A restart before its search."""

    #: On all rows if `is_on_all_rows`, and else on the sample.
    run: Run
    is_on_all_rows: bool
    searches: bool
    rules: Rules
    rng: np.random.Generator
    observe: Observer | None


class Pipeline:
    """What the restarts of one fit share. All of them have the same kind of start."""

    def __init__(
        self, points: Points, k: int, start: Start, rules: Rules, effort: Effort, rng: np.random.Generator
    ) -> None:
        self.points, self._k, self._start, self._rules, self._effort, self._rng = points, k, start, rules, effort, rng
        if effort.favours_speed:
            self._rules = self._stalling(rules)
        self._is_exact = isinstance(start, str) and has_exact_optimum(points.space, effort)
        self._optimum: Run | None = None
        self._trains = not self._is_exact and should_train(points, k, start, effort)
        # Plain Lloyd iterations from centres that the user chose, or that avoid far rows, are left as they end.
        is_left = effort.sample_iterations == 0 and not (isinstance(start, str) and start in SEEKS_FAR_ROWS)
        is_left |= self._is_exact
        self._checks = effort.relocates and not is_left and "relocation" in points.space.objective.moves
        self.sample: LocalPoints | None = None
        if not (self._trains or self._is_exact) and (isinstance(start, str) or effort.sample_iterations != 0):
            self._draw_sample()
        #: Of the last restart: its steps on batches or on the sample, and their rows in all.
        self.n_steps = self.n_rows = 0

    @property
    def suits_threads_of_its_own(self) -> bool:
        """Swaps run on one thread without the GIL. Other small work is mostly Python, which threads would only slow."""
        effort, sample = self._effort, self.sample
        # Ctrl-C waits for the restarts that are running, and thorough ones take seconds.
        if sample is not self.points or not effort.search or effort.is_thorough or effort.favours_speed:
            return False
        is_unwatched = isinstance(self._start, str) and self._rules.inertia < 0
        return is_unwatched and sample is not None and affordable_swaps(sample, self._k, effort.search) > 0

    def _draw_sample(self) -> None:
        points, effort, k, d = self.points, self._effort, self._k, self.points.space.d
        size = max(seeding_size(k, d), effort.sample_rows_per_cluster * k, effort.sample_cells // (d + 2))
        if effort.search and not effort.favours_speed and points.n_positive <= _LEAST_REDUCTION * size:
            size = points.n_positive
        sample = coreset(points, k, size, self._rng)
        self.sample = sample.points
        if sample.points.n == points.n and sample.is_whole and isinstance(points, LocalPoints):
            self.points = sample.points  # The same rows, perhaps in the other storage.

    def descend(self, rng: np.random.Generator, observe: Observer | None) -> Descent:
        """Go from seeds to near a local optimum."""
        effort, start = self._effort, self._start
        if self._is_exact:  # Further restarts would only repeat the first.
            self._optimum = self._optimum or optimal_run(self.points, self._k, effort, self._rules, rng, observe)
            return Descent(self._optimum, True, False, self._rules, rng, observe)
        if self._trains:
            assert isinstance(start, str)
            rows = complete_rows(self.points, self._k, rng)
            if trained := rows and train(rows, self._k, METHODS[start], effort, self._rules, rng):
                self.n_steps, self.n_rows = trained.n_steps, trained.n_rows
                return self._descend_on_all_rows(trained.centers, self._stalling(self._rules), rng, observe)
            self._trains = False
            self._draw_sample()
        seeds, sample = self._seeds(rng), self.sample
        if sample is None or effort.sample_iterations == 0:
            return self._descend_on_all_rows(seeds, self._rules, rng, observe)
        seeds = improve_start(sample, seeds, rng, effort.hartigan)
        # On rows like text, Lloyd iterations barely move the centres, and breathing would cost k * d in vain.
        if sample.is_sparse and not effort.is_thorough and not is_well_separated(sample, seeds):
            return self._descend_on_all_rows(seeds, self._rules, rng, observe)
        is_whole = sample is self.points and not effort.favours_speed
        max_iter = min(self._rules.max_iter, effort.sample_iterations or self._rules.max_iter)
        # Runs that are compared stop by their gain in RSS.
        rules = self._rules if is_whole else Rules(max_iter, self._rules.shift if effort.favours_speed else 0.0)
        rules = rules._replace(least_gain=_QUICK_GAIN if effort.favours_speed else LEAST_GAIN)
        run = converge(sample.assigner(self._k), seeds, sample.space, rules, observe if is_whole else None)
        if not is_whole:
            self.n_steps, self.n_rows = len(run.history), len(run.history) * sample.n
        return Descent(run, is_whole, effort.search is not None and not effort.favours_speed, self._rules, rng, observe)

    def improve_and_finish(self, descents: list[Descent], is_last: bool) -> Run:
        """The result of the one descent in the list, which is emptied so that its memory can be freed."""
        run, is_on_all_rows, searches, rules, rng, observe = descents.pop()
        centers, history, is_searched = run.centers, run.history if is_on_all_rows else [], False
        if not searches:
            is_finished = is_on_all_rows
        elif run.stop_reason in USERS_STOPS or len(run.history) == rules.max_iter:
            # The user's own limit ended the descent, so there is no search.
            run = run._replace(stop_reason=run.stop_reason.replace("stalled", "max_iter"))
            is_finished = is_on_all_rows
        else:
            assert self.sample is not None and self._effort.search is not None
            found = refine(self.sample, run, Rules(rules.max_iter, 0.0), rng, self._effort, self.points.n)
            is_finished = is_on_all_rows and found is run and run.stop_reason != "stalled"
            run, centers, is_searched = found, found.centers, self.sample is self.points
            del found
        if is_last:
            self.sample = None  # So that the finish has its memory.
        if not is_finished:
            kept = run.assigner if is_on_all_rows else None
            del run
            run = converge(kept or self.points.assigner(self._k), centers, self.points.space, rules, observe, history)
        return self._checked(run, rules, rng, observe) if self._checks and not is_searched else run

    def _seeds(self, rng: np.random.Generator) -> np.ndarray:
        """An effort that favours speed has its search here, on the few rows that it seeds from."""
        if not isinstance(self._start, str):
            return self._start()
        assert self.sample is not None
        effort, k = self._effort, self._k
        if self.sample.n == k:  # Every row needs a centre, so there is nothing to choose.
            seeds = self.sample.space.project_centers(self.sample.values(np.arange(k)))
            # Copies of a row come last, so that the clusters in use are the first ones, as in scikit-learn.
            return seeds[np.argsort(self.sample.nearest(seeds) != np.arange(k), kind="stable")]
        wanted = max(effort.least_seeding_rows, effort.seeding_rows_per_cluster * k)
        rows = coreset(self.sample, k, min(wanted, seeding_size(k, self.points.space.d)), rng).points
        seeds = rows.space.project_centers(METHODS[self._start](rows, k, rng))
        if effort.search and effort.favours_speed and not rows.is_sparse and is_worth_a_search(rows, k):
            rules = Rules(SEARCH_ITERATIONS, 0.0, least_gain=LEAST_GAIN)
            return refine(rows, converge(rows.assigner(k), seeds, rows.space, rules), rules, rng, effort).centers
        return seeds

    def _stalling(self, rules: Rules) -> Rules:
        """`tol=0` asks for a fixed point, and a target for every iteration that may reach it."""
        return rules._replace(least_update=self._effort.least_update) if rules.shift > 0 > rules.inertia else rules

    def _descend_on_all_rows(
        self, centers: np.ndarray, rules: Rules, rng: np.random.Generator, observe: Observer | None
    ) -> Descent:
        assigner = self.points.assigner(self._k, near_convergence=self._trains and rules.least_update > 0)
        run = converge(assigner, centers, self.points.space, rules, observe)
        return Descent(run, True, False, rules, rng, observe)

    def _checked(self, run: Run, rules: Rules, rng: np.random.Generator, observe: Observer | None) -> Run:
        """Move centres to the costliest of all rows where that pays, so that no flaw of a sample survives."""
        space = self.points.space
        for _ in range(_MOST_CHECKS if self._k > 1 else 0):
            if run.stop_reason in USERS_STOPS or run.rss == np.inf or fits_exactly(run.rss, run.totals, space):
                break
            sample = costly_rows(self.points, run, _CHECKED_ROWS, rng)
            moved = relocate(sample, run.centers, run.totals.weights, _NOTABLE * run.rss, rng)
            if moved is None:
                break
            trial = converge(run.assigner, moved.centers, space, rules, observe, run.history)
            if trial.rss >= run.rss and trial.stop_reason not in USERS_STOPS:
                return run._replace(totals=run.assigner.step(run.centers))
            run = trial
        return run


def is_worth_a_search(rows: LocalPoints, k: int) -> bool:
    """Whether the few rows that a quick fit seeds from can tell a lower optimum from chance."""
    return rows.n >= _SEARCH_ROWS_PER_CLUSTER * k or rows.n <= _FEW_ROWS


def should_train(points: Points, k: int, start: Start, effort: Effort) -> bool:
    """Whether the trainer beats Lloyd iterations and the search on rows of this shape."""
    plan, n, d = effort.training, points.n_positive, points.space.d
    if "training" not in points.space.objective.moves:
        return False
    if plan is None or not isinstance(start, str) or d >= _TRAINED_WIDTHS.stop or n < _LEAST_TRAINED_ROWS * k:
        return False
    if not effort.favours_speed and start != "k-means++":  # The trainer seeds only a few of the centres.
        return False
    is_suited = k >= plan.least_clusters and n >= plan.least_rows_per_cluster * k and d in _TRAINED_WIDTHS
    return k >= _MANY_CLUSTERS or (is_suited and n * k * d >= _LEAST_TRAINED_WORK)
