"""The rule that ranks the k of a sweep, and says how strong the evidence for clusters is."""

import itertools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from .reference import Gaps, Reference
from .shape import outlier_share
from .sweep import Fit

Evidence = Literal["strong", "weak", "none"]

# Standard errors by which the data must beat the reference.
_SIGNIFICANT = 4.0
# At a bend, a gap of the first number is weak evidence if, with its rise from the k before, it reaches the second.
_SUGGESTIVE, _SUGGESTIVE_WITH_RISE = 1.5, 4.5
# Such a gap must also be this large, since the outline of uniform data alone makes smaller ones.
_LEAST_SUGGESTIVE_GAP = 0.1
# At a sharp bend the curve is this many times steeper before than after.
_SHARP = math.log(1.3)
_SHARPEST = 1e3
# The logarithm of a chance bend is about this over the root of a cluster's rows.
_CHANCE_BEND = 2.0
# A bend must exceed this many times the median of those within a factor of `_REACH`, where there are enough.
_ROUGHNESS, _REACH, _LEAST_NEIGHBOURS = 2.0, 1.25, 7
# Clusters are separate if the density between them is below this share of that at their means.
_MOST_MIDPOINT_DENSITY = 0.9

# Without separate clusters, this many of the smallest k compete. The best few are tested for stability, and fewer kept.
_N_SMALL, _N_TESTED, _N_KEPT = 9, 4, 3
# A score is the silhouette, plus this times each of gap, bend and stability, minus the second number times log k.
_CRITERION_WEIGHT, _COST_OF_K = 0.25, 0.1
# A slice of the data with less than this share of the weight does not count as a cluster.
_LEAST_SHARE = 0.01


def rank(
    fits: list[Fit],
    reference: Reference,
    gaps: Gaps,
    silhouettes: np.ndarray,
    is_asked: np.ndarray,
    stability: Callable[[np.ndarray], float],
) -> tuple[list[int], Evidence]:
    """The k worth trying, best first, and the evidence. The arrays have an item for each fit; k ascends from 1."""
    ks = np.array([len(fit.centers) for fit in fits])
    exact_rss = np.array([fit.rss for fit in fits])
    rss = exact_rss + reference.rounding_variance * fits[0].cluster_weights[0]
    bends = _bends(ks, rss) - _CHANCE_BEND * np.sqrt(ks / reference.n_rows)
    # Once every row lies on its centre, more centres would only be empty.
    asked = 1 + np.flatnonzero(is_asked[1:] & (exact_rss[:-1] > 0))
    significant = is_significant(gaps)
    rises = np.diff(gaps.sizes, prepend=0)
    jumps = (gaps.sizes > _SUGGESTIVE * gaps.errors) & (gaps.sizes + rises > _SUGGESTIVE_WITH_RISE * gaps.errors)
    beats_noise = significant | (jumps & (gaps.sizes > _LEAST_SUGGESTIVE_GAP) & (bends > 0))
    sharp = asked[(beats_noise & (bends > _SHARP))[asked]]

    strong: list[int] = []
    for i in sharp[np.argsort(-bends[sharp] * np.sqrt(gaps.sizes[sharp]), kind="stable")]:
        # The curve also bends where every cluster has been halved, but that gains nothing on the reference.
        gains = significant[i] and all(gaps.sizes[i] > gaps.sizes[j] for j in strong if j < i)
        if gains and reference.midpoint_density(fits[i].centers) < _MOST_MIDPOINT_DENSITY:
            strong.append(i)
    if strong and not reference.is_independent_grid:
        return ks[strong].tolist(), "strong"

    scores = np.nan_to_num(silhouettes) - _COST_OF_K * np.log(ks)
    scores += _CRITERION_WEIGHT * (gaps.sizes.clip(0, 1) + bends.clip(0, 1))
    scores -= [_outlier_penalty(fit, reference.n_rows) for fit in fits]
    tested = sorted(np.union1d(asked[:_N_SMALL], sharp), key=lambda i: -scores[i])[:_N_TESTED]
    tested.sort(key=lambda i: -scores[i] - _CRITERION_WEIGHT * stability(fits[i].centers))
    if tested and (beats_noise[asked].any() or reference.is_skewed):
        return ks[tested].tolist()[:_N_KEPT], "weak"
    return [1, *ks[tested].tolist()][:_N_KEPT], "none"


def is_significant(gaps: Gaps) -> np.ndarray:
    """Whether the gap alone shows that the data is no noise."""
    return gaps.sizes > _SIGNIFICANT * gaps.errors + 1e-9


def _outlier_penalty(fit: Fit, n_rows: int) -> float:
    """The cost of clusters that hold only a few outliers or the end of a tail."""
    shares = fit.cluster_weights / fit.cluster_weights.sum()
    is_tiny = shares <= min(max(_LEAST_SHARE, outlier_share(n_rows)), 1 / (3 * len(shares)))
    # Outliers against all other rows have a silhouette near 1, but divide nothing, so they come last.
    return _COST_OF_K * np.count_nonzero(is_tiny) + 2 * (np.count_nonzero(~is_tiny) < 2)


def _log_ratio(before: float, after: float) -> float:
    return math.log(max(before / max(after, before / _SHARPEST + 1e-12), 1 / _SHARPEST))


def _bends(ks: np.ndarray, rss: np.ndarray) -> np.ndarray:
    """The logarithm of how much more steeply log RSS falls with log k before each k than after; 0 at both ends."""
    slopes = -np.diff(np.log(np.maximum(rss, rss[0] * 1e-24 + 1e-300))) / np.diff(np.log(ks))
    roughness = np.abs([0, *(_log_ratio(*pair) for pair in itertools.pairwise(slopes))])
    bends = np.zeros(len(ks))
    for i in range(1, len(slopes)):
        # A lucky optimum makes one steep step and one flat one. After the true k, the curve stays flat.
        following = slopes[i : max(i + 2, np.searchsorted(ks, _REACH * ks[i]))]
        bends[i] = _log_ratio(slopes[i - 1], (following.cumsum() / np.arange(1, len(following) + 1)).max())
        near = roughness[np.abs(np.log(ks[:-1] / ks[i])) < math.log(_REACH)]
        if len(near) >= _LEAST_NEIGHBOURS:
            bends[i] -= _ROUGHNESS * np.median(near)
    return bends
