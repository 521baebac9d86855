"""The public functions. None of them imports scikit-learn."""

from typing import Any

import numpy as np

from fastkm.backends import open_source
from fastkm.backends.columns import column_statistics
from fastkm.core.validation import check_choice, check_count
from fastkm.core.weighting import DISPERSIONS, SCALES, dispersion
from fastkm.fitting.sampling import coreset, seeding_size
from fastkm.fitting.seeding.plusplus import plusplus_rows
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model
from fastkm.objectives.registry import MISSING
from fastkm.options import Options
from fastkm.problem import Problem


def kmeans(X: Any, n_clusters: int | str = 8, *, sample_weight: Any = None, **options: Any) -> Model:
    """Cluster the rows of X. The options are those of `fastkm.KMeans`; X is never modified."""
    settings = Options.parse(options)
    with limit_threads(settings.n_threads):
        problem = Problem(X, sample_weight, settings, n_clusters)
        if isinstance(n_clusters, str):
            from fastkm.selection import choose  # Most fits know k, and need not import this.

            check_choice("n_clusters", n_clusters, ["auto"], " or an integer of at least 1")
            return choose(problem).model()
        return problem.fit(n_clusters)


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Greedy k-means++ seeds and their row numbers, called as scikit-learn's is.

    `x_squared_norms` is not needed, because distances come from differences.
    """
    if n_local_trials is not None:
        check_count("n_local_trials", n_local_trials, " or None")
    problem = Problem(X, sample_weight, Options(effort="plain", random_state=random_state), n_clusters)
    problem.check_n_clusters(n_clusters)
    if x_squared_norms is not None and len(x_squared_norms) != problem.points.n:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length of "
            f"n_samples {problem.points.n}."
        )
    sample = coreset(problem.points, n_clusters, seeding_size(n_clusters), problem.rng)
    rows = plusplus_rows(sample.points, n_clusters, problem.rng, n_local_trials)
    return problem.space.external(sample.points.values(rows)), sample.indices[rows]


def dispersion_weights(
    X: Any, method: str, *, sample_weight: Any = None, scale: str | None = None, missing: str = "error"
) -> np.ndarray:
    """A weight for each column in proportion to its "std", "var", "cv" or "mad", with mean 1."""
    check_choice("method", method, DISPERSIONS)
    check_choice("scale", scale, SCALES)
    check_choice("missing", missing, MISSING)
    source = open_source(X, sample_weight)
    return dispersion(column_statistics(source, missing, scale, method == "mad"), method, scale, source.names)
