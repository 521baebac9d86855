"""Trimmed k-means against naive concentration steps."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, spatial

import fastkm
from fastkm import KMeans, kmeans

from .test_gaps import blobs
from .test_geographic import format_version


def with_outliers(X, share, seed=0, reach=3):
    """Uniform in a box that is `reach` times as wide as the rows' on each side."""
    low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    shape = round(share * len(X)), X.shape[1]
    return np.vstack(
        [X, np.random.default_rng(seed).uniform(low - reach * (high - low), high + reach * (high - low), shape)]
    )


def naive_labels(distances, weights, share):
    """Rows are trimmed from the farthest on, as long as they fit into the share."""
    labels, least = distances.argmin(axis=1), distances.min(axis=1)
    order = np.argsort(-least)
    first_kept = order[np.argmax(np.cumsum(weights[order]) > share * weights.sum() * (1 + 1e-12))]
    return np.where(least > least[first_kept], -1, labels)


def test_steps_match_the_naive_ones(stored):
    X = with_outliers(blobs(1200, 3, 4, 0, spread=2), 0.03)
    X[700] = 1e60
    weights, centers = np.random.default_rng(0).integers(0, 4, len(X)) * 0.7, X[:4]
    model = kmeans(stored(X), 4, init=centers, trim=0.05, max_iter=3, tol=0, sample_weight=weights)
    for _ in range(3):
        labels = naive_labels(spatial.distance.cdist(X, centers), weights, 0.05)
        centers = np.array([np.average(X[labels == c], 0, weights[labels == c]) for c in range(4)])
    assert_allclose(model.centers, centers)
    labels = naive_labels(distances := spatial.distance.cdist(X, centers), weights, 0.05)
    assert_array_equal(np.asarray(model.labels), labels)
    assert_array_equal(model.cluster_sizes, np.bincount(labels[labels >= 0]))
    assert model.inertia == pytest.approx((weights * distances.min(axis=1) ** 2)[labels >= 0].sum())
    assert model.score(stored(X), weights) == pytest.approx(-model.inertia)
    model.save(file := io.BytesIO())
    for each in model, fastkm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(np.asarray(each.predict(stored(X))), labels)
    assert format_version(model) == 2


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"metric": "geographic"}, {"missing": "ignore"}])
def test_outliers_attract_no_centre(stored, options):
    rng, angles = np.random.default_rng(0), np.arange(1000) % 4
    X = 40 * np.c_[np.cos(angles / 2), np.sin(angles / 2)] + rng.normal(0, 0.5, (1000, 2))
    X = np.vstack([X, rng.uniform(-90, -20, (20, 2))])
    if "missing" in options:
        X[:1000:7, 0] = X[3] = np.nan
    model = kmeans(stored(X), 4, trim=0.03, random_state=0, **options)
    labels = np.asarray(model.labels)
    assert (labels[1000:] == -1).all() and np.count_nonzero(labels < 0) == 30 + ("missing" in options)
    assert model.cluster_sizes.min() > 230
    assert_array_equal(np.asarray(model.predict(stored(X))), labels)
    assert_array_equal(~(model.transform(X).min(axis=1) <= model.cutoff), labels < 0)
    summary = fastkm.summarize(model, stored(X))
    assert_allclose([summary.sizes, summary.rss], [model.cluster_sizes, model.cluster_inertia])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_get_the_result_of_dense_ones(metric):
    X = with_outliers(blobs(600, 200, 3, 0), 0.02) * (np.random.default_rng(0).random((612, 200)) < 0.08)
    dense, thin = (kmeans(rows, 3, trim=0.29, metric=metric, init=X[:3]) for rows in (X, sparse.csr_array(X)))
    assert_array_equal(thin.labels, dense.labels)
    assert_array_equal(dense.predict(sparse.csr_array(X)), dense.labels)
    assert np.count_nonzero(kmeans(sparse.csr_array(X[:100]), 3, trim=0.29, metric=metric).labels < 0) == 29


def test_many_rows_lose_exactly_their_share():
    X = np.sort(np.random.default_rng(0).standard_cauchy((150_000, 1)), axis=0)
    model = kmeans(X, 2, trim=0.1, init=[[-1], [1]], max_iter=2)
    assert_array_equal(model.labels, naive_labels(np.abs(X - model.centers.T), np.ones(len(X)), 0.1))


def test_a_tight_group_of_outliers_is_trimmed():
    X = np.vstack([blobs(1000, 2, 4, 0, seed=3), np.random.default_rng(0).normal(500, 0.1, (40, 2))])
    assert (kmeans(X, 4, trim=0.05, random_state=0).labels[1000:] == -1).all()


def test_nothing_trimmed_changes_no_bit():
    X = blobs(500, 3, 5, 0)
    plain, untrimmed = kmeans(X, 5, random_state=0), kmeans(X, 5, trim=0, random_state=0)
    assert (plain.centers.tobytes(), untrimmed.cutoff) == (untrimmed.centers.tobytes(), None)


@pytest.mark.parametrize("trim", [-0.1, 1, "1%", float("nan")])
def test_a_share_out_of_range_is_refused(trim):
    with pytest.raises(ValueError, match="trim"):
        kmeans(np.eye(3), 2, trim=trim)


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parametrize(("n", "k", "trim"), [(1, 1, 0.5), (4, 4, 0.3), (10, 2, 0.99), (50, 3, 1e-9)])
def test_few_rows_are_enough(n, k, trim):
    model = kmeans(X := blobs(n, 2, 1, 0), k, trim=trim, random_state=0)
    assert np.count_nonzero(model.labels < 0) <= trim * n
    assert_array_equal(model.predict(X), model.labels)


def test_k_is_chosen_without_the_outliers():
    X = with_outliers(blobs(2000, 4, 5, 0), 0.03)
    model = kmeans(X, "auto", trim=0.03, random_state=0)
    assert model.n_clusters == 5 and np.count_nonzero(model.labels < 0) == 61


def test_a_stream_keeps_the_cutoff():
    X = blobs(600, 2, 2, 0)
    estimator = KMeans(2, trim=0.02, random_state=0).fit(X)
    centers, batch = estimator.cluster_centers_.copy(), np.vstack([X[:50], np.full((30, 2), 1e3)])
    assert (estimator.partial_fit(batch).labels_[50:] == -1).all()
    assert_array_equal(estimator.labels_, estimator.predict(batch))
    assert_allclose(estimator.partial_fit(batch[50:]).cluster_centers_, centers, atol=0.1)


@pytest.mark.parametrize("name", ["s1", "a3"])
def test_every_true_centre_is_found_among_outliers(shared_data, name):
    data = np.load(shared_data / "shapes" / f"{name}.npz")
    X, y = data["X"].astype(float), data["y"]
    truth, n_found = np.array([X[y == c].mean(axis=0) for c in np.unique(y)]), 0
    for seed in range(20):
        centers = kmeans(with_outliers(X, 0.05, seed), len(truth), trim=0.05, random_state=seed).centers
        distances = spatial.distance.cdist(centers, truth)
        n_found += len(set(distances.argmin(axis=0))) == len(set(distances.argmin(axis=1))) == len(truth)
    assert n_found >= 19
