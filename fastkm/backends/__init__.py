"""One adapter for each way of storing rows. `open_source` picks it."""

from typing import Any

import numpy as np

from fastkm.backends.dense.points import DenseSource
from fastkm.core.frames import is_numeric_frame, sparse_values
from fastkm.core.memory import MemoryPlan
from fastkm.core.validation import as_vectors, column_names

from .base import Points, Source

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
        from fastkm.backends.blocks.dask import DaskSource

        return DaskSource(X, sample_weight)
    if hasattr(kind, "tocsr"):
        return _sparse_source(X, sample_weight, None)
    if is_numeric_frame(X) and (matrix := sparse_values(X)) is not None:
        return _sparse_source(matrix, sample_weight, column_names(X))
    if (vectors := as_vectors(X)) is not None:  # A table's one name is not that of a feature.
        return DenseSource(vectors, sample_weight)
    if isinstance(X, np.ndarray):
        is_on_disk = _is_large_memmap(X)
    else:
        is_in_memory = any(hasattr(kind, protocol) for protocol in _IN_MEMORY_PROTOCOLS)
        is_on_disk = not is_in_memory and hasattr(X, "shape") and hasattr(X, "__getitem__")
    if is_on_disk:
        from fastkm.backends.blocks.disk import DiskSource

        return DiskSource(X, sample_weight)
    return DenseSource(X, sample_weight)


def _sparse_source(matrix: Any, sample_weight: Any, names: list[str] | None) -> Source:
    from fastkm.backends.sparse.points import SparseSource

    return SparseSource(matrix, sample_weight, names)


def _is_large_memmap(X: Any) -> bool:
    from fastkm.core.spill import file_behind

    if X.ndim != 2 or file_behind(X) is None:
        return False
    return not MemoryPlan.for_job(X.nbytes).holds_rows(len(X), X.shape[1] * X.itemsize)
