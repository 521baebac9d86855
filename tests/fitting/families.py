"""Untidy data on which a sample or a poor start can hide what matters. Each family gives rows and weights."""

import numpy as np


def _blobs(rng, n, d, n_blobs):
    return rng.normal(size=(n, d)) + 6 * rng.normal(size=(n_blobs, d))[rng.integers(n_blobs, size=n)]


def _remote(place, group_rows):
    def make(rng, n, d, k):
        X, count = _blobs(rng, n, d, k // 2), k // 2 * group_rows
        first = int(place * (n - count))
        X[first : first + count] += np.repeat(1000 * rng.normal(size=(k // 2, d)), group_rows, axis=0)
        return X, None

    return make


def remote_at_many_scales(rng, n, d, k):
    X = _blobs(rng, n, d, k // 2)
    X[rng.choice(n, k // 2, replace=False)] += np.geomspace(300, 1e9, k // 2)[:, None] * rng.normal(size=(k // 2, d))
    return X, None


def heavy_tails(rng, n, d, k):
    return rng.standard_t(1.5, size=(n, d)), None


def rare_tight_clusters(rng, n, d, k):
    labels = rng.integers(k // 2, size=n)
    labels[rng.choice(n, 3 * (k - k // 2), replace=False)] = np.repeat(np.arange(k // 2, k), 3)
    return rng.normal(size=(k, d))[labels] + 1e-3 * rng.normal(size=(n, d)), None


def sorted_rows(rng, n, d, k):
    shares = rng.dirichlet(np.full(k, 0.5))
    return 6 * rng.normal(size=(k, d))[np.sort(rng.choice(k, n, p=shares))] + rng.normal(size=(n, d)), None


def duplicates(rng, n, d, k):
    return _blobs(rng, 20 * k, d, k // 2)[np.minimum(rng.zipf(1.3, n), 20 * k) - 1], None


def skewed_weights(rng, n, d, k):
    return _blobs(rng, n, d, k // 2), rng.lognormal(sigma=3, size=n)


FAMILIES = {
    "remote rows first": _remote(0, 1),
    "remote pairs in the middle": _remote(0.5, 2),
    "remote groups last": _remote(1, 20),
    "remote at many scales": remote_at_many_scales,
    "heavy tails": heavy_tails,
    "rare tight clusters": rare_tight_clusters,
    "sorted rows": sorted_rows,
    "duplicates": duplicates,
    "skewed weights": skewed_weights,
}
