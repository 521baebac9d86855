"""Naive float64 k-means. It shares no code with the product."""

import numpy as np


def squared_distances(X, centers, weights=1.0):
    X = np.asarray(X, np.float64)
    return np.stack([(weights * (X - c) * (X - c)).sum(axis=1) for c in np.asarray(centers, np.float64)], axis=1)


def nearest(X, centers, weights=1.0):
    return squared_distances(X, centers, weights).argmin(axis=1)


def rss(X, centers, weights=1.0, sample_weight=1.0):
    return (squared_distances(X, centers, weights).min(axis=1) * sample_weight).sum()


def lloyd(X, centers, n_iter, weights=1.0, sample_weight=None):
    """The centres after `n_iter` updates. No cluster may run empty."""
    X = np.asarray(X, np.float64)
    sample_weight = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight)
    for _ in range(n_iter):
        labels = nearest(X, centers, weights)
        members = [labels == c for c in range(len(centers))]
        centers = np.array([np.average(X[rows], axis=0, weights=sample_weight[rows]) for rows in members])
    return centers


def partition(labels):
    """The clusters as sets of row numbers, whatever their labels."""
    labels = np.asarray(labels)
    return {frozenset(np.flatnonzero(labels == label)) for label in np.unique(labels)}


def assert_nearest(X, centers, labels, weights=1.0):
    """A label may differ from the reference only where the order of a float64 sum decides."""
    distances = squared_distances(X, centers, weights)
    own, least = distances[np.arange(len(distances)), labels], distances.min(axis=1)
    assert (own <= least * (1 + 4e-15)).all()
