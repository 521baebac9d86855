"""Which k are real levels of structure: the curve bends there, and lies below the reference's."""

import numpy as np

from .reference import Gaps

# Standard errors by which the data must beat the reference.
_SIGNIFICANT = 4.0
# A further level needs the curve to be this many times steeper before it than after.
_CLEAR_BEND = 1.3
_SHARPEST = 1e3
# The logarithm of a chance bend is about this over the root of a cluster's rows.
_CHANCE_BEND = 2.0


def is_real(gaps: Gaps) -> np.ndarray:
    return gaps.sizes > _SIGNIFICANT * gaps.errors + 1e-9


def _bends(ks: np.ndarray, rss: np.ndarray) -> np.ndarray:
    """How many times more steeply log RSS falls with log k before each k than after. It is 1 at both ends."""
    slopes = -np.diff(np.log(np.maximum(rss, rss[0] * 1e-24 + 1e-300))) / np.diff(np.log(ks))
    # One poor optimum makes one flat step, and then a steep one.
    after = np.maximum(slopes, (slopes + np.append(slopes[1:], 0)) / 2)[1:]
    result = np.ones(len(ks))
    result[1:-1] = slopes[:-1] / np.maximum(after, slopes[:-1] / _SHARPEST + 1e-12)
    return np.maximum(result, 1 / _SHARPEST)


def levels(ks: np.ndarray, rss: np.ndarray, gaps: Gaps, eligible: np.ndarray, n_rows: int) -> tuple[list[int], bool]:
    """The eligible k that are levels, strongest first, or [1]; and whether the first is beyond doubt."""
    real = np.flatnonzero(is_real(gaps) & eligible & (ks > 1))
    if not len(real):
        return [1], True
    sharpness = np.log(_bends(ks, rss)) - _CHANCE_BEND * np.sqrt(ks / n_rows)
    strengths = sharpness * np.sqrt(np.maximum(gaps.sizes, 0))
    first, *others = real[np.argsort(-strengths[real], kind="stable")]
    found = [first]
    for i in others:
        # The curve also bends where every cluster has been halved, but that gains nothing on the reference.
        if sharpness[i] > np.log(_CLEAR_BEND) and all(gaps.sizes[i] > gaps.sizes[j] for j in found if j < i):
            found.append(i)
    return ks[found].tolist(), bool(sharpness[first] > np.log(_CLEAR_BEND))
