"""One adapter for each way of storing rows. `open_source` picks it."""

from typing import Any

from .base import Points, Source
from .dense import DenseSource

__all__ = ["Points", "Source", "open_source"]


def open_source(X: Any, sample_weight: Any = None) -> Source:
    if isinstance(X, Source):
        return X
    if hasattr(X, "tocsr"):
        from .sparse import SparseSource

        return SparseSource(X, sample_weight)
    return DenseSource(X, sample_weight)
