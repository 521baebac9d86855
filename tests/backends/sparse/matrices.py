import numpy as np
from scipy import sparse


def topics(n=300, d=400, k=4, per_row=12, seed=0, dtype=np.float64):
    """Rows whose terms come mostly from one of k disjoint ranges, and each row's range."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(k, size=n)
    columns = classes[:, None] * (d // k) + rng.integers(d // k, size=(n, per_row))
    columns = np.where(rng.random(columns.shape) < 0.2, rng.integers(d, size=columns.shape), columns)
    places = np.repeat(np.arange(n), per_row), columns.ravel()
    return sparse.csr_array((rng.uniform(0.5, 1.5, n * per_row).astype(dtype), places), shape=(n, d)), classes


def unit_rows(X, weights=1.0):
    X = np.asarray(X, np.float64)
    lengths = np.sqrt((weights * X * X).sum(axis=1, keepdims=True))
    return X / np.where(lengths > 0, lengths, 1)
