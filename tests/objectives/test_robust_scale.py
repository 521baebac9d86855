"""scale="robust" against NumPy's quartiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastkm import kmeans

from .test_geographic import format_version


def assert_scaled_as(model, X):
    low, median, high = np.nanpercentile(X, [25, 50, 75], axis=0)
    deviations = np.nanstd(X, axis=0)
    assert_allclose(model.space.offsets, median, rtol=1e-9)
    assert_allclose(model.space.divisors, np.where(high > low, high - low, np.where(deviations, deviations, 1)), 1e-9)


def skewed(n, seed=0):
    """Columns that are skewed, sorted, tied, nearly always 0, and constant."""
    rng = np.random.default_rng(seed)
    columns = rng.lognormal(0, 3, n), np.sort(rng.random(n)), rng.integers(-1, 3, n), rng.random(n) < 0.1, np.ones(n)
    return np.column_stack(columns)


@pytest.mark.parametrize("n", [2, 5, 1502])
def test_it_is_the_median_and_the_interquartile_range(stored, n):
    model = kmeans(stored(X := skewed(n)), 2, scale="robust")
    assert_scaled_as(model, X)
    assert format_version(model) == 1


def test_whole_weights_count_as_repeated_rows_and_gaps_do_not_count(stored):
    X, weights = skewed(1500), np.random.default_rng(1).integers(0, 4, 1500)
    X[np.random.default_rng(2).random(X.shape) < 0.2] = X[:300, 0] = np.nan
    weights[600:900] = 0
    assert_scaled_as(
        kmeans(stored(X), 2, scale="robust", missing="ignore", sample_weight=weights), X.repeat(weights, 0)
    )


def test_equal_small_weights_change_nothing(stored):
    assert_scaled_as(kmeans(stored(X := skewed(1001)), 2, scale="robust", sample_weight=np.full(1001, 1e-5)), X)


@pytest.mark.parametrize("n", [3, 1000])
def test_sparse_rows_count_their_zeros(n):
    X = skewed(n) * (np.random.default_rng(3).random((n, 5)) < [0.3, 0.24, 0.9, 1, 0.6])
    assert_scaled_as(kmeans(sparse.csr_array(X), 2, scale="robust"), X)
