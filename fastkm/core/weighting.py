"""Scaling and feature weights, from what the user asked for and the columns' statistics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .moments import Moments
from .validation import as_weights, check_choice, describe_column

SCALES = (None, "minmax", "standard", "robust")
DISPERSIONS = ("std", "var", "cv", "mad")


def column_scaling(moments: Moments, scale: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and divisors that scale X * unit. A constant column is only shifted."""
    if scale is None:
        return np.zeros(len(moments.low)), np.ones(len(moments.low))
    if scale == "minmax":
        offsets, divisors = moments.low, moments.high - moments.low
    elif scale == "robust":
        low, offsets, high = moments.quartiles
        divisors = np.where(high > low, high - low, np.sqrt(moments.variance))
    else:
        offsets, divisors = moments.mean, np.sqrt(moments.variance)
    varies = moments.high > moments.low
    if (divisors[varies] < 1e-140).any() or (divisors[varies] < 1e-140 * divisors.max()).any():
        raise ValueError("The columns' spreads are too far apart for float64 to scale them; rescale X first.")
    return offsets, np.where(varies, divisors, 1.0)


def dispersion(moments: Moments, method: str, scale: str | None, names: Sequence[str] | None) -> np.ndarray:
    """Weights proportional to each scaled column's spread, with mean 1. "mad" needs moments about the mean."""
    offsets, divisors = column_scaling(moments, scale)
    varies = moments.high > moments.low
    spread = moments.absolute / moments.weight if method == "mad" else np.sqrt(moments.variance)
    if method == "cv":
        mixed = (moments.low < offsets) & (moments.high > offsets)
        if np.count_nonzero(mixed):
            raise ValueError(
                f'The coefficient of variation ("cv") means nothing for {describe_column(int(mixed.argmax()), names)}, '
                f'which holds both signs{" once scaled" if scale else ""}. Use scale="minmax", or other weights.'
            )
        spread /= np.where(varies, np.abs(moments.origin - offsets + moments.sums / moments.weight), 1)
    else:
        spread /= divisors
    spread *= varies
    if not (largest := spread.max()):
        return np.ones(len(spread))
    spread /= largest
    if method == "var":
        spread *= spread
    return spread * (len(spread) / spread.sum())


def feature_weights_of(request: Any, moments: Moments, scale: str | None, names: Sequence[str] | None) -> np.ndarray:
    n_features = len(moments.low)
    if request is None:
        return np.ones(n_features)
    if isinstance(request, str):
        check_choice("feature_weights", request, DISPERSIONS, ", 'learned', an array or a mapping")
        return dispersion(moments, request, scale, names)
    # A pandas Series with text labels is a mapping in all but name.
    if isinstance(request, Mapping) or (hasattr(request, "to_dict") and request.index.dtype.kind not in "iu"):
        request = dict(request)
        keys: Sequence = names or range(n_features)
        unknown = [key for key in request if key not in keys]
        if unknown:
            known = f"its columns are {names}" if names else "it has no column names, so use positions from 0"
            raise ValueError(f"feature_weights names {unknown[0]!r}, which is not a column of X: {known}.")
        request = [request.get(key, 1.0) for key in keys]
    return as_weights(request, n_features, "feature_weights", "column")
