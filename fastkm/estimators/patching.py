"""Putting fastkm behind scikit-learn's own k-means names."""

import importlib
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from fastkm.api import k_means, kmeans, kmeans_plusplus

from .kmeans import KMeans
from .minibatch import MiniBatchKMeans


def _plain_k_means(X: Any, n_clusters: int, **options: Any) -> tuple[Any, ...]:
    model = kmeans(X, n_clusters, effort="plain", **options)
    return model.centers, model.labels, model.inertia


# Each module that holds one of the names, but for the one that defines them: pickles look the originals up there.
_REPLACEMENTS: dict[str, dict[str, Any]] = {
    "sklearn.cluster": {ours.__name__: ours for ours in (KMeans, MiniBatchKMeans, k_means, kmeans_plusplus)},
    "sklearn.mixture._base": {"kmeans_plusplus": kmeans_plusplus},
    # These take the best of ten starts, so a search after each would only cost time.
    "sklearn.cluster._spectral": {"k_means": _plain_k_means},
    "sklearn.cluster._bicluster": {"KMeans": partial(KMeans, effort="plain"), "MiniBatchKMeans": MiniBatchKMeans},
}


def patch_sklearn() -> AbstractContextManager[object]:
    """Make scikit-learn's k-means, and its estimators that use k-means, run on fastkm from now on.

    It replaces `KMeans`, `MiniBatchKMeans`, `k_means` and `kmeans_plusplus` in `sklearn.cluster`, for all threads
    of this process. A name that was imported earlier keeps its meaning, so call it before those imports.

    Returns
    -------
    context manager
        Leaving its `with` block puts back what the call replaced, so blocks may be nested.

    Examples
    --------
    >>> import sklearn.cluster
    >>> with fastkm.patch_sklearn():
    ...     sklearn.cluster.KMeans is fastkm.KMeans
    True
    >>> sklearn.cluster.KMeans is fastkm.KMeans
    False
    """
    # All are imported first, or one would copy a replacement from another, and keep it for good.
    modules = {importlib.import_module(name): ours for name, ours in _REPLACEMENTS.items()}
    with ExitStack() as undo:
        for module, replacements in modules.items():
            for name, replacement in replacements.items():
                undo.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, replacement)
        return undo.pop_all()
