"""Exact, feature-weighted k-means for large data on multicore CPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from fastkm.kernels.threads import cores as _cores  # noqa: F401  # threadpoolctl must know of fastkm before a limit is set.
from fastkm.models.migration import register_old_modules as _register_old_modules

if TYPE_CHECKING:
    from fastkm.analysis.compare import compare_weightings as compare_weightings
    from fastkm.analysis.stability import stability as stability
    from fastkm.analysis.summary import summarize as summarize
    from fastkm.estimators.balanced import BalancedKMeans as BalancedKMeans
    from fastkm.estimators.fuzzy import FuzzyCMeans as FuzzyCMeans
    from fastkm.estimators.kmeans import KMeans as KMeans
    from fastkm.estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from fastkm.estimators.patching import patch_sklearn as patch_sklearn
    from fastkm.models.model import Model as Model
    from fastkm.tables.clustering import cluster_table as cluster_table
    from fastkm.variants.breaks import breaks as breaks
    from fastkm.variants.many import kmeans_many as kmeans_many

    from . import kernels as kernels
    from . import metrics as metrics
    from . import plot as plot
    from . import text as text
    from .api import dispersion_weights as dispersion_weights
    from .api import k_means as k_means
    from .api import kmeans as kmeans
    from .api import kmeans_plusplus as kmeans_plusplus
    from .compiling import warmup as warmup
    from .loading import load as load
    from .selection import choose_k as choose_k

__version__ = "0.1.0"

# Imported at first use, so that `import fastkm` pays for neither Numba nor scikit-learn.
_HOMES = {
    "BalancedKMeans": "estimators.balanced",
    "FuzzyCMeans": "estimators.fuzzy",
    "KMeans": "estimators.kmeans",
    "MiniBatchKMeans": "estimators.minibatch",
    "Model": "models.model",
    "breaks": "variants.breaks",
    "choose_k": "selection",
    "cluster_table": "tables.clustering",
    "compare_weightings": "analysis.compare",
    "dispersion_weights": "api",
    "k_means": "api",
    "kmeans": "api",
    "kmeans_many": "variants.many",
    "kmeans_plusplus": "api",
    "load": "loading",
    "patch_sklearn": "estimators.patching",
    "stability": "analysis.stability",
    "summarize": "analysis.summary",
    "warmup": "compiling",
}
_MODULES = ("kernels", "metrics", "plot", "text")

_register_old_modules()


if not TYPE_CHECKING:  # Type checkers would take any misspelt name for one of these.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES, "__version__"]
