"""One adapter for each way of storing rows. `open_source` picks it."""

from typing import Any

import numpy as np

from .base import Points, Source
from .dense import DenseSource

__all__ = ["Points", "Source", "open_source"]

# Tensors and dataframes slice by rows too, but they are in memory already.
_IN_MEMORY_PROTOCOLS = ("iloc", "__arrow_c_stream__", "__dlpack__", "__array_interface__")


def open_source(X: Any, sample_weight: Any = None) -> Source:
    if type(X) is np.ndarray and not isinstance(X.base, np.memmap):
        return DenseSource(X, sample_weight)
    if isinstance(X, Source):
        return X
    kind = type(X)
    if kind.__module__.startswith(("dask.", "dask_expr.")):
        from .dask import DaskSource

        return DaskSource(X, sample_weight)
    if hasattr(X, "tocsr"):
        from .sparse import SparseSource

        return SparseSource(X, sample_weight)
    if isinstance(X, np.ndarray):
        is_on_disk = _is_large_memmap(X)
    else:
        is_in_memory = any(hasattr(kind, protocol) for protocol in _IN_MEMORY_PROTOCOLS)
        is_on_disk = not is_in_memory and hasattr(X, "shape") and hasattr(X, "__getitem__")
    if is_on_disk:
        from .disk import DiskSource

        return DiskSource(X, sample_weight)
    return DenseSource(X, sample_weight)


def _is_large_memmap(X: Any) -> bool:
    from .room import file_behind, fits_comfortably

    return X.ndim == 2 and file_behind(X) is not None and not fits_comfortably(X.shape, X.itemsize)
