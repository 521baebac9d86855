"""Which k are real levels of structure: the curve bends there, and lies below the reference's."""

import numpy as np

from .reference import Gaps

# Standard errors by which the data must beat the reference.
_SIGNIFICANT = 3.5
# A further level needs the curve to be this many times steeper before it than after.
_CLEAR_BEND = 1.5
_SHARPEST = 1e3


def is_real(gaps: Gaps) -> np.ndarray:
    return gaps.sizes > _SIGNIFICANT * gaps.errors + 1e-9


def bends(ks: np.ndarray, rss: np.ndarray) -> np.ndarray:
    """How many times steeper log RSS falls with log k before each k than after. It is 1 at both ends."""
    slopes = -np.diff(np.log(np.maximum(rss, rss[0] * 1e-24 + 1e-300))) / np.diff(np.log(ks))
    result = np.ones(len(ks))
    result[1:-1] = slopes[:-1] / np.maximum(slopes[1:], slopes[:-1] / _SHARPEST + 1e-12)
    return result


def levels(ks: np.ndarray, rss: np.ndarray, gaps: Gaps, eligible: np.ndarray) -> list[int]:
    """The eligible k that are levels, strongest first; [1] if there is none."""
    real = np.flatnonzero(is_real(gaps) & eligible & (ks > 1))
    if not len(real):
        return [1]
    sharpness = bends(ks, rss)
    strengths = np.log(np.maximum(sharpness, 1e-3)) * np.sqrt(np.maximum(gaps.sizes, 0))
    ranked = real[np.argsort(-strengths[real], kind="stable")]
    clear = ranked[sharpness[ranked] >= _CLEAR_BEND]
    return ks[clear if len(clear) else ranked[:1]].tolist()
