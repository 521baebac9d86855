import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from fastkm import BalancedKMeans, FuzzyCMeans, KMeans, Model, kmeans, stability
from fastkm.analysis import stability as module
from tests.selection.test_choose_k import blobs


@pytest.mark.parametrize(("n", "d", "k"), [(60, 2, 3), (400, 1, 4), (900, 3, 19), (600, 100, 5), (60_000, 4, 8)])
def test_separated_blobs_are_stable(n, d, k):
    X = blobs(n, d, k)
    overlaps = stability(kmeans(X, k, random_state=0), X, n_resamples=10, random_state=0)
    assert overlaps.shape == (k,) and (overlaps > 0.95).all()


@pytest.mark.parametrize("shape", [(400, 2), (3000, 2), (600, 5), (50_000, 2)])
def test_a_gaussian_cut_in_four_is_not(shape):
    X = np.random.default_rng(0).normal(size=shape)
    assert 0.3 < stability(KMeans(4, random_state=0).fit(X), X, random_state=0).mean() < 0.75


def test_each_cluster_is_judged_alone():
    X = np.r_[np.random.default_rng(0).normal(size=(1000, 3)), [[90, 0, 0]]]
    model = Model.from_centers([[90, 0, 0], [0, 0.8, 0], [0, -0.8, 0], [0, 0, 500]])
    remote, *halves, empty = stability(model, X, random_state=0)
    assert (remote, empty) == (1, 0) and max(halves) < 0.75


def test_overlaps_equal_those_of_sets():
    rng = np.random.default_rng(0)
    labels, others, weights = rng.integers(4, size=50), rng.integers(4, size=50), rng.random(50)
    expected = [
        max(weights @ ((labels == a) & (others == b)) / (weights @ ((labels == a) | (others == b))) for b in range(4))
        for a in range(4)
    ]
    np.testing.assert_allclose(module._best_overlaps(labels, others, weights, 4), expected)


def test_refits_use_the_models_distance():
    rng = np.random.default_rng(0)
    X = np.c_[blobs(600, 2, 3), 1000 * rng.random(600)]
    assert stability(kmeans(X, 3, feature_weights=[1, 1, 0], random_state=0), X, random_state=0).min() > 0.95
    rays = (10 * np.eye(3)[np.arange(600) % 3] + rng.normal(size=(600, 3))) * rng.lognormal(0, 2, (600, 1))
    assert stability(kmeans(rays, 3, metric="cosine", random_state=0), rays, random_state=0).min() > 0.95


@pytest.mark.parametrize("weight", [0, 1e-9])
def test_rows_of_no_weight_do_not_count(weight):
    X = blobs(300, 2, 3)
    model, both = kmeans(X, 3, random_state=0), np.r_[X, 100 * np.random.default_rng(0).normal(size=(100, 2))]
    assert stability(model, both, random_state=0).min() < 0.75
    assert stability(model, both, sample_weight=np.where(np.arange(400) < 300, 1, weight), random_state=0).min() > 0.95


@pytest.mark.parametrize("store", [sparse.csr_array, lambda X: da.from_array(X, chunks=(130, -1))])
def test_any_storage(store):
    X = blobs(500, 5, 4)
    assert stability(kmeans(X, 4, random_state=0), store(X), n_resamples=3, random_state=0).min() > 0.95


def test_the_same_seed_gives_the_same_overlaps_on_any_threads():
    X = np.random.default_rng(0).normal(size=(30_000, 20))
    one, two = (stability(kmeans(X, 3, n_threads=n, random_state=0), X, n_resamples=3, random_state=1) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_bad_requests_are_refused():
    X = blobs(60, 2, 3)
    with pytest.raises(ValueError, match="n_resamples"):
        stability(kmeans(X, 3), X, n_resamples=0)
    with pytest.raises(ValueError, match="fitted"):
        stability(KMeans(3), X)
    with pytest.raises(ValueError, match="1 features"):
        stability(kmeans(X, 3), X[:, :1])


def test_a_model_with_limits_is_refused():
    X = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.raises(ValueError, match="limits on the sizes"):
        stability(BalancedKMeans(3, random_state=0).fit(X), X)


def test_a_fuzzy_model_is_refitted_as_one():
    # On skewed rows, fuzzy c-means puts the border elsewhere than k-means does.
    X = np.random.default_rng(0).exponential(size=(4000, 1))
    fuzzy = FuzzyCMeans(2, m=4, random_state=0).fit(X)
    hard = Model.from_centers(fuzzy.cluster_centers_)
    assert stability(fuzzy, X, random_state=0).min() > 0.9 > 0.8 > stability(hard, X, random_state=0).min()
