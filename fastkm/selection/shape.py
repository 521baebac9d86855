"""What the RSS cannot tell about a sample: outliers, discrete columns, skew, and dips in density between clusters."""

import math

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.fitting.driver import Rules, converge

# An outlier is over this many times as far from the mean as every row but the farthest few.
_REMOTE, _MOST_OUTLIERS = 2.0, 20
# Of the Gaussian kernel that measures density, as a share of the distance between two means.
_BANDWIDTH = 0.125
# Columns are discrete if their steps are this many standard deviations, as on a scale of up to some 20 points.
_COARSE_STEP = 0.15
# Mardia's skewness of one axis is the square of the usual one. Less than this does not matter, however certain.
_LEAST_SKEWNESS = 0.25
# k-means hardly sees an axis with less than this share of the variance of the first.
_LEAST_VARIANCE = 0.01


def outlier_share(n_rows: float) -> float:
    """Remote rows are outliers up to this share of the weight. More of them are a cluster."""
    return min(np.sqrt(n_rows) / 2, _MOST_OUTLIERS) / n_rows


def without_outliers(sample: LocalPoints, n_rows: float) -> LocalPoints:
    """The sample without the few rows, if any, that lie far beyond all others. It represents `n_rows` rows."""
    start = sample.space.project_centers(sample.values(np.zeros(1, np.intp)))
    mean = converge(sample.assigner(1), start, sample.space, Rules(1, 0.0)).centers
    squares = sample.own_distances(mean, np.zeros(sample.n, np.int32))
    order = np.argsort(-squares, kind="stable")
    n_farthest = np.searchsorted(sample.weights[order].cumsum(), outlier_share(n_rows) * sample.weights.sum(), "right")
    is_kept = squares <= _REMOTE**2 * squares[order[n_farthest]]
    return sample if is_kept.all() else sample.part(np.flatnonzero(is_kept))


def resolutions(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The median step between each column's distinct values. It is negligible unless the column is discrete."""
    steps = np.sort(np.diff(np.sort(rows, axis=0), axis=0, prepend=rows.min(axis=0)[None]), axis=0)
    medians = steps[len(rows) - 1 - np.count_nonzero(steps, axis=0) // 2, np.arange(rows.shape[1])]
    # The step of a column that is nearly constant would drown all others, so none exceeds that of a fair coin.
    return np.minimum(medians, 2 * np.sqrt(shares @ np.square(rows - shares @ rows)))


def is_independent_grid(rows: np.ndarray, shares: np.ndarray, steps: np.ndarray) -> bool:
    """Whether the columns are discrete and uncorrelated. Dense cells then only show which single values are common."""
    covariance = np.atleast_2d(np.cov(rows[:, steps > 0].T, aweights=shares, bias=True))
    deviations, n_pairs = np.sqrt(covariance.diagonal()), math.comb(len(covariance), 2)
    chi_squared = np.square(np.triu(covariance / np.outer(deviations, deviations), 1)).sum() / (shares @ shares)
    is_discrete = steps @ steps > _COARSE_STEP**2 * covariance.trace()
    return bool(is_discrete and chi_squared <= _chance_limit(n_pairs))


def is_skewed(scores: np.ndarray, shares: np.ndarray) -> bool:
    """Mardia's test (1970) on principal axes. Uniform and Gaussian noise are symmetric, however they are stretched."""
    variances = shares @ np.square(scores)
    whitened = (scores / np.sqrt(variances))[:, variances >= _LEAST_VARIANCE * variances.max(initial=0)]
    skewness = np.square(np.einsum("i,ia,ib,ic->abc", shares, whitened, whitened, whitened)).sum()
    return bool(
        skewness > max(_LEAST_SKEWNESS, 6 * shares @ shares * _chance_limit(math.comb(whitened.shape[1] + 2, 3)))
    )


def _chance_limit(degrees_of_freedom: int) -> float:
    """What a chi-squared statistic exceeds in at most one of 1,000 samples."""
    return degrees_of_freedom + 7 * math.sqrt(2 * degrees_of_freedom)


def cluster_means(rows: np.ndarray, shares: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clusters' means and their shares of the weight. Every code up to the largest must occur."""
    cluster_shares = np.bincount(codes, shares)
    sums = np.stack([np.bincount(codes, shares * column) for column in rows.T], axis=1)
    return sums / cluster_shares[:, None], cluster_shares


def midpoint_density(rows: np.ndarray, shares: np.ndarray, codes: np.ndarray, n_rows: float) -> float:
    """The density halfway between a cluster and its nearest neighbour, over that at the sparser of their means.

    It is the median over the clusters: near 0 for separate groups, and 1 or more for slices of one group or its tail.
    """
    means, cluster_shares = cluster_means(rows, shares, codes)
    ratios = np.ones(len(means))
    # Rows that are alone in a tail always have empty space around them.
    is_measurable = cluster_shares > min(outlier_share(n_rows), 1 / (3 * len(means)))
    for own in np.flatnonzero(is_measurable):
        squares = np.square(means - means[own]).sum(axis=1)
        other = np.where(squares > 0, squares, np.inf).argmin()
        if squares[other] > 0 and is_measurable[other]:
            pair = (codes == own) | (codes == other)
            positions = (rows[pair] - means[own]) @ (means[other] - means[own]) / squares[other]
            first, middle, last = np.exp(-0.5 * ((positions - [[0], [0.5], [1]]) / _BANDWIDTH) ** 2) @ shares[pair]
            ratios[own] = (middle + 1e-12) / (min(first, last) + 1e-12)
    return float(np.median(ratios))
