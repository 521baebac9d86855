"""Data that is hard on fast arithmetic, for property tests."""

import numpy as np
from hypothesis import strategies as st


def _blobs(rng, n, d):
    return rng.normal(size=(n, d)) + 4 * rng.normal(size=(12, d))[rng.integers(12, size=n)]


KINDS = {
    "blobs": _blobs,
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "ties": lambda rng, n, d: rng.integers(3, size=(n, d)).astype(float),
    "duplicates": lambda rng, n, d: rng.normal(size=(n // 20 + 1, d))[rng.integers(n // 20 + 1, size=n)],
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)) ** 3,
    "one loud column": lambda rng, n, d: _blobs(rng, n, d) * np.r_[1e6, np.ones(d - 1)],
    "groups far apart": lambda rng, n, d: _blobs(rng, n, d) + 1e6 * rng.integers(2, size=(n, 1)),
    "a sentinel": lambda rng, n, d: np.where(np.arange(n)[:, None] == n // 2, 1e36, _blobs(rng, n, d)),
}


@st.composite
def problems(draw, widths=(1, 2, 3, 4, 5, 9, 16, 17, 24, 33, 70), most_rows=2500):
    """X, starting centres that are rows of it, and feature weights."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = int(rng.integers(40, most_rows)), int(rng.choice(widths))
    k = min(n, int(rng.choice([1, 2, 7, 16, 17, 40, 130])))
    X = KINDS[draw(st.sampled_from(list(KINDS)))](rng, n, d).astype(rng.choice([np.float32, np.float64]))
    weights = np.r_[rng.integers(0, 4, size=d - 1), 1.0] if rng.random() < 0.5 else np.ones(d)
    return X, X[rng.choice(n, k, replace=False)], weights
