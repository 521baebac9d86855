"""`fastkm warmup`: small fits that between them reach every kernel."""

import sys
import time
from argparse import Namespace

import numpy as np
from scipy.sparse import csr_array

from fastkm.api import kmeans, kmeans_plusplus
from fastkm.fitting.seeding import METHODS
from fastkm.kernels.public import assign, reduce_centroids, weighted_distances
from fastkm.kernels.threads.limits import WORK_PER_CALL, limit_threads, pool_for
from fastkm.metrics import silhouette
from fastkm.models.model import Model

from .terminal import write


def run(arguments: Namespace) -> None:
    start = time.perf_counter()
    reach_every_kernel()
    write(f"The kernels are compiled and cached ({time.perf_counter() - start:.1f} s).", sys.stdout)


def reach_every_kernel() -> None:
    rng = np.random.default_rng(0)
    with limit_threads(2):
        pool_for(WORK_PER_CALL)  # Compiles the workers.
    narrow, wide = rng.normal(size=(3000, 2)), rng.normal(size=(3000, 80))
    for rows in (narrow, narrow.astype(np.float32)):
        weighted_distances(rows, rows[:2], np.ones(2))
        reduce_centroids(rows, assign(rows, rows[:2], np.ones(2)), 2)
    for rows, k in (wide[:, :8], 500), (wide, 2):  # Short rows, and few centres, are each ranked in their own way.
        kmeans(rows, k, effort="plain", max_iter=1, random_state=0)
    for rows, k in (np.tile(narrow, (7, 1)), 1000), (wide, 250):  # Much work takes boxes, or 7 bits.
        kmeans_plusplus(rows, k, random_state=0)
    kmeans(np.tile(wide, (7, 1)), 64, effort="draft", random_state=0)  # The trainer, and drawing a sample.
    flat = (rng.normal(size=(200_000, 4)) @ rng.normal(size=(4, 64))).astype(np.float32)
    Model.from_centers(flat[:1024]).predict(flat)  # Principal axes pay on such rows.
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
        for init in METHODS:
            kmeans(X, 20, init=init, effort="draft", max_iter=3, random_state=0)
