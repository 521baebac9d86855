"""How to call each library. Imports are lazy, so a process loads only its own contestant."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np


class Fit(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    n_iter: int | None = None
    inertia: float | None = None


class Contestant(NamedTuple):
    package: str
    module: str
    options: dict[str, Any] = {}
    estimator: str = "KMeans"


CONTESTANTS = {
    "fastkm": Contestant("fastkm", "fastkm"),
    "fastkm-lloyd": Contestant("fastkm", "fastkm", {"algorithm": "lloyd"}),
    "fastkm-elkan": Contestant("fastkm", "fastkm", {"algorithm": "elkan"}),
    "fastkm-draft": Contestant("fastkm", "fastkm", {"effort": "draft"}),
    "fastkm-plain": Contestant("fastkm", "fastkm", {"effort": "plain"}),
    "fastkm-best": Contestant("fastkm", "fastkm", {"effort": "best"}),
    "scikit-learn": Contestant("scikit-learn", "sklearn.cluster"),
    "scikit-learn-10": Contestant("scikit-learn", "sklearn.cluster", {"n_init": 10}),
    "intelex": Contestant("scikit-learn-intelex", "sklearnex.cluster"),
    "bkmeans": Contestant("bkmeans", "bkmeans", estimator="BKMeans"),
    "faiss": Contestant("faiss-cpu", "faiss", estimator="Kmeans"),
    "faiss-super": Contestant("faiss-cpu", "faiss", estimator="SuperKmeans"),
    "superkmeans": Contestant("superkmeans", "superkmeans", estimator="SuperKMeans"),
}


def is_ours(name: str) -> bool:
    return name.startswith("fastkm")


def module(name: str) -> Any:
    return import_module(CONTESTANTS[name].module)


def build(name: str, *args: Any, **options: Any) -> Any:
    """Construct a contestant's estimator."""
    contestant = CONTESTANTS[name]
    return getattr(module(name), contestant.estimator)(*args, **contestant.options, **options)


def fit(name: str, X: np.ndarray, k: int, **options: Any) -> Fit:
    """Make the whole public call, final labels included. Options have scikit-learn's names."""
    adapter = {"faiss": _faiss, "superkmeans": _superkmeans}.get(CONTESTANTS[name].module, _estimator)
    return adapter(name, X, k, **options)


def _estimator(name: str, X: np.ndarray, k: int, **options: Any) -> Fit:
    model = build(name, n_clusters=k, **options).fit(X)
    return Fit(model.cluster_centers_, model.labels_, model.n_iter_, model.inertia_)


def _faiss(name: str, X: np.ndarray, k: int, *, init: np.ndarray, max_iter: int, **_: Any) -> Fit:
    X = np.asarray(X, dtype=np.float32)
    every_row = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
    if name == "faiss":
        model = build(name, X.shape[1], k, niter=max_iter, early_stop_threshold=-1, **every_row)
        model.train(X, init_centroids=init.astype(np.float32))
    else:
        model = build(name, X.shape[1], k, niter=max_iter, **every_row)
        model.train(X)
    return Fit(model.centroids, model.assign(X)[1], len(model.obj))


def _superkmeans(name: str, X: np.ndarray, k: int, *, max_iter: int | None = None, **_: Any) -> Fit:
    X = np.asarray(X, dtype=np.float32)
    if max_iter is None:
        model = build(name, k, X.shape[1])
        centers = model.train(X)
        return Fit(centers, model.assign(X, centers))
    every_row = {"hierarchical": False, "sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
    model = build(name, k, X.shape[1], iters=max_iter, early_termination=False, **every_row)
    centers = model.train(X)
    return Fit(centers, model.assign_training_points(X, centers), len(model.iteration_stats))
