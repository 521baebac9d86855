"""Agreement between clusters and known classes."""

import numpy as np
from numpy.typing import ArrayLike

from fastkm.core.validation import as_codes


def accuracy(y_true: ArrayLike, labels: ArrayLike) -> float:
    """The share of rows that are right under the best one-to-one matching of clusters to classes.

    Parameters
    ----------
    y_true, labels : array-like of shape (n_samples,)
        Each row's known class, and its cluster.

    Returns
    -------
    float

    Examples
    --------
    >>> fastkm.metrics.accuracy(["cat", "cat", "dog", "dog"], [1, 1, 0, 1])
    0.75
    """
    from scipy.optimize import linear_sum_assignment

    y_true, labels = np.asarray(y_true), np.asarray(labels)
    if y_true.ndim != 1 or y_true.shape != labels.shape or not len(labels):
        raise ValueError(f"Expected one class for each label, got shapes {y_true.shape} and {labels.shape}.")
    classes, clusters = as_codes(y_true, len(labels), "y_true"), as_codes(labels, len(labels), "labels")
    shape = classes.max() + 1, clusters.max() + 1
    overlap = np.bincount(classes * shape[1] + clusters, minlength=shape[0] * shape[1]).reshape(shape)
    return float(overlap[linear_sum_assignment(overlap, maximize=True)].sum() / len(labels))
