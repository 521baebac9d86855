import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastkm
from fastkm.variants import many


def squared_distances(X, centers):
    return np.square(X[:, :, None].astype(float) - centers[:, None]).sum(axis=3)


def assert_exact(result, X, weights=1):
    squares = squared_distances(X, result.centers)
    own = np.take_along_axis(squares, result.labels[:, :, None], 2)[:, :, 0]
    np.testing.assert_allclose(own, squares.min(axis=2), rtol=1e-14)
    np.testing.assert_allclose(result.inertia, (own * weights).sum(axis=1), rtol=1e-9)
    np.testing.assert_array_equal(result.predict(X), result.labels)


def assert_same(first, second, problems=slice(None)):
    for name in "centers", "labels", "inertia":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name)[problems])


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@given(
    st.tuples(st.integers(1, 3), st.integers(1, 200), st.integers(1, 20)),
    st.integers(1, 40),
    st.sampled_from(["f2", "f4", "f8", "i1", "u1", "i8", "?"]),
    st.permutations(range(3)),
    st.booleans(),
    st.integers(0, 1000),
)
def test_labels_and_inertia_are_exact_in_any_layout(shape, k, dtype, axes, is_weighted, seed):
    rng, k = np.random.default_rng(seed), min(k, shape[1])
    X = (rng.integers(0, 3, shape) * rng.uniform(1, 9, shape[2])).astype(dtype)
    stored = np.ascontiguousarray(X[::-1].transpose(axes)).transpose(np.argsort(axes))[::-1]
    weights = rng.integers(0, 3, shape[:2]) + (np.arange(shape[1]) == 0) if is_weighted else None
    result = fastkm.kmeans_many(stored, k, sample_weight=weights, random_state=seed)
    assert result.centers.shape == (shape[0], k, shape[2])
    assert_exact(result, X, weights if is_weighted else 1)
    assert_same(result, fastkm.kmeans_many(X, k, sample_weight=weights, random_state=seed))


@pytest.mark.parametrize(("n", "d", "k"), [(300, 1, 7), (300, 5, 7), (5000, 2, 70)])
def test_a_result_depends_on_no_other_problem_and_no_thread_count(n, d, k):
    X = np.random.default_rng(0).standard_t(3, size=(9, n, d))
    whole = fastkm.kmeans_many(X, k, random_state=1)
    assert_exact(whole, X)
    assert_same(fastkm.kmeans_many(X, k, random_state=1, n_threads=1), whole)
    for problems in [4], [8, 2, 5]:
        assert_same(fastkm.kmeans_many(X[problems], k, random_state=1), whole, problems)


def test_near_ties_are_decided_exactly():
    rng = np.random.default_rng(1)
    for offset in 0, 1e3, 1e7:
        centers = rng.normal(size=(2, 33, 6)) + offset * rng.integers(0, 2, (2, 33, 1))
        first, second = (centers[:, rng.integers(0, 33, 3000)] for _ in range(2))
        X = first + (second - first) * (0.5 + 1e-7 * rng.normal(size=(2, 3000, 1)))
        labels = many.ManyModels(centers, np.zeros(2)).predict(X)
        np.testing.assert_array_equal(labels, [fastkm.Model.from_centers(centers[j]).predict(X[j]) for j in range(2)])


def test_one_column_is_optimal():
    rng = np.random.default_rng(2)
    X, weights = rng.lognormal(size=(5, 700, 1)), rng.integers(0, 3, (5, 700))
    result = fastkm.kmeans_many(X, 16, sample_weight=weights)
    for j in range(5):
        np.testing.assert_allclose(result.centers[j, :, 0], fastkm.breaks(X[j], 16, sample_weight=weights[j]).centers)


@pytest.mark.parametrize(("n", "d", "k"), [(400, 10, 8), (8000, 4, 128)])
def test_the_rss_is_that_of_lloyds_algorithm(n, d, k):
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(6, n, d)), rng.exponential(size=n)
    plain = sum(fastkm.kmeans(rows, k, sample_weight=weights, effort="plain", random_state=0).inertia for rows in X)
    assert fastkm.kmeans_many(X, k, sample_weight=weights, random_state=0).inertia.sum() < 1.02 * plain


