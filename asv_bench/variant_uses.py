"""For the `width` race: the variants of k-means, each beside the package or the script that people use for it."""

from collections.abc import Callable
from typing import Any

import numpy as np

# k-means-constrained and scikit-fuzzy take minutes on more rows.
SLOW_PEER_ROWS = 10_000
N_RESAMPLES, N_PROBLEMS, N_NEAREST, TRIM = 5, 8, 3, 0.02


def variant_calls(ours: bool, X: np.ndarray, k: int) -> dict[str, Callable[[], Callable[[], Any]]]:
    """For each use, a function that prepares its input and gives the call to time."""
    import pandas as pd
    from sklearn import cluster, compose, impute, metrics, neighbors, preprocessing

    import fastkm

    library, head = fastkm if ours else cluster, X[:SLOW_PEER_ROWS]

    def fit(rows: Any, **options: Any) -> Any:
        return library.KMeans(k, random_state=0, **options).fit(rows)

    def prepared(rows: Any, step: Callable, **options: Any) -> Callable:
        """fastkm's options against a step before scikit-learn's fit."""
        return lambda: fit(rows, **options) if ours else fit(step(rows))

    def with_gaps() -> np.ndarray:
        return np.where(np.random.default_rng(0).random(X.shape) < 0.005, np.nan, X)

    def on_sphere(places: np.ndarray) -> np.ndarray:
        latitude, longitude = np.radians(places).T
        return np.c_[np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]

    def without_farthest(rows: np.ndarray) -> np.ndarray:
        distances = fit(rows).transform(rows).min(axis=1)
        return rows[distances <= np.quantile(distances, 1 - TRIM)]

    def refit() -> Callable:
        model = fit(X[::2], max_iter=20)
        return lambda: fit(X[1::2], init=model if ours else model.cluster_centers_, n_init=1)

    def nearest() -> Callable:
        centers = X[:k]
        if ours:
            return lambda: fastkm.Model.from_centers(centers).nearest(X, min(N_NEAREST, k))
        return lambda: neighbors.NearestNeighbors(n_neighbors=min(N_NEAREST, k)).fit(centers).kneighbors(X)

    def stability() -> Callable:
        model, rng = fit(head), np.random.default_rng(0)

        def theirs() -> None:
            for _ in range(N_RESAMPLES):
                labels = fit(head[rng.integers(len(head), size=len(head))]).predict(head)
                metrics.confusion_matrix(model.labels_, labels)

        return (lambda: fastkm.stability(model, head, n_resamples=N_RESAMPLES, random_state=0)) if ours else theirs

    def table() -> Callable:
        frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(list("abcde"))[np.arange(len(X)) % 5])
        steps = compose.make_column_transformer(
            (preprocessing.OneHotEncoder(), ["kind"]), remainder=preprocessing.StandardScaler()
        )
        return lambda: fastkm.cluster_table(frame, k, random_state=0) if ours else fit(steps.fit_transform(frame))

    def balanced() -> Callable:
        from k_means_constrained import KMeansConstrained

        sizes = {"size_min": len(head) // k, "size_max": -(-len(head) // k)}
        estimator = fastkm.BalancedKMeans if ours else KMeansConstrained
        return lambda: estimator(k, n_init=1, random_state=0, **sizes).fit(head)

    def fuzzy() -> Callable:
        from skfuzzy import cmeans

        if ours:
            return lambda: fastkm.FuzzyCMeans(k, m=1.2, random_state=0).fit(head)
        return lambda: cmeans(head.T, k, 1.2, error=5e-3, maxiter=300, seed=0)

    def breaks() -> Callable:
        from ckmeans import ckmeans

        column = X[:, 0].copy()
        return lambda: (fastkm.breaks if ours else ckmeans)(column, k)

    def many() -> Callable:
        problems = np.stack([head[:, j : j + 3] for j in range(N_PROBLEMS)])
        return lambda: fastkm.kmeans_many(problems, k, random_state=0) if ours else list(map(fit, problems))

    return {
        "fit, missing cells": lambda: prepared(with_gaps(), impute.SimpleImputer().fit_transform, missing="ignore"),
        "fit, robust scale": lambda: prepared(X, preprocessing.robust_scale, scale="robust"),
        "fit, geographic": lambda: prepared(X[:, :2] * (80 / X[:, :2].max()), on_sphere, metric="geographic"),
        "fit, trimmed": lambda: prepared(X, without_farthest, trim=TRIM),
        "fit, from a model": refit,
        "k_means": lambda: lambda: library.k_means(X, k, random_state=0),
        "nearest": nearest,
        "stability": stability,
        "cluster_table": table,
        "BalancedKMeans": balanced,
        "FuzzyCMeans": fuzzy,
        "breaks": breaks,
        "kmeans_many": many,
    }
