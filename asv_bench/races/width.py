"""Width.

Every public function and method, in each form of input, beside its nearest peer: scikit-learn, another package, or the
NumPy and SciPy lines that do the same job. The inputs are used by no other race. The command line is
in `width-commands`. Both sides of `choose_k` give a silhouette for each k, and both saves reach the disk.
"""

import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import contestants, report
from ..arena import Arena
from ..cases import Case, start_rows
from ..variant_uses import variant_calls

SILHOUETTE_ROWS, COMPARED_RUNS = 8000, 2
SWEEP_ROWS, SWEEP = 30_000, range(1, 13)


def skewed(n: int, d: int) -> np.ndarray:
    """Groups of unequal sizes and spreads, with columns of unequal scales, all positive."""
    rng = np.random.default_rng(2718)
    group = rng.choice(30, n, p=rng.dirichlet(np.full(30, 2.0)))
    X = rng.normal(size=(30, d))[group] + rng.normal(size=(n, d)) * rng.uniform(0.4, 1.2, 30)[group, None]
    return (X - X.min()) * rng.uniform(0.5, 3, d)


def documents(n: int) -> list[str]:
    """Sixty words each, from a Zipf law whose ranks each of thirty topics shifts in its own way."""
    rng = np.random.default_rng(2718)
    words = rng.zipf(1.3, (n, 60)) % 5000 + 150 * rng.integers(30, size=(n, 1)) * (rng.random((n, 60)) < 0.4)
    return [" ".join(f"w{word}" for word in document) for document in words.tolist()]


CASES = Case("small", 5, skewed, (700, 11)), Case("large", 37, skewed, (250_000, 43))


