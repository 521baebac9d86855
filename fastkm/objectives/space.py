"""The space that distances are measured in, and the numbers that the kernels use for it.

No scaled or weighted copy of X is ever made. Distances ignore a shift, so scaling is one more
weight for each column. *Internal* values are X's own times `unit`, a power of two that is 1 unless
squares would leave float64's range. Internal centres are float64 and padded for the kernels.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkm.core.hints import MaybeNone
from fastkm.core.moments import Moments
from fastkm.core.weighting import column_scaling, feature_weights_of
from fastkm.kernels.simd.memory import aligned, round_up

from .means import Objective

_MEANS = Objective()


class Space:
    """`feature_weights`, `offsets` and `divisors` define the distance as users know it."""

    #: After a fit of fuzzy c-means, its fuzzifier, which memberships and the score follow.
    m: float | None = None

    def __init__(
        self,
        feature_weights: np.ndarray,
        offsets: np.ndarray | MaybeNone = None,
        divisors: np.ndarray | MaybeNone = None,
        *,
        unit: float = 1.0,
        objective: Objective = _MEANS,
        dtype: Any = np.float64,
        column_means: Any = None,
        cutoff: float | None = None,
    ) -> None:
        self.feature_weights, self.offsets, self.divisors = feature_weights, offsets, divisors
        self.unit, self.objective, self.dtype = unit, objective, np.dtype(dtype)
        #: Where cells may be missing: what stands in for one in a row that becomes a centre, in the units of X.
        self.column_means = column_means
        #: After a trimmed fit: a row that is farther from every centre, in the units of `transform`, is in no cluster.
        self.cutoff = cutoff
        #: The columns of X, and those that the kernels see.
        self.n_features, self.d = len(feature_weights), objective.embedded_width or len(feature_weights)
        objective.check_width(self.n_features)
        weights = feature_weights if divisors is None else feature_weights / (divisors * unit) ** 2
        weights = np.ones(self.d) if objective.embedded_width else weights
        # A true distance is an internal one times 2 ** exponent. Powers of two keep ties tied.
        self.exponent = (math.frexp(weights.max())[1] - 1) // 2 if objective.may_rescale else 0
        self.weights = aligned((round_up(self.d),), np.float64)
        self.weights[: self.d] = np.ldexp(weights, -2 * self.exponent) if self.exponent else weights
        if divisors is None:
            self.exponent -= math.frexp(unit)[1] - 1

    @classmethod
    def fit(
        cls,
        moments: Moments,
        dtype: Any,
        names: Sequence[str] | None,
        feature_weights: Any,
        scale: Any,
        objective: Objective,
    ) -> "Space":
        if objective.embedded_width and feature_weights is not None:
            raise ValueError(f'feature_weights cannot be combined with metric="{objective.metric}".')
        weights = feature_weights_of(feature_weights, moments, scale, names)
        scaling = []
        if scale:
            with np.errstate(over="ignore"):
                scaling = [part / moments.unit for part in column_scaling(moments, scale)]
            if np.isinf(scaling).any():
                raise ValueError("A column's range is too large for float64 to scale it; rescale X first.")
        unit = moments.unit if objective.may_rescale else 1.0
        means = moments.mean / moments.unit if objective.missing == "ignore" else None
        return cls(weights, *scaling, unit=unit, objective=objective, dtype=dtype, column_means=means)

    @property
    def metric(self) -> str:
        return self.objective.metric

    def with_dtype(self, dtype: Any) -> "Space":
        """The same space for centres of another type."""
        return self.replace(dtype=np.dtype(dtype))

    def replace(self, **attributes: Any) -> "Space":
        """A copy with other attributes, which must be ones that leave the internal units as they are."""
        space = copy.copy(self)
        vars(space).update(attributes)
        return space

    def pad(self, values: np.ndarray) -> np.ndarray:
        padded = aligned((len(values), len(self.weights)), np.float64, np.empty)
        padded[:, : self.d], padded[:, self.d :] = values, 0
        return padded

    def aligned_copy(self, centers: np.ndarray) -> np.ndarray:
        """Internal centres, aligned and writable again after they may have crossed a network."""
        return self.pad(centers[:, : self.d])

    def internal(self, centers: np.ndarray) -> np.ndarray:
        """Centres in X's units, exactly as they are, for the kernels."""
        padded = self.pad(self.objective.embed(centers))
        if self.unit != 1:
            padded *= self.unit
        return padded

    def project_centers(self, centers: np.ndarray) -> np.ndarray:
        """The nearest internal centres that a model can report: allowed by the objective, and of its dtype."""
        if self.objective.embedded_width:
            return self.internal(self.external(centers))
        result = self.pad(centers[:, : self.d])
        self.objective.project(result, self)
        if self.dtype != result.dtype and not (self.objective.centers_are_means and self.dtype == centers.dtype):
            np.positive(result, out=result, dtype=self.dtype)  # Rounds in place, through NumPy's small buffer.
        return result

    def projected(self, centers: np.ndarray) -> np.ndarray:
        """A user's centres, in the units of X, as the nearest that the objective allows."""
        if self.objective.centers_are_means:
            return centers
        self.objective.check_centers(centers, self)
        return self.external(self.project_centers(self.objective.embed(centers)))

    def external(self, centers: np.ndarray) -> np.ndarray:
        out = np.empty((len(centers), self.n_features), self.dtype)
        return np.divide(self.objective.unembed(centers[:, : self.d]), self.unit, out=out)

    def squared_norms(self, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij,j->i", vectors, vectors, self.weights)

    def inertia(self, internal: Any) -> Any:
        """Internal squared distances as the cost that users see."""
        scale = 2.0**self.exponent
        return internal * (self.objective.cost_factor * scale) * scale

    @property
    def distance_factor(self) -> float:
        """What `distances` multiplies by, after any root."""
        factor = self.objective.cost_factor
        return math.sqrt(factor) * 2.0**self.exponent if self.objective.takes_root else factor * 4.0**self.exponent

    def distances(self, internal: np.ndarray) -> np.ndarray:
        """Internal squared distances as `transform` reports them."""
        return self.objective.distances(internal, self)
