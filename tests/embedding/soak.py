"""Fits of random shapes and options, each checked against the reference."""

import gc
import warnings

import numpy as np
import psutil

from fastkm import kmeans
from tests import reference
from tests.cases import ALGORITHMS, INITS


def _random_fit(rng):
    n, d = (int(np.exp(rng.uniform(0, np.log(most)))) for most in (3000, 150))
    n, d = (int(rng.integers(25_000, 90_000)), min(d, 6)) if rng.random() < 0.01 else (n, d)
    k = int(np.exp(rng.uniform(0, np.log(min(n, 70) + 1))))
    X = rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.choice([0, 1e-6, 0.3, 3]) * rng.normal(size=(n, d))
    dtype = rng.choice(["f4", "f8", "f4", "f8", "f2", "u1", "i4"])
    if dtype in ("f4", "f8"):
        X = X * 10.0 ** rng.integers(-6, 7, d if rng.random() < 0.3 else 1) + rng.choice([0, 0, 1e4])
    X = np.asarray(np.abs(4 * X) if dtype == "u1" else X, dtype, order=rng.choice(["C", "F"]))

    def some_weights(count):
        return np.append(1, rng.choice([0, 0.01, 1, 7], count - 1))

    options = {
        "init": [*INITS, X[rng.integers(n, size=k)]][rng.integers(len(INITS) + 1)],
        "n_init": 1,
        "effort": str(rng.choice(["auto", "draft", "plain", "best" if n * k * d < 3000 else "auto"])),
        "algorithm": str(rng.choice(ALGORITHMS)),
        "max_iter": int(rng.choice([1, 3, 300])),
        "tol": rng.choice([0, 1e-4]),
        "sample_weight": [None, some_weights(n)][rng.integers(2)],
        "feature_weights": [None, None, "std", "mad", some_weights(d)][rng.integers(5)],
        "scale": [None, None, "minmax", "standard"][rng.integers(4)],
        "n_threads": int(rng.integers(1, 3)),
        "random_state": int(rng.integers(1000)),
    }
    return X, k, options


def check(seed):
    X, k, options = _random_fit(np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        model = kmeans(X, k, **options)
    weights = model.feature_weights / (1 if options["scale"] is None else model.space.divisors**2)
    row_weights = 1.0 if options["sample_weight"] is None else options["sample_weight"]
    reference.assert_nearest(X, model.centers, model.labels, weights)
    np.testing.assert_array_equal(model.predict(X), model.labels)
    np.testing.assert_allclose(model.inertia, reference.rss(X, model.centers, weights, row_weights), rtol=1e-8)


def megabytes_in_use(seeds):
    """After a fit for each seed."""
    for seed in seeds:
        try:
            check(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6
