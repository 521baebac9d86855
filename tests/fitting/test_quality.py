"""The worst of many seeds against scikit-learn's default, on untidy data, for every effort and storage."""

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from scipy.sparse import csr_array

from fastkm import KMeans, MiniBatchKMeans

from .families import FAMILIES

#: Rows, features and clusters, on either side of where the last check, seeding and the search begin to sample,
#: and of where the trainer takes over and begins to sample.
SHAPES = [
    (2800, 8, 20), (3400, 8, 20), (23_000, 8, 40), (26_000, 8, 40), (100_000, 8, 20), (110_000, 8, 20),
    (45_000, 32, 64), (52_000, 32, 64), (105_000, 32, 64),
]  # fmt: skip
QUICK_SHAPES = [(3400, 8, 20), (26_000, 8, 40), (52_000, 32, 64)]

#: The estimator, its options, and its allowance over scikit-learn's RSS.
FITS = {
    "auto": (KMeans, {}, 1.1),
    "plain": (KMeans, {"effort": "plain"}, 1.1),
    "auto, 5 iterations": (KMeans, {"max_iter": 5}, 1.1),
    "plain, 5 iterations": (KMeans, {"effort": "plain", "max_iter": 5}, 1.1),
    "draft": (KMeans, {"effort": "draft"}, 1.25),
    "mini-batch": (MiniBatchKMeans, {}, 1.25),
}


class Sliced:
    """Rows that can only be read in slices, as from a file."""

    def __init__(self, X):
        self.shape, self._X = X.shape, X

    def __getitem__(self, rows):
        return self._X[rows]


STORAGES = {
    "memory": np.asarray,
    "disk": Sliced,
    "sparse": csr_array,
    "dask": lambda X: da.from_array(X, (len(X) // 3 + 1, -1)),
}


def cases(shapes):
    """The storages take turns, so that each meets each shape."""
    storages = list(STORAGES)
    return [
        pytest.param(family, shape, storages[(i + j) % 4], id=f"{family}-{shape}-{storages[(i + j) % 4]}")
        for i, family in enumerate(FAMILIES)
        for j, shape in enumerate(shapes)
    ]


def check(family, shape, storage, fits, n_seeds, memory_plan):
    n, _, k = shape
    memory_plan(most_block_rows=n // 5)
    X, weights = FAMILIES[family](np.random.default_rng(n), *shape)

    def rss(model):
        return float(
            np.average(np.square(X - model.cluster_centers_[np.asarray(model.labels_)]).sum(axis=1), weights=weights)
        )

    # One seed of the reference could be lucky or unlucky.
    reference = np.median(
        [rss(sklearn.cluster.KMeans(k, random_state=s).fit(X, sample_weight=weights)) for s in range(3)]
    )
    stored, failures = STORAGES[storage](X), {}
    for name, (kind, options, allowed) in fits.items():
        models = (kind(k, random_state=seed, **options).fit(stored, sample_weight=weights) for seed in range(n_seeds))
        worst = max(map(rss, models)) / reference
        print(f"\n{name}: {worst:.3f} times scikit-learn's RSS", end="")
        if not worst <= allowed:
            failures[name] = round(worst, 3)
    assert not failures


@pytest.mark.parametrize(("family", "shape", "storage"), cases(QUICK_SHAPES))
def test_the_worst_of_two_seeds(family, shape, storage, memory_plan):
    check(family, shape, storage, FITS, 2, memory_plan)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "shape", "storage"), cases(SHAPES))
def test_the_worst_of_twenty_seeds(family, shape, storage, memory_plan):
    check(family, shape, storage, FITS, 20, memory_plan)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "shape", "storage"), cases([(26_000, 8, 40), (52_000, 32, 64)]))
def test_the_best_effort(family, shape, storage, memory_plan):
    check(family, shape, storage, {"best": (KMeans, {"effort": "best"}, 1.1)}, 2, memory_plan)
