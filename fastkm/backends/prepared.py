"""A model's centres in the forms that the kernels read, each made once."""

from typing import Any

import numpy as np

from fastkm.backends.dense.layout import Layout
from fastkm.backends.dense.nearest import encode_centers, may_be_in_bytes
from fastkm.backends.dense.points import DensePoints
from fastkm.core.lazy import lazy
from fastkm.kernels.wide.nearest import EncodedCenters
from fastkm.objectives.space import Space

from .base import LocalPoints, Points


class PreparedCenters:
    """Nothing in it changes once it is made, so threads and forked processes may share it."""

    def __init__(self, centers: np.ndarray, space: Space) -> None:
        """`centers` are in the units of X, and must never change."""
        self.centers, self.space = centers, space
        self._encoded: dict[bool, EncodedCenters] = {}

    @lazy
    def internal(self) -> np.ndarray:
        return self.space.internal(self.centers)

    def encoded(self, m: int) -> EncodedCenters:
        """In a frame about the centres, which suits any rows that lie near them. A large m takes finer codes."""
        precision = may_be_in_bytes(len(self.centers), self.space.d, m)
        if precision not in self._encoded:
            frame = Layout(self.space.objective.embed(self.centers), self.space).quick_frame
            self._encoded[precision] = encode_centers(self.internal, self.space, frame, m)
        return self._encoded[precision]

    @lazy
    def for_sparse_rows(self) -> Any:
        from fastkm.backends.sparse.layout import prepare_centers  # Most programs need not import scipy.sparse.

        return prepare_centers(self.internal, self.space)

    def suited_to(self, points: Points, m: int = 1) -> Any:
        """The form in which these points find their m nearest centres soonest. Every form gives the same result."""
        if isinstance(points, DensePoints) and points.prefers_encoded(len(self.centers), m):
            return self.encoded(m)
        return self.for_sparse_rows if isinstance(points, LocalPoints) and points.is_sparse else self.internal
