"""The experiment behind the dispersion weights: do they bring the clusters nearer to known classes?"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastkm.backends import open_source
from fastkm.core.display import format_table
from fastkm.core.hints import FitOptions, Matrix
from fastkm.core.validation import as_codes, as_generator, check_count
from fastkm.kernels.threads.limits import limit_threads
from fastkm.metrics.matching import accuracy
from fastkm.models.model import Model
from fastkm.options import Options
from fastkm.problem import Problem

WEIGHTINGS = ("none", "mad", "std", "var", "cv", "learned")
# The most accurate optimum can be rare: on iris with "mad", under one run in a hundred ends there.
_RUNS, _RUNS_ON_FEW_ROWS, _FEW_ROWS = 200, 1000, 1000


class Outcome(NamedTuple):
    """One weighting's runs. The "best run" was picked by looking at the classes, which no real use can do."""

    #: The run of lowest RSS, its accuracy, and the rows that it has right.
    model: Model
    rss: float
    accuracy: float
    correct: int
    #: The most accurate run.
    best_run_rss: float
    best_run_accuracy: float
    best_run_correct: int


@dataclasses.dataclass(repr=False)
class Comparison(Mapping[str, Outcome]):
    """Maps "none", "mad", "std", "var", "cv" and "learned" to their outcomes, and prints as a table.

    Attributes
    ----------
    outcomes : dict of str to Outcome
    skipped : dict of str to str
        Why a weighting has no outcome.
    n_rows : int
    """

    outcomes: dict[str, Outcome]
    skipped: dict[str, str]
    n_rows: int

    def __getitem__(self, weighting: str) -> Outcome:
        return self.outcomes[weighting]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outcomes)

    def __len__(self) -> int:
        return len(self.outcomes)

    def __repr__(self) -> str:
        header = [
            "weights",
            "lowest RSS",
            f"correct of {self.n_rows}",
            "accuracy",
            "best run",
            "its accuracy",
            "its RSS",
        ]
        lines = [
            [
                name, f"{o.rss:.7g}", o.correct, f"{o.accuracy:.1%}",
                o.best_run_correct, f"{o.best_run_accuracy:.1%}", f"{o.best_run_rss:.7g}",
            ]
            for name, o in self.items()
        ]  # fmt: skip
        notes = [f"{name}: skipped. {reason}" for name, reason in self.skipped.items()]
        notes.append("The best run is picked by looking at the classes; a fit without them gives the lowest RSS.")
        return "\n".join([format_table(header, lines, left=[0]), *notes])


def compare_weightings(
    X: Matrix, y: ArrayLike, n_clusters: int | None = None, *, n_runs: int | None = None, **options: Unpack[FitOptions]
) -> Comparison:
    """Accuracy against known classes, without weights, with the four dispersion weights, and with learned ones.

    Parameters
    ----------
    X : array, dataframe or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Each row's class.
    n_clusters : int, optional
        By default the number of classes.
    n_runs : int, optional
        Plain runs from random rows for each weighting: by default 200, or 1,000 on up to 1,000 rows.
    **options
        Those of `fastkm.kmeans` but `feature_weights`, for one more fit with each weighting.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> comparison = fastkm.compare_weightings([[1, 5], [2, 6], [9, 5], [10, 6]], list("aabb"), n_runs=5)
    >>> comparison["std"].accuracy
    1.0
    """
    if "feature_weights" in options:
        raise ValueError("Expected no feature_weights: compare_weightings tries each of its own.")
    # A tolerance would stop runs short of their optimum, and count that as another outcome.
    settings = Options.parse({"tol": 0, **options})
    source = open_source(X)
    if n_runs is None:
        n_runs = _RUNS if source.shape[0] > _FEW_ROWS else _RUNS_ON_FEW_ROWS
    check_count("n_runs", n_runs, " or None")
    classes = as_codes(y, source.shape[0], "y")
    k = int(classes.max()) + 1 if n_clusters is None else n_clusters
    seed = int(as_generator(settings.random_state).integers(2**63))
    outcomes, skipped = {}, {}
    with limit_threads(settings.n_threads):
        for name in WEIGHTINGS:
            try:
                request = None if name == "none" else name
                weighted = dataclasses.replace(settings, feature_weights=request, random_state=seed)
                problem = Problem(source, None, weighted, k)
            except ValueError as error:
                if name not in ("cv", "learned"):
                    raise
                skipped[name] = str(error)
            else:
                outcomes[name] = _outcome(problem, classes, k, n_runs)
    return Comparison(outcomes, skipped, len(classes))


def _outcome(problem: Problem, classes: np.ndarray, k: int, n_runs: int) -> Outcome:
    lowest = problem.fit(k)
    lowest_accuracy = accuracy(classes, lowest.labels)
    best_accuracy, best_rss = lowest_accuracy, lowest.inertia
    problem.options = dataclasses.replace(problem.options, init="random", n_init=1, effort="plain", verbose=0)
    for _ in range(n_runs):
        model = problem.fit(k)
        score = accuracy(classes, model.labels)
        if model.inertia < lowest.inertia:
            lowest, lowest_accuracy = model, score
        if (score, -model.inertia) > (best_accuracy, -best_rss):
            best_accuracy, best_rss = score, model.inertia
    n = len(classes)
    return Outcome(
        lowest, lowest.inertia, lowest_accuracy, round(lowest_accuracy * n),
        best_rss, best_accuracy, round(best_accuracy * n),
    )  # fmt: skip