def calls(name: str, X: np.ndarray, k: int) -> dict[str, Callable[[], Callable[[], Any]]]:
    """For each use, a function that prepares its input and gives the call to time."""
    import pandas as pd
    from scipy import optimize, sparse
    from scipy.spatial.distance import cdist
    from sklearn import cluster, metrics, preprocessing
    from sklearn.feature_extraction.text import TfidfVectorizer

    import fastkm

    ours, start = contestants.is_ours(name), start_rows(X, k)
    library, head = fastkm if ours else cluster, X[:SWEEP_ROWS]
    weights, truth = np.linspace(0.5, 2, X.shape[1]), np.arange(len(X)) % k

    def either(our_call: Callable, their_call: Callable) -> Callable:
        return our_call if ours else their_call

    def fit(rows: Any, sample_weight: Any = None, **options: Any) -> Callable:
        return lambda: library.KMeans(k, random_state=0, **options).fit(rows, sample_weight=sample_weight)

    def fitted() -> Any:
        return library.KMeans(k, init=start, n_init=1, max_iter=2).fit(X)

    def method(attribute: str) -> Callable:
        call = getattr(fitted(), attribute)
        return lambda: call(X)

    def inverse_squares(model: Any) -> np.ndarray:
        shares = np.maximum(model.transform(X), 1e-30) ** -2
        return shares / shares.sum(axis=1, keepdims=True)

    def on_labels(our_metric: Callable, their_metric: Callable, n_rows: int = len(X)) -> Callable:
        labels = fitted().labels_[:n_rows]
        return lambda: either(our_metric, their_metric)(X[:n_rows], labels)

    def matched(labels: np.ndarray) -> float:
        overlap = metrics.confusion_matrix(truth[: len(labels)], labels)
        return overlap[optimize.linear_sum_assignment(overlap, maximize=True)].sum() / len(labels)

    def with_model(our_call: Callable, their_call: Callable) -> Callable:
        model = fitted()
        return lambda: either(our_call, their_call)(model)

    def round_trip(model: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            if ours:
                model.save(path)
                return fastkm.load(path)
            with path.open("wb", buffering=0) as file:
                pickle.dump(model, file)
                os.fsync(file.fileno())
            return pickle.loads(path.read_bytes())

    def stream() -> None:
        model = library.MiniBatchKMeans(k, random_state=0)
        for batch in np.array_split(X, max(3, len(X) // 4096)):
            model.partial_fit(batch)

    def their_weighting(rows: np.ndarray) -> Any:
        scaled = preprocessing.minmax_scale(rows)
        return cluster.KMeans(k, random_state=0).fit(scaled * np.sqrt(scaled.std(axis=0)))

    def their_sweep() -> None:
        for labels in [cluster.KMeans(size, random_state=0).fit_predict(head) for size in SWEEP][1:]:
            metrics.calinski_harabasz_score(head, labels)
            metrics.silhouette_score(head, labels, sample_size=1000)

    def their_comparison() -> None:
        for spread in 1, np.abs(head - head.mean(0)).mean(0), head.std(0), head.var(0), head.std(0) / head.mean(0):
            for seed in range(COMPARED_RUNS + 1):
                model = cluster.KMeans(k, init="random", n_init=1, tol=0, random_state=seed)
                matched(model.fit_predict(head * np.sqrt(spread)))

    def their_summary(model: Any) -> Any:
        distances, groups = model.transform(X), pd.DataFrame(X).groupby(model.labels_)
        return groups.size(), (groups.mean() - X.mean(0)) / X.std(0), np.argpartition(distances, 3, axis=0)[:3]

    def with_documents() -> Callable:
        texts, vectorizer = documents(len(head)), TfidfVectorizer(stop_words="english", sublinear_tf=True)
        return either(
            lambda: fastkm.text.cluster_documents(texts, k, random_state=0),
            lambda: fit(vectorizer.fit_transform(texts))(),
        )

    def their_means() -> np.ndarray:
        members = sparse.csr_array((np.ones(len(X)), (truth, np.arange(len(X)))))
        return members @ X / np.bincount(truth)[:, None]

    root = np.sqrt(weights)
    return {
        "fit": lambda: fit(X),
        "fit, float32": lambda: fit(X.astype(np.float32)),
        "fit, dataframe": lambda: fit(pd.DataFrame(X).add_prefix("x")),
        "fit, F-order": lambda: fit(np.asfortranarray(X)),
        "fit, uint8": lambda: fit((X * (255 / X.max())).astype(np.uint8)),
        "fit, sample weights": lambda: fit(X, np.linspace(0.1, 3, len(X))),
        "fit, sparse": lambda: fit(sparse.csr_array(np.where(np.quantile(X[:999], 0.85, axis=0) < X, X, 0))),
        "fit, random init": lambda: fit(head, init="random"),
        "fit, cosine": lambda: either(fit(X, metric="cosine"), lambda: fit(preprocessing.normalize(X))()),
        "fit, scaled and weighted": lambda: either(
            fit(X, scale="minmax", feature_weights="std"), lambda: their_weighting(X)
        ),
        "kmeans": lambda: lambda: either(fastkm.kmeans, cluster.k_means)(X, k, random_state=0),
        "kmeans_plusplus": lambda: lambda: library.kmeans_plusplus(X, k, random_state=0),
        "fit_transform": lambda: lambda: library.KMeans(k, random_state=0).fit_transform(X),
        "predict": lambda: method("predict"),
        "transform": lambda: method("transform"),
        "score": lambda: method("score"),
        "membership": lambda: with_model(lambda model: model.membership(X), inverse_squares),
        "save and load (pickle)": lambda: with_model(round_trip, round_trip),
        "MiniBatchKMeans.fit": lambda: lambda: library.MiniBatchKMeans(k, random_state=0).fit(X),
        "partial_fit": lambda: stream,
        "choose_k": lambda: either(lambda: fastkm.choose_k(head, SWEEP, random_state=0), their_sweep),
        "compare_weightings": lambda: either(
            lambda: fastkm.compare_weightings(head, truth[: len(head)], n_runs=COMPARED_RUNS, random_state=0),
            their_comparison,
        ),
        "summarize": lambda: with_model(lambda model: fastkm.summarize(model, X), their_summary),
        "cluster_documents": with_documents,
        "dispersion_weights": lambda: either(
            lambda: fastkm.dispersion_weights(X, "cv"), lambda: X.std(axis=0) / np.abs(X.mean(axis=0))
        ),
        "accuracy": lambda: with_model(
            lambda model: fastkm.metrics.accuracy(truth, model.labels_), lambda model: matched(model.labels_)
        ),
        "silhouette": lambda: on_labels(fastkm.metrics.silhouette, metrics.silhouette_score, SILHOUETTE_ROWS),
        "silhouette_samples": lambda: on_labels(
            fastkm.metrics.silhouette_samples, metrics.silhouette_samples, SILHOUETTE_ROWS
        ),
        "calinski_harabasz": lambda: on_labels(fastkm.metrics.calinski_harabasz, metrics.calinski_harabasz_score),
        "davies_bouldin": lambda: on_labels(fastkm.metrics.davies_bouldin, metrics.davies_bouldin_score),
        "kernels.weighted_distances": lambda: either(
            lambda: fastkm.kernels.weighted_distances(X, start, weights),
            lambda: cdist(X, start, "sqeuclidean", w=weights),
        ),
        "kernels.assign": lambda: either(
            lambda: fastkm.kernels.assign(X, start, weights),
            lambda: metrics.pairwise_distances_argmin(X * root, start * root),
        ),
        "kernels.reduce_centroids": lambda: either(lambda: fastkm.kernels.reduce_centroids(X, truth, k), their_means),
        **variant_calls(ours, X, k),
    }


def use(name: str, X: np.ndarray, k: int, *, what: str) -> Callable[[], None]:
    call = calls(name, X, k)[what]()

    def without_result() -> None:
        call()

    return without_result


def uses() -> list[str]:
    return list(calls("fastkm", skewed(50, 2), 2))


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm", "scikit-learn")
    for case, target in zip(CASES, (1, 2), strict=True):
        if arena.options.only and case.name not in arena.options.only:
            continue
        # Short calls are timed in several rounds, since a shared machine changes pace within seconds.
        repeat, n_rounds = (5 * arena.options.repeat, 3) if case.name == "small" else (arena.options.repeat, 1)
        seconds: dict[str, dict[str, float]] = {what: {} for what in arena.call(names[0], uses)}
        for name in names * n_rounds:
            for what, row in seconds.items():
                timing = arena.time(name, case, use, repeat=repeat, patience=0.5, what=what)
                row[name] = min(timing.seconds, row.get(name, np.inf))
        report.speed_table("{:,} × {}, k={}".format(*case.args, case.k), seconds)
        report.lead_verdict(case.name, report.leads(seconds, "fastkm"), each=target)
