"""The storage that suits a sample's values, whichever the data came in.

Seeding and search use inexact arithmetic, which differs between storages. With the sample in a
storage that its values choose, the sparse and dense forms of a matrix get the same starts.
"""

from typing import Any

import numpy as np

from fastkm.backends.dense.points import DensePoints, DenseSource
from fastkm.core.validation import MOST_DENSE_FEATURES

from .base import LocalPoints

_LEAST_SPARSE_WIDTH = 128
_MOST_SPARSE_DENSITY = 0.1
_COUNT_CELLS = 1 << 18


def _is_mostly_zeros(X: np.ndarray) -> bool:
    allowed, step = _MOST_SPARSE_DENSITY * X.size, max(1, _COUNT_CELLS // X.shape[1])
    for start in range(0, len(X), step):
        allowed -= np.count_nonzero(X[start : start + step] != 0)
        if allowed < 0:
            return False
    return True


def in_suitable_storage(points: LocalPoints) -> LocalPoints:
    """The same points: sparse if they are wide and mostly zeros, else dense."""
    is_wide = points.space.d >= _LEAST_SPARSE_WIDTH
    source: Any = None
    given: Any = points
    if isinstance(points, DensePoints):
        X = points.source.X
        if is_wide and _is_mostly_zeros(X):
            from fastkm.backends.sparse.points import SparseSource, compress  # Most fits need not import scipy.sparse.

            source = SparseSource(compress(X))
    elif points.is_sparse and points.space.d <= MOST_DENSE_FEATURES:
        matrix = given.source.matrix
        if not (is_wide and np.count_nonzero(matrix.data) <= _MOST_SPARSE_DENSITY * (points.n * points.space.d)):
            source = DenseSource(matrix.toarray())
    if source is None:
        return points
    source.sample_weight = points.sample_weight
    return source.bind(points.space, given.algorithm)
