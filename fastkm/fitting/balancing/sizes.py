"""Limits on the clusters' sizes, and the check that they can be met."""

from typing import Any, NamedTuple

import numpy as np

# Total weights that differ by less than this share are equal but for rounding.
TOLERANCE = 1e-11


class SizeLimits(NamedTuple):
    """The least and the greatest total weight of each cluster."""

    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def checked(cls, size_min: Any, size_max: Any, k: int, total: float, is_weighted: bool) -> "SizeLimits":
        """From a user's limits, for rows of that total weight. Without any, sizes are equal."""
        if size_min is None and size_max is None:
            equal = np.full(k, total / k)
            return cls(equal, equal) if is_weighted else cls(np.floor(equal), np.ceil(equal))
        lows, highs = _for_each("size_min", size_min, k, 0), _for_each("size_max", size_max, k, np.inf)
        if not is_weighted:
            lows, highs = np.ceil(lows), np.floor(highs)
        there_are = f"the total weight is {total:,.10g}" if is_weighted else f"there are {total:,.0f} rows"
        for c in np.flatnonzero(lows > highs):
            raise ValueError(f"size_min is {lows[c]:,.10g} for cluster {c}, above its size_max of {highs[c]:,.10g}.")
        if lows.sum() > total * (1 + TOLERANCE):
            raise ValueError(f"size_min adds up to {lows.sum():,.10g} over the {k:,} clusters, but {there_are}.")
        if highs.sum() < total * (1 - TOLERANCE):
            raise ValueError(f"size_max adds up to {highs.sum():,.10g} over the {k:,} clusters, but {there_are}.")
        return cls(lows, np.minimum(highs, 2 * total))

    @property
    def are_uniform(self) -> bool:
        return not (np.ptp(self.lows) or np.ptp(self.highs))

    def are_met_by(self, sizes: np.ndarray) -> bool:
        return bool(((self.lows <= sizes) & (sizes <= self.highs)).all())

    def scaled(self, factor: float, is_weighted: bool) -> "SizeLimits":
        """For a sample with that share of the weight."""
        lows, highs = self.lows * factor, self.highs * factor
        return SizeLimits(lows, highs) if is_weighted else SizeLimits(np.floor(lows), np.ceil(highs))

    def nearest_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """Sizes within the limits that have the same total, and are whole numbers if all of these are."""
        result = sizes.clip(self.lows, self.highs)
        lacking = sizes.sum() - result.sum()
        slack = self.highs - result if lacking > 0 else result - self.lows
        return result + np.sign(lacking) * np.diff(np.cumsum(slack).clip(max=abs(lacking)), prepend=0)


def _for_each(name: str, given: Any, k: int, default: float) -> np.ndarray:
    limits = np.asarray(default if given is None else given)
    if limits.dtype.kind not in "iuf" or limits.shape not in ((), (k,)) or not (limits >= 0).all():
        raise ValueError(
            f"Expected {name} to be a number of at least 0, or one for each of {k} clusters; got {given!r}."
        )
    return np.broadcast_to(limits, k).astype(np.float64)
