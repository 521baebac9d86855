import numpy as np
import pytest
from hypothesis import given
from numba import njit, prange

from fastkm.kernels import assign, reduce_centroids, weighted_distances
from tests import reference
from tests.datasets import problems

X = np.random.default_rng(0).normal(size=(300, 5))


@given(problems())
def test_kernels_match_the_reference(problem):
    X, centers, weights = (np.asarray(part, np.float64) for part in problem)
    expected = reference.squared_distances(X, centers, weights)
    np.testing.assert_allclose(weighted_distances(X, centers, weights), expected, rtol=1e-9)
    labels = assign(X, centers, weights)
    reference.assert_nearest(X, centers, labels, weights)
    means, counts = reduce_centroids(X, labels, len(centers))
    np.testing.assert_array_equal(counts, np.bincount(labels, minlength=len(centers)))
    for c, mean in enumerate(means):
        rows = X[labels == c] if counts[c] else np.zeros((1, X.shape[1]))
        assert (np.abs(mean - rows.mean(axis=0)) <= 1e-13 * np.abs(rows).max(axis=0)).all()


def test_a_tie_goes_to_the_lowest_index():
    grid = np.indices((5, 5)).reshape(2, -1).T.astype(np.float64).copy()
    centers = np.array([[1.0, 1], [3, 1], [1, 3], [3, 3], [1, 1]])
    np.testing.assert_array_equal(assign(grid, centers, np.ones(2)), reference.nearest(grid, centers))


def test_they_run_inside_compiled_code():
    @njit
    def lloyd(X, centers, weights):
        for _ in range(3):
            centers, _ = reduce_centroids(X, assign(X, centers, weights), len(centers))
        return centers

    weights = np.arange(1.0, 6)
    np.testing.assert_allclose(lloyd(X, X[:4], weights), reference.lloyd(X, X[:4], 3, weights))


@pytest.mark.slow
def test_they_run_inside_a_parallel_loop_and_on_integers():
    @njit(parallel=True)
    def label_each(stack, centers, weights):
        labels = np.empty(stack.shape[:2], np.int32)
        for i in prange(len(stack)):
            labels[i] = assign(stack[i], centers, weights, 1)
        return labels

    whole = (10 * X).astype(np.int16)
    labels = label_each(whole.reshape(3, 100, 5), 10 * X[:4], np.ones(5))
    np.testing.assert_array_equal(labels.ravel(), reference.nearest(whole, 10 * X[:4]))


@pytest.mark.parametrize("kernel", [assign, weighted_distances])
@pytest.mark.parametrize(
    "rows, centers, weights, cause",
    [
        (X, X[:2, :4].copy(), np.ones(5), "each column"),
        (X, X[:2], np.ones(4), "each column"),
        (X, X[:0], np.ones(5), "at least one centre"),
        (X, X[:2], -np.ones(5), "not negative"),
        (X, X[:2] * np.nan, np.ones(5), "finite centres"),
        (X[:0], X[:2], np.ones(5), "rows"),
        (np.where(X > 2, np.nan, X), X[:2] * 0, np.ones(5), "NaN"),
    ],
)
def test_bad_arguments_are_refused(kernel, rows, centers, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kernel(rows, centers, weights)


@pytest.mark.parametrize("labels", [np.zeros(299), np.full(300, 3), np.full(300, -1)])
def test_bad_labels_are_refused(labels):
    with pytest.raises(ValueError, match="label"):
        reduce_centroids(X, labels.astype(np.int32), 3)
