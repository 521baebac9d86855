"""Small fits that between them reach every kernel. tests/cli/test_warmup.py names any that they miss."""

from typing import get_args

import numpy as np
from scipy.sparse import csr_array

from fastkm.api import kmeans, kmeans_plusplus
from fastkm.core.hints import Seeding
from fastkm.kernels.public import assign, reduce_centroids, weighted_distances
from fastkm.kernels.threads.limits import WORK_PER_CALL, limit_threads, pool_for
from fastkm.metrics import silhouette
from fastkm.models.model import Model
from fastkm.objectives.fuzzy import Fuzzy
from fastkm.options import Options
from fastkm.problem import Problem
from fastkm.variants.balanced import fit_balanced
from fastkm.variants.many import kmeans_many


def warmup() -> None:
    """Compile every kernel, or load it from the cache on disk, so that no later call pauses for that.

    On a new machine this takes minutes. To serve one model, `Model.warmup` is enough, and much quicker.

    Examples
    --------
    >>> fastkm.warmup()  # doctest: +SKIP
    """
    rng = np.random.default_rng(0)
    with limit_threads(2):
        pool_for(WORK_PER_CALL)  # Compiles the workers.
    narrow, wide = rng.normal(size=(3000, 2)), rng.normal(size=(3000, 80))
    _predict(narrow, rng)
    _fit_each_storage(narrow, wide, rng)
    _fit_large(narrow, wide)
    _fit_variants(narrow, wide)


def _predict(narrow: np.ndarray, rng: np.random.Generator) -> None:
    for k, d in (2, 200), (500, 8), (20, 80):  # Few centres, short rows and the rest each have their labeller.
        Model.from_centers(rng.normal(size=(k, d))).warmup()
    Model.from_centers(np.eye(1024, 200)).warmup()
    for dtype in np.float32, np.float64:
        rows = narrow.astype(dtype)
        weighted_distances(rows, rows[:2], np.ones(2))
        reduce_centroids(rows, assign(rows, rows[:2], np.ones(2)), 2)
        X = csr_array((0.1 * np.eye(600)).astype(dtype))
        model = kmeans(X, 20, init=X[:20].toarray(), max_iter=2, random_state=0)
        model.predict(X[:1])
        model.nearest(X, 2)


def _fit_each_storage(narrow: np.ndarray, wide: np.ndarray, rng: np.random.Generator) -> None:
    # Rows too close together for float32 take the float64 seeding.
    tight = np.repeat(narrow[:4], 50, axis=0) + 1e-9 * narrow[:200]
    mostly_zeros = np.where(rng.random((600, 2000)) < 0.01, rng.random((600, 2000)), 0)
    # Reversed columns are unsorted, as a vectoriser's are.
    sparse = [csr_array(mostly_zeros.astype(dtype))[:, np.arange(2000)[::-1]] for dtype in (np.float32, np.float64)]
    for X in (narrow, narrow[:100], wide, tight, *sparse):
        for metric in ("euclidean", "cosine"):
            for algorithm in ("lloyd", "elkan"):
                model = kmeans(X, 20, metric=metric, algorithm=algorithm, max_iter=100, random_state=0)
            for rows in (X, X[:1], X.astype(np.float32)):
                model.membership(rows)
                model.score(rows)
            silhouette(X, model.labels, metric=metric)
        for init in get_args(Seeding):
            kmeans(X, 20, init=init, effort="draft", max_iter=3, random_state=0)


def _fit_large(narrow: np.ndarray, wide: np.ndarray) -> None:
    for rows, k in (np.tile(narrow, (7, 1)), 1000), (wide, 250):  # Much work takes boxes, or 7 bits.
        kmeans_plusplus(rows, k, random_state=0)
    kmeans(np.tile(wide, (7, 1)), 64, effort="draft", random_state=0)  # The trainer, and drawing a sample.


def _fit_variants(narrow: np.ndarray, wide: np.ndarray) -> None:
    kmeans_many(narrow[None], 3, random_state=0)
    kmeans_many(narrow[None, :, :1], 3, random_state=0)
    for X in narrow, wide.astype(np.float32):
        gapped = np.where(X > 1, np.nan, X)
        model = kmeans(gapped, 5, missing="ignore", scale="robust", feature_weights="mad", random_state=0)
        model.transform(gapped)
        model.nearest(gapped, 2)
        silhouette(gapped, model.labels, missing="ignore")
        kmeans(X, 5, trim=0.01, scale="robust", random_state=0).predict(X)
        problem = Problem(X, None, Options(random_state=0), 5)
        fit_balanced(problem, 5, None, None).predict(X)
        space = problem.space.replace(objective=Fuzzy(2))
        problem.source.bind(space).assigner(5).step(space.internal(X[:5]))
    kmeans(narrow, 5, metric="geographic", random_state=0).transform(narrow)
