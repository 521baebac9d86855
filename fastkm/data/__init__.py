"""One adapter for each way of storing rows. `open_source` picks it."""

from typing import Any

from .base import Points, Source
from .dense import DenseSource

__all__ = ["Points", "Source", "open_source"]


def open_source(X: Any, sample_weight: Any = None) -> Source:
    if isinstance(X, Source):
        return X
    if hasattr(X, "tocsr"):
        raise TypeError("Sparse input is not supported; pass X.toarray().")
    return DenseSource(X, sample_weight)
