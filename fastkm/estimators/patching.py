"""Putting fastkm behind scikit-learn's own k-means names."""

import importlib
from contextlib import AbstractContextManager, ExitStack

from fastkm.api import k_means, kmeans_plusplus

from .kmeans import KMeans
from .minibatch import MiniBatchKMeans

# Each module that holds one of the names, but for the one that defines them: pickles look the originals up there.
_REPLACEMENTS = {
    "sklearn.cluster": (KMeans, MiniBatchKMeans, k_means, kmeans_plusplus),
    "sklearn.cluster._bicluster": (KMeans, MiniBatchKMeans),
    "sklearn.cluster._spectral": (k_means,),
    "sklearn.mixture._base": (kmeans_plusplus,),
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
            for replacement in replacements:
                name = replacement.__name__
                undo.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, replacement)
        return undo.pop_all()
