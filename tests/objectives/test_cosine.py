"""Spherical k-means, for both storages."""

import numpy as np
import pytest
from scipy import sparse

from fastkm import kmeans
from tests import reference
from tests.backends.sparse.matrices import unit_rows

storages = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def rays(n=400, d=20, k=4, dtype=np.float64):
    """Rows of very different lengths around k directions, and each row's direction."""
    rng = np.random.default_rng(0)
    classes = np.arange(n) % k
    X = (np.eye(k, d)[classes] + rng.normal(0, 0.3 / d**0.5, (n, d))) * 10 ** rng.uniform(-3, 3, (n, 1))
    return X.astype(dtype), classes


@storages
@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "elkan"])
@pytest.mark.parametrize(("d", "k"), [(3, 20), (20, 4), (130, 70)])
def test_iterations_match_the_reference(store, algorithm, d, k):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(1500, d)) * 10 ** rng.uniform(-3, 3, (1500, 1))
    weights, sample_weight = rng.uniform(0.5, 2, d), rng.uniform(0.5, 2, 1500)
    model = kmeans(
        store(X), k, metric="cosine", init=X[:k], max_iter=4, tol=0, algorithm=algorithm,
        feature_weights=weights, sample_weight=sample_weight,
    )  # fmt: skip
    rows = unit_rows(X, weights)
    centers = rows[:k]
    for _ in range(4):
        centers = unit_rows(reference.lloyd(rows, centers, 1, weights, sample_weight), weights)
    cosines = (rows * weights) @ centers.T
    np.testing.assert_allclose(model.centers, centers, atol=1e-13)
    np.testing.assert_array_equal(model.labels, cosines.argmax(axis=1))
    np.testing.assert_allclose(model.transform(store(X)), 1 - cosines, atol=1e-12)
    assert model.inertia == pytest.approx((1 - cosines.max(axis=1)) @ sample_weight, rel=1e-10)
    assert model.score(store(X), sample_weight) == pytest.approx(-model.inertia, rel=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_pruning_and_screening_change_nothing_for_embeddings(dtype):
    X = (np.random.default_rng(0).normal(size=(4000, 96)) * 20).astype(dtype)
    plain, pruned = (
        kmeans(X, 80, metric="cosine", init=X[:80], max_iter=8, algorithm=name) for name in ("lloyd", "elkan")
    )
    assert plain.centers.tobytes() == pruned.centers.tobytes()
    np.testing.assert_array_equal(pruned.labels, reference.nearest(unit_rows(X), pruned.centers))
    np.testing.assert_allclose(np.linalg.norm(pruned.centers, axis=1), 1, rtol=1e-6)


@storages
@pytest.mark.parametrize(("dtype", "power"), [(np.float64, 0), (np.float64, 250), (np.float32, 30)])
def test_only_direction_counts(store, dtype, power):
    X, classes = rays()
    X = store((X * 10.0 ** np.random.default_rng(1).uniform(-power, power, (400, 1))).astype(dtype))
    model = kmeans(X, 4, metric="cosine", random_state=0)
    assert reference.partition(model.labels) == reference.partition(classes)
    np.testing.assert_array_equal(model.predict(X), model.labels)
    assert model.inertia == pytest.approx(kmeans(rays()[0], 4, metric="cosine", random_state=0).inertia, rel=1e-5)


@storages
def test_zero_rows_take_no_part(store):
    X, _ = rays()
    padded = store(np.r_[np.zeros((3, 20)), X])
    model, without = (kmeans(rows, 4, metric="cosine", init=X[:4]) for rows in (padded, store(X)))
    np.testing.assert_array_equal(model.centers, without.centers)
    np.testing.assert_array_equal(model.labels, np.r_[0, 0, 0, without.labels])
    np.testing.assert_array_equal(model.predict(padded), model.labels)
    np.testing.assert_array_equal(model.transform(padded)[:3], 1)
    np.testing.assert_allclose(model.membership(padded)[:3], 0.25)
    assert model.inertia == pytest.approx(without.inertia, rel=1e-12)
    assert kmeans(padded, 4, metric="cosine", random_state=0).inertia == pytest.approx(without.inertia, rel=1e-9)


@storages
def test_opposite_rows_leave_a_unit_centre(store):
    model = kmeans(store(np.array([[1.0, 0], [-2, 0]])), 1, metric="cosine", random_state=0)
    assert np.linalg.norm(model.centers) == 1 and model.inertia == pytest.approx(2)


@storages
def test_a_zero_start_is_repaired(store):
    X, classes = rays()
    model = kmeans(store(X), 4, metric="cosine", init=np.r_[X[:3], np.zeros((1, 20))])
    np.testing.assert_allclose(np.linalg.norm(model.centers, axis=1), 1)
    assert reference.partition(model.labels) == reference.partition(classes)


@storages
def test_refusals(store):
    with pytest.raises(ValueError, match="direction"):
        kmeans(store(np.zeros((5, 3))), 2, metric="cosine")
    with pytest.raises(ValueError, match="scale=None"):
        kmeans(store(np.eye(3)), 2, metric="cosine", scale="standard")
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        kmeans(store(np.eye(2)), 2, metric="cosine").predict(store(np.array([[1, 0], [np.nan, 1]])))


def test_a_start_without_a_direction_that_wins_no_row_attracts_no_new_ones():
    with pytest.warns(UserWarning, match="distinct clusters"):
        model = kmeans([[1, 0], [2, 0], [0, 1]], 3, init=[[1, 0], [0, 0], [0, 1]], metric="cosine")
    np.testing.assert_allclose(np.linalg.norm(model.centers, axis=1), 1)
    assert model.predict([[-1, 0.1]]) == 2
