"""Many independent k-means problems of one shape, as in product quantisation."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkm.api import kmeans
from fastkm.core.hints import EffortName, MaybeNone, SampleWeight, Seed
from fastkm.core.validation import as_generator, as_matrix, as_weights, check_count
from fastkm.fitting.many import fit_one_column, fit_small, label_small, scan_cycles
from fastkm.kernels.dense.rows import KINDS
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.file import Destination, write_fields
from fastkm.models.model import Model
from fastkm.models.pickling import VersionedPickle

# A problem with more cycles in a pass, or more cells, is fitted by `kmeans` on all threads.
_MOST_SCAN_CYCLES, _MOST_CELLS = 3e7, 1 << 21
_CHECKED_CELLS = 1 << 20
_UNWEIGHTED = np.zeros((1, 0))


class ManyModels(VersionedPickle):
    """The result of `kmeans_many`.

    Attributes
    ----------
    centers : ndarray of shape (p, k, d)
        float32 for float32 rows, and else float64.
    labels : ndarray of shape (p, n) or None
        Each row's nearest centre in its problem, the lowest index on a tie. A saved file has none.
    inertia : ndarray of shape (p,)
        Each problem's residual sum of squares (RSS).
    n_threads : int or None
        The most threads that `predict` uses.
    """

    def __init__(
        self,
        centers: np.ndarray,
        inertia: np.ndarray,
        labels: np.ndarray | MaybeNone = None,
        n_threads: int | None = None,
    ) -> None:
        self.centers, self.inertia, self.labels, self.n_threads = centers, inertia, labels, n_threads

    def __repr__(self) -> str:
        return "ManyModels(n_problems={}, n_clusters={}, n_features={})".format(*self.centers.shape)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The labels, p × m, of new rows of shape (p, m, d)."""
        X, centers = _as_problems(X), _checked_centers(self.centers)
        (p, k, d), n = centers.shape, X.shape[1]
        if X.shape != (p, n, d):
            raise ValueError(f"Expected X to have the shape ({p}, rows, {d}), as in the fit; got {X.shape}.")
        with limit_threads(self.n_threads):
            if _is_small(n, d, k):
                labels, rss = label_small(X, _UNWEIGHTED, centers)
                _check_finite(X, np.flatnonzero(np.isnan(rss)))
                return labels
            _check_finite(X, np.arange(p))
            return np.stack([Model.from_centers(own).predict(rows) for own, rows in zip(centers, X, strict=True)])

    def save(self, path: Destination) -> None:
        """Write a file that `fastkm.load` reads."""
        fields = {"variant": "many", "centers": self.centers, "inertia": self.inertia}
        self.from_fields(fields)  # Nothing is written that would be refused.
        write_fields(path, fields)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """From the fields of a model file, which it checks."""
        centers, inertia = _checked_centers(fields["centers"]), np.asarray(fields["inertia"], np.float64)
        if inertia.shape != centers.shape[:1]:
            raise ValueError(f"Expected an inertia for each of {len(centers)} problems; got shape {inertia.shape}.")
        return cls(centers, inertia)

    def _stored_state(self) -> dict[str, Any]:
        return dict(vars(self))

    def _restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def kmeans_many(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: SampleWeight = None,
    max_iter: int = 300,
    random_state: Seed = None,
    n_threads: int | None = None,
) -> ManyModels:
    """Cluster each of p sets of rows on its own. No problem's result depends on the others.

    Problems of one column get their global optimum, with ascending centres.

    Parameters
    ----------
    X : array-like of shape (p, n, d)
        p problems of n rows, in any strides. It is never modified.
    n_clusters : int
        For each problem. One with fewer distinct rows has centres that no row is labelled with.
    sample_weight : array-like of shape (n,) or (p, n), optional
        The rows' weights, for all problems or for each.
    max_iter : int, default 300
        The most Lloyd iterations of a problem.
    random_state : int, RandomState or Generator, optional
        The same integer gives the same result on any number of threads.
    n_threads : int, optional
        The most threads to use.

    Returns
    -------
    ManyModels

    Examples
    --------
    >>> vectors = np.random.default_rng(0).normal(size=(1000, 32))
    >>> fastkm.kmeans_many(vectors.reshape(1000, 4, 8).swapaxes(0, 1), 16).centers.shape
    (4, 16, 8)
    """
    check_count("n_clusters", n_clusters)
    check_count("max_iter", max_iter)
    if n_threads is not None:
        check_count("n_threads", n_threads, " or None")
    X, k, seed = _as_problems(X), int(n_clusters), int(as_generator(random_state).integers(2**63))
    p, n, d = X.shape
    if k > n:
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}.")
    weights, dtype = _as_weights(sample_weight, p, n), np.float32 if X.dtype == np.float32 else np.float64
    with limit_threads(n_threads):
        if not _is_small(n, d, k):
            centers, labels, inertia = np.empty((p, k, d), dtype), np.empty((p, n), np.int32), np.empty(p)
            left = np.arange(p)
        elif d == 1:
            _check_finite(X, np.arange(p))
            centers, left = fit_one_column(X, weights, k).astype(dtype), np.arange(0)
            labels, inertia = label_small(X, weights, centers)
        else:
            centers, least_rss = fit_small(X, weights, k, int(max_iter), np.random.default_rng(seed))
            centers = centers.astype(dtype, copy=False)
            labels, inertia = label_small(X, weights, centers)
            is_fitted = (inertia >= least_rss) | ((inertia == 0) & ~np.isnan(least_rss))
            left = np.flatnonzero(~is_fitted)  # What float32 could not fit is left to `kmeans`.
        _check_finite(X, left)
        effort: EffortName = "best" if d == 1 else "auto"  # However long a column is, "best" solves it exactly.
        for j in left:
            own = weights[j % len(weights)] if weights.size else None
            model = kmeans(X[j], k, sample_weight=own, effort=effort, max_iter=max_iter, random_state=seed)
            centers[j], labels[j], inertia[j] = model.centers, model.labels, model.inertia
    return ManyModels(centers, inertia, labels, n_threads)


