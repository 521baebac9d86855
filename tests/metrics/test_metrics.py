import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics as theirs

from fastkm import dispersion_weights, metrics
from fastkm.kernels.threads.limits import limit_threads
from tests.reference import squared_distances

PAIRS = {
    metrics.silhouette: theirs.silhouette_score,
    metrics.calinski_harabasz: theirs.calinski_harabasz_score,
    metrics.davies_bouldin: theirs.davies_bouldin_score,
}
each_metric = pytest.mark.parametrize("metric", PAIRS)


def labelled(n=200, d=5, k=4, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.r_[np.arange(k), rng.integers(k, size=n - k)])
    return 2 * rng.normal(size=(k, d))[labels] + rng.normal(size=(n, d)), labels


def naive_silhouettes(X, labels):
    result = np.zeros(len(X))
    for i, distances in enumerate(np.sqrt(squared_distances(X, X))):
        mates = labels == labels[i]
        if mates.sum() > 1:
            own = distances[mates].sum() / (mates.sum() - 1)
            other = min(distances[labels == c].mean() for c in set(labels) - {labels[i]})
            result[i] = (other - own) / max(own, other)
    return result


@given(st.integers(12, 150), st.integers(1, 40), st.integers(2, 11), st.sampled_from(["f4", "f8"]))
def test_each_rows_silhouette_equals_the_naive_one(n, d, k, dtype):
    X, labels = labelled(n, d, k, seed=n)
    X = X.astype(dtype)
    np.testing.assert_allclose(metrics.silhouette_samples(X, labels), naive_silhouettes(X, labels), atol=1e-12)


@each_metric
@pytest.mark.parametrize("shape", [(30, 1, 2), (40, 70, 17), (2500, 33, 9)])
def test_equals_scikit_learn(metric, shape):
    X, labels = labelled(*shape)
    assert metric(X, labels) == pytest.approx(PAIRS[metric](X, labels), rel=1e-7)


@each_metric
def test_honours_scale_and_feature_weights(metric):
    X, labels = labelled()
    scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0) * np.sqrt(dispersion_weights(X, "cv", scale="minmax"))
    assert metric(X, labels, scale="minmax", feature_weights="cv") == pytest.approx(PAIRS[metric](scaled, labels))
    assert metric(X, labels, feature_weights=[1, 1, 0, 0, 0]) == pytest.approx(PAIRS[metric](X[:, :2], labels))


@each_metric
def test_whole_sample_weights_repeat_rows(metric):
    X, labels = labelled()
    weights = np.random.default_rng(1).integers(4, size=len(X)) * (labels != 1)
    expected = PAIRS[metric](X.repeat(weights, axis=0), labels.repeat(weights))
    X[np.argmin(weights)] = 1e200
    assert metric(X, labels, sample_weight=weights) == pytest.approx(expected)


@each_metric
def test_small_equal_sample_weights_change_nothing(metric):
    X, labels = labelled()
    assert metric(X, labels, sample_weight=np.full(len(X), 1e-4)) == pytest.approx(metric(X, labels))


@each_metric
@pytest.mark.parametrize(("factor", "shift"), [(1, 1.7e9), (1e160, 0), (1e-170, 0)])
def test_units_do_not_matter(metric, factor, shift):
    X, labels = labelled()
    assert metric(X * factor + shift, labels) == pytest.approx(metric(X, labels), rel=1e-6)


@each_metric
def test_cosine_judges_directions(metric):
    X, labels = labelled()
    options = {"metric": "cosine"} if metric is metrics.silhouette else {}
    expected = PAIRS[metric](X / np.linalg.norm(X, axis=1, keepdims=True), labels, **options)
    assert metric(X, labels, metric="cosine") == pytest.approx(expected)


@each_metric
@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_sparse_equals_dense(metric, distance):
    X, labels = labelled(d=30)
    X[X < 1] = 0
    options = {"metric": distance, "feature_weights": np.arange(30)}
    assert metric(sparse.csr_array(X), labels, **options) == pytest.approx(metric(X, labels, **options))


@each_metric
def test_copies_of_rows_and_any_kind_of_label(metric):
    X, labels = np.repeat([[0.0, 1], [3, 4], [3, 4]], 5, axis=0), np.repeat([0, 1, 2], 5)
    for names in labels - 1, labels * 10**12, np.array(["b", "a", "c"])[labels]:
        assert metric(X, names) == pytest.approx(PAIRS[metric](X, labels))


@each_metric
def test_weights_leave_out_the_rows_in_no_cluster(metric):
    X, labels = labelled(300)
    kept = np.arange(300) % 7 > 0
    expected = PAIRS[metric](X[kept], labels[kept])
    assert metric(X, np.where(kept, labels, -1), sample_weight=kept) == pytest.approx(expected)


def test_sampled_silhouette_is_close_and_repeatable():
    X, labels = labelled(6000)
    first, again, other = (metrics.silhouette(X, labels, sample_size=1000, random_state=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert first == pytest.approx(metrics.silhouette(X, labels), abs=0.02)


def test_exact_silhouette_needs_little_memory_and_ignores_threads():
    X, labels = labelled(6000, k=500)
    with limit_threads(1):
        alone = metrics.silhouette(X, labels)
    assert metrics.silhouette(X, labels) == alone
    tracemalloc.start()
    metrics.silhouette(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * X.nbytes


@each_metric
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1], r"labels.shape == \(2,\), expected \(4,\)"),
        ([0, 0, 0, 0], "at least 2 clusters"),
        ([0, 1, 2, 3], "fewer clusters than rows"),
        ([0, 1, np.nan, 1], "missing value at row 2"),
        (["a", None, "b", "a"], "none missing"),
    ],
)
def test_bad_labels_are_refused(metric, labels, message):
    with pytest.raises(ValueError, match=message):
        metric(np.eye(4), labels)


def test_accuracy_matches_clusters_to_classes_one_to_one():
    assert metrics.accuracy(list("aaabbb"), [1, 1, 0, 0, 0, 2]) == 4 / 6
