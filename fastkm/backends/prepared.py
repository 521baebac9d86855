"""A model's centres in the forms that the kernels read, each made once."""

from typing import Any

import numpy as np

from fastkm.core.lazy import lazy
from fastkm.kernels.wide.nearest import EncodedCenters
from fastkm.objectives.space import Space

from .base import Points
from .dense.layout import Layout
from .dense.nearest import encode_centers
from .dense.points import DensePoints


class PreparedCenters:
    """Nothing in it changes once it is made, so threads and forked processes may share it."""

    def __init__(self, centers: np.ndarray, space: Space) -> None:
        """`centers` are in the units of X, and must never change."""
        self._centers, self.space = centers, space

    @lazy
    def internal(self) -> np.ndarray:
        return self.space.internal(self._centers)

    @lazy
    def encoded(self) -> EncodedCenters:
        """In a frame about the centres, which suits any rows that lie near them."""
        return encode_centers(self.internal, self.space, Layout(self._centers, self.space).quick_frame)

    def suited_to(self, points: Points, m: int = 1) -> Any:
        """The form in which these points find their m nearest centres soonest. Every form gives the same result."""
        if isinstance(points, DensePoints) and points.prefers_encoded(len(self._centers), m):
            return self.encoded
        return self.internal