def _is_small(n: int, d: int, k: int) -> bool:
    """It depends on one problem's shape alone, so that the number of problems changes no result."""
    return scan_cycles(n, d, k) <= _MOST_SCAN_CYCLES and n * d <= _MOST_CELLS


def _as_problems(X: Any) -> np.ndarray:
    """The caller's own memory, unless the kernels cannot read its dtype."""
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError(
            "Expected all problems in X to have one shape. Pad shorter ones with rows whose sample_weight is 0."
        ) from None
    if array.ndim != 3 or not array.size:
        raise ValueError(
            f"Expected X to be a 3D array of problems by rows by features, with at least one of each; got shape "
            f"{array.shape}. For problems of one column, pass X[:, :, None]."
        )
    if np.ma.is_masked(X):
        raise ValueError("X has a masked value in problem {}, at row {}, column {}.".format(*np.argwhere(X.mask)[0]))
    if array.dtype in KINDS:
        return array
    return np.stack([as_matrix(rows, f"problem {j} of X") for j, rows in enumerate(array)])


def _as_weights(sample_weight: Any, p: int, n: int) -> np.ndarray:
    """[problem or 1, row]. No rows means ones."""
    if sample_weight is None:
        return _UNWEIGHTED
    shape = np.shape(sample_weight)
    if shape not in ((n,), (p, n)):
        raise ValueError(f"sample_weight.shape == {shape}, expected ({n},) or ({p}, {n}): one weight for each row.")
    if len(shape) == 1:
        return as_weights(sample_weight, n, "sample_weight", "row")[None]
    lines = np.asarray(sample_weight)
    try:
        weights = as_weights(lines.ravel(), p * n, "sample_weight", "row").reshape(p, n)
    except ValueError:
        weights = np.zeros((p, n))
    for j in np.flatnonzero(~weights.any(axis=1)):  # Checking a problem alone gives the place of its fault.
        try:
            as_weights(lines[j], n, "sample_weight", "row")
        except ValueError as error:
            raise ValueError(f"In problem {j}: {error}") from None
    return weights


def _checked_centers(centers: Any) -> np.ndarray:
    centers = np.asarray(centers)
    if not (centers.ndim == 3 and centers.size and centers.dtype.kind == "f" and np.isfinite(centers).all()):
        raise ValueError("Expected centers to be finite floats, in an array of problems by clusters by features.")
    return centers


def _check_finite(X: np.ndarray, problems: np.ndarray) -> None:
    """Name the first NaN or infinity in these problems, if there is one."""
    _, n, d = X.shape
    n_problems, n_rows = max(1, _CHECKED_CELLS // (n * d)), max(1, _CHECKED_CELLS // d)
    for first in range(0, len(problems), n_problems):
        for start in range(0, n, n_rows):
            part = X[problems[first : first + n_problems], start : start + n_rows]
            if not (finite := np.isfinite(part)).all():
                j, i, column = place = np.unravel_index(finite.argmin(), part.shape)
                raise ValueError(
                    f"X contains {'NaN' if np.isnan(part[place]) else 'infinity'} in problem {problems[first + j]}, "
                    f"at row {start + i}, column {column}; expected finite numbers."
                )
