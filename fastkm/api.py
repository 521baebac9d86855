"""The public functions. None of them imports scikit-learn."""

from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from fastkm.backends import open_source
from fastkm.backends.columns import column_statistics
from fastkm.core.hints import (
    Algorithm,
    CountOrAuto,
    Dispersion,
    FitOptions,
    Init,
    Integer,
    Labels,
    Matrix,
    Missing,
    SampleWeight,
    Scale,
    Seed,
)
from fastkm.core.validation import check_choice, check_count
from fastkm.core.weighting import DISPERSIONS, SCALES, dispersion
from fastkm.fitting.sampling import coreset, seeding_size
from fastkm.fitting.seeding.plusplus import plusplus_rows
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model
from fastkm.objectives.registry import MISSING
from fastkm.options import Options
from fastkm.problem import Problem


def kmeans(
    X: Matrix, n_clusters: CountOrAuto = 8, *, sample_weight: SampleWeight = None, **options: Unpack[FitOptions]
) -> Model:
    """Cluster the rows of X.

    Parameters
    ----------
    X : array, dataframe, sparse matrix, array on disk or Dask collection of shape (n_samples, n_features)
        It is never modified.
    n_clusters : int or "auto"
        "auto" takes the best k of `choose_k`.
    sample_weight : array-like of shape (n_samples,), optional
        A row of weight 2 counts twice.
    **options
        The parameters of `fastkm.KMeans`.

    Returns
    -------
    Model

    Examples
    --------
    >>> model = fastkm.kmeans([[1.0], [2.0], [9.0], [10.0]], 2)
    >>> model.labels, model.inertia
    (array([0, 0, 1, 1], dtype=int32), 1.0)
    """
    settings = Options.parse(options)
    with limit_threads(settings.n_threads):
        problem = Problem(X, sample_weight, settings, n_clusters)
        if isinstance(n_clusters, str):
            from fastkm.selection import choose  # Most fits know k, and need not import this.

            check_choice("n_clusters", n_clusters, ["auto"], " or an integer of at least 1")
            return choose(problem).model()
        return problem.fit(n_clusters)


class _KMeansOptions(TypedDict, total=False):
    sample_weight: SampleWeight
    init: Init
    n_init: CountOrAuto
    max_iter: int
    verbose: int
    tol: float
    random_state: Seed
    copy_x: bool
    algorithm: Algorithm


@overload
def k_means(
    X: Matrix, n_clusters: Integer, *, return_n_iter: Literal[False] = False, **options: Unpack[_KMeansOptions]
) -> tuple[np.ndarray, Labels, float]: ...
@overload
def k_means(
    X: Matrix, n_clusters: Integer, *, return_n_iter: Literal[True], **options: Unpack[_KMeansOptions]
) -> tuple[np.ndarray, Labels, float, int]: ...
def k_means(
    X: Matrix,
    n_clusters: Integer,
    *,
    sample_weight: SampleWeight = None,
    init: Init = "k-means++",
    n_init: CountOrAuto = "auto",
    max_iter: int = 300,
    verbose: int = False,
    tol: float = 1e-4,
    random_state: Seed = None,
    copy_x: bool = True,
    algorithm: Algorithm = "auto",
    return_n_iter: bool = False,
) -> tuple[Any, ...]:
    """`kmeans` with the arguments and the results of `sklearn.cluster.k_means`.

    Parameters
    ----------
    X, n_clusters, sample_weight
        As for `kmeans`.
    init, n_init, max_iter, verbose, tol, random_state, copy_x, algorithm
        As for `KMeans`.
    return_n_iter : bool
        Whether to return the number of iterations too.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    labels : ndarray of shape (n_samples,)
    inertia : float
    n_iter : int
        Only with `return_n_iter`.

    Examples
    --------
    >>> centers, labels, inertia = fastkm.k_means([[1.0], [2.0], [9.0], [10.0]], 2)
    >>> centers.ravel()
    array([1.5, 9.5])
    """
    model = kmeans(
        X,
        n_clusters,
        sample_weight=sample_weight,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        verbose=verbose,
        tol=tol,
        random_state=random_state,
        copy_x=copy_x,
        algorithm=algorithm,
    )
    results = model.centers, model.labels, model.inertia
    return (*results, model.n_iter) if return_n_iter else results


def kmeans_plusplus(
    X: Matrix,
    n_clusters: int,
    *,
    sample_weight: SampleWeight = None,
    x_squared_norms: Any = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Greedy k-means++ seeds and their row numbers, called as scikit-learn's is.

    Parameters
    ----------
    X, n_clusters, sample_weight, random_state
        As for `kmeans`.
    x_squared_norms : array-like of shape (n_samples,), optional
        Not needed, because distances come from differences.
    n_local_trials : int, optional
        The candidates for each seed, of which the best is kept. 1 is plain k-means++.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The rows of X that they are.

    Examples
    --------
    >>> centers, indices = fastkm.kmeans_plusplus([[0.0], [0.0], [9.0]], 2, random_state=0)
    >>> np.sort(centers.ravel())
    array([0., 9.])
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
    X: Matrix,
    method: Dispersion,
    *,
    sample_weight: SampleWeight = None,
    scale: Scale | None = None,
    missing: Missing = "error",
) -> np.ndarray:
    """A weight for each column in proportion to its dispersion: what `feature_weights=method` uses.

    Parameters
    ----------
    X, sample_weight, scale, missing
        As for `kmeans`.
    method : "std", "var", "cv" or "mad"
        The standard deviation, the variance, the coefficient of variation or the mean absolute deviation.

    Returns
    -------
    ndarray of shape (n_features,)
        Its mean is 1.

    Examples
    --------
    >>> fastkm.dispersion_weights([[0, 0], [2, 6]], "std")
    array([0.5, 1.5])
    """
    check_choice("method", method, DISPERSIONS)
    check_choice("scale", scale, SCALES)
    check_choice("missing", missing, MISSING)
    source = open_source(X, sample_weight)
    return dispersion(column_statistics(source, missing, scale, method == "mad"), method, scale, source.names)
