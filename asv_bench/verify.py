"""Float64 checks that share no code with any contestant."""

import numpy as np
from scipy.spatial.distance import cdist

from .contestants import Fit

BLOCK = 2**20


def _blocks(n: int, width: int) -> list[slice]:
    step = max(1, BLOCK // width)
    return [slice(start, start + step) for start in range(0, n, step)]


def rss(X: np.ndarray, fit: Fit) -> float:
    """The residual sum of squares of a fit's own labels and centres, over all rows."""
    centers = fit.centers.astype(np.float64)
    residuals = (X[block] - centers[fit.labels[block]] for block in _blocks(*X.shape))
    return float(sum(np.vdot(residual, residual) for residual in residuals))


def cost(X: np.ndarray, centers: np.ndarray) -> float:
    """The residual sum of squares with every row at its nearest centre."""
    centers = centers.astype(np.float64)
    half_norms = (centers**2).sum(axis=1) / 2
    blocks = _blocks(len(X), max(centers.shape))
    labels = np.concatenate([(half_norms - X[block] @ centers.T).argmin(axis=1) for block in blocks])
    return rss(X, Fit(centers, labels))


def mislabelled(X: np.ndarray, fit: Fit) -> int:
    """Count the rows of a sample whose label is not their nearest centre."""
    size = np.clip(100_000_000 // fit.centers.size, 20, 2000)
    sample = np.random.default_rng(0).integers(len(X), size=size)
    distances = cdist(X[sample], fit.centers, "sqeuclidean")
    own = distances[np.arange(size), fit.labels[sample]]
    return int((~(own <= distances.min(axis=1) * (1 + 1e-9))).sum())


def lloyd_rss(X: np.ndarray, centers: np.ndarray, n_iter: int) -> float:
    """The RSS after plain Lloyd iterations on differences, with the centres kept in X's dtype."""

    def nearest(centers: np.ndarray) -> np.ndarray:
        blocks = _blocks(len(X), len(centers))
        return np.concatenate([cdist(X[block], centers, "sqeuclidean").argmin(axis=1) for block in blocks])

    for _ in range(n_iter):
        labels = nearest(centers)
        sums = np.stack([np.bincount(labels, column, len(centers)) for column in X.T], axis=1)
        centers = (sums / np.bincount(labels, minlength=len(centers))[:, None]).astype(X.dtype)
    return rss(X, Fit(centers, nearest(centers)))