@pytest.mark.parametrize("seed", range(3))
def test_remote_groups_get_centres_whatever_hides_them(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2, 40_000, 4))
    X[:, 100:130] += 1000 * np.repeat(rng.normal(size=(10, 4)), 3, axis=0)
    X[0, 7] = 1e7
    result = fastkm.kmeans_many(X, 24, random_state=seed)
    assert squared_distances(X, result.centers).min(axis=2).max() < 100


@pytest.mark.parametrize("factor", [1, 1e-170, 1e170])
def test_groups_too_tight_for_float32_are_still_split(factor):
    rng = np.random.default_rng(4)
    groups = np.arange(400) % 4
    X = (np.array([0, 1, 1e9, 1e9 + 1])[groups, None] + 0.01 * rng.normal(size=(2, 400, 3))) * factor
    result = fastkm.kmeans_many(X, 4, random_state=0)
    for labels in *result.labels, *result.predict(X):
        assert len(set(labels)) == len(set(zip(labels, groups, strict=True))) == 4


def test_large_problems_are_fitted_one_after_the_other(monkeypatch):
    monkeypatch.setattr(many, "_MOST_CELLS", 0)
    X = np.random.default_rng(5).normal(size=(3, 500, 4)).astype(np.float32)
    whole = fastkm.kmeans_many(X, 5, random_state=0)
    assert_exact(whole, X)
    assert_same(fastkm.kmeans_many(X[2:], 5, random_state=0), whole, [2])


@pytest.mark.parametrize(("d", "most_cells"), [(1, 1000), (3, 1000), (3, 0)])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named(d, most_cells, value, word, monkeypatch):
    monkeypatch.setattr(many, "_MOST_CELLS", most_cells)
    X = np.random.default_rng(6).normal(size=(4, 90, d))
    result = fastkm.kmeans_many(X, 3)
    X[2, 70, d - 1] = value
    for call in (
        result.predict,
        lambda X: fastkm.kmeans_many(X, 3),
        lambda X: fastkm.kmeans_many(X, 3, sample_weight=np.arange(90) < 50),
    ):
        with pytest.raises(ValueError, match=f"{word} in problem 2, at row 70, column {d - 1}"):
            call(X)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((5, 2), {}, "3D array"),
        ((0, 5, 2), {}, "at least one of each"),
        ((2, 1, 2), {}, "n_samples=1"),
        ((2, 3, 2), {"sample_weight": np.ones(2)}, r"expected \(3,\) or \(2, 3\)"),
        ((2, 3, 2), {"sample_weight": [[1, 1, 1], [0, 0, 0]]}, "problem 1: .* all weights are zero"),
        ((2, 3, 2), {"sample_weight": [[1, 1, 1], [1, 1, -1]]}, "problem 1: .* row 2"),
        ((2, 3, 2), {"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_input_is_named(shape, options, message):
    with pytest.raises(ValueError, match=message):
        fastkm.kmeans_many(np.ones(shape), 2, **options)


def test_saving_and_pickling(tmp_path):
    X = np.random.default_rng(7).normal(size=(3, 50, 2)).astype(np.float32)
    result = fastkm.kmeans_many(X, 4)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    result.save(tmp_path / "many.fastkm")
    loaded = fastkm.load(tmp_path / "many.fastkm")
    assert loaded.labels is None and loaded.centers.dtype == np.float32
    loaded.labels = loaded.predict(X)
    assert_same(loaded, result)
    with pytest.raises(ValueError, match=r"shape \(3, rows, 2\)"):
        loaded.predict(X[:2])


def test_model_load_says_what_reads_the_file(tmp_path):
    fastkm.kmeans_many(np.eye(4)[None], 2).save(tmp_path / "many.fastkm")
    with pytest.raises(ValueError, match="kmeans_many.* with fastkm.load"):
        fastkm.Model.load(tmp_path / "many.fastkm")


def test_problems_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="all problems in X to have one shape"):
        fastkm.kmeans_many([np.eye(4), np.eye(4)[:3]], 2)
