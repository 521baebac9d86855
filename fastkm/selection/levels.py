"""Which k are real levels of structure: the curve bends there, and lies below the reference's."""

import itertools
import math

import numpy as np

from .reference import Gaps

# Standard errors by which the data must beat the reference.
_SIGNIFICANT = 4.0
# A further level needs the curve to be this many times steeper before it than after.
_CLEAR_BEND = 1.3
_SHARPEST = 1e3
# The logarithm of a chance bend is about this over the root of a cluster's rows.
_CHANCE_BEND = 2.0
# A bend must exceed this many times the median of those within a factor of `_REACH`, where there are enough.
_ROUGHNESS, _REACH, _LEAST_NEIGHBOURS = 2.0, 1.25, 7


def is_real(gaps: Gaps) -> np.ndarray:
    return gaps.sizes > _SIGNIFICANT * gaps.errors + 1e-9


def _log_ratio(before: float, after: float) -> float:
    return math.log(max(before / max(after, before / _SHARPEST + 1e-12), 1 / _SHARPEST))


def _bends(ks: np.ndarray, rss: np.ndarray) -> np.ndarray:
    """The logarithm of how much more steeply log RSS falls with log k before each k than after; 0 at both ends."""
    slopes = -np.diff(np.log(np.maximum(rss, rss[0] * 1e-24 + 1e-300))) / np.diff(np.log(ks))
    roughness = np.abs([0, *(_log_ratio(*pair) for pair in itertools.pairwise(slopes))])
    bends = np.zeros(len(ks))
    for i in range(1, len(slopes)):
        # A lucky optimum makes one steep step and one flat one. After a real level, the curve stays flat.
        following = slopes[i : max(i + 2, np.searchsorted(ks, _REACH * ks[i]))]
        bends[i] = _log_ratio(slopes[i - 1], (following.cumsum() / np.arange(1, len(following) + 1)).max())
        near = roughness[np.abs(np.log(ks[:-1] / ks[i])) < math.log(_REACH)]
        if len(near) >= _LEAST_NEIGHBOURS:
            bends[i] -= _ROUGHNESS * np.median(near)
    return bends


def levels(ks: np.ndarray, rss: np.ndarray, gaps: Gaps, eligible: np.ndarray, n_rows: int) -> tuple[list[int], bool]:
    """The eligible k that are levels, strongest first, or [1]; and whether the first is beyond doubt."""
    real = np.flatnonzero(is_real(gaps) & eligible & (ks > 1))
    if not len(real):
        return [1], True
    sharpness = _bends(ks, rss) - _CHANCE_BEND * np.sqrt(ks / n_rows)
    strengths = sharpness * np.sqrt(np.maximum(gaps.sizes, 0))
    first, *others = real[np.argsort(-strengths[real], kind="stable")]
    found = [first]
    for i in others:
        # The curve also bends where every cluster has been halved, but that gains nothing on the reference.
        if sharpness[i] > np.log(_CLEAR_BEND) and all(gaps.sizes[i] > gaps.sizes[j] for j in found if j < i):
            found.append(i)
    return ks[found].tolist(), bool(sharpness[first] > np.log(_CLEAR_BEND))
