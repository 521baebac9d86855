"""Sparse input against the naive reference, and against the dense form of the same matrix."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import fastkm
from fastkm import KMeans, kmeans
from fastkm.problem import Options, Problem
from tests import reference
from tests.memory import peak_bytes

from .matrices import topics, unit_rows

FORMATS = "csr", "csc", "coo", "lil", "dok", "bsr", "dia"


def assert_same_fit(a, b):
    np.testing.assert_array_equal(a.labels, b.labels)
    np.testing.assert_allclose(a.centers, b.centers, rtol=1e-13, atol=1e-25 * np.abs(b.centers).max())
    np.testing.assert_allclose(a.cluster_inertia, b.cluster_inertia, rtol=1e-9, atol=1e-12 * b.inertia)
    np.testing.assert_allclose(a.history, b.history, rtol=1e-9, atol=1e-12 * b.inertia)


@pytest.mark.parametrize("k", [1, 5, 33, 70])
def test_iterations_match_the_reference(k):
    X, _ = topics(d=1100)
    rng = np.random.default_rng(k)
    weights, sample_weight, start = rng.uniform(0.2, 3, 1100), rng.uniform(0.5, 2, 300), X[:k].toarray()
    model = kmeans(X, k, init=start, max_iter=3, tol=0, feature_weights=weights, sample_weight=sample_weight)
    dense = X.toarray()
    np.testing.assert_allclose(model.centers, reference.lloyd(dense, start, 3, weights, sample_weight), rtol=1e-12)
    distances = reference.squared_distances(dense, model.centers, weights)
    np.testing.assert_array_equal(model.labels, distances.argmin(axis=1))
    np.testing.assert_allclose(model.transform(X), np.sqrt(distances), rtol=1e-11)
    assert model.inertia == pytest.approx(distances.min(axis=1) @ sample_weight, rel=1e-12)
    assert model.score(X) == pytest.approx(-distances.min(axis=1).sum(), rel=1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    seed=st.integers(0, 10**6),
    d=st.sampled_from([1, 7, 40, 513, 1200]),
    k=st.sampled_from([1, 2, 17, 40, 70]),
    values=st.sampled_from(["binary", "unit", "signed", "wild"]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    weighted=st.booleans(),
)
def test_both_storages_break_ties_alike(seed, d, k, values, metric, dtype, weighted):
    rng = np.random.default_rng(seed)
    dense = (rng.random((150, d)) < min(0.5, 4 / d)).astype(float)
    if values != "binary":
        dense *= rng.normal(size=dense.shape) * (10.0 ** rng.integers(-12, 12, (150, 1)) if values == "wild" else 1)
    dense = (unit_rows(dense) if values == "unit" else dense).astype(dtype)
    options = {"init": dense[rng.integers(150, size=k)], "metric": metric, "max_iter": 6}
    if weighted:
        options |= {"sample_weight": rng.integers(3, size=150), "feature_weights": rng.uniform(0.1, 2, d)}
    ours, theirs = kmeans(sparse.csr_array(dense), k, **options), kmeans(dense, k, **options)
    np.testing.assert_array_equal(ours.labels, theirs.labels)
    shifts = [[step.shift for step in model.history] for model in (ours, theirs)]
    np.testing.assert_allclose(*shifts, rtol=1e-9, atol=1e-25 * max(shifts[1]))
    np.testing.assert_array_equal(ours.labels, ours.predict(sparse.csr_array(dense)))
    assert ours.inertia == pytest.approx(theirs.inertia, rel=1e-9, abs=1e-25)


def exact_distances(points, centers):
    """In the order of additions that defines a tie: eight running sums, which are then added in halves."""
    differences = points.values(np.arange(points.n))[:, None] - centers
    terms = (points.space.weights * differences * differences).reshape(points.n, len(centers), -1, 8)
    sums = terms.cumsum(axis=2)[:, :, -1]
    for half in 4, 2, 1:
        sums = sums[..., :half] + sums[..., half:]
    return sums[..., 0]


@given(
    seed=st.integers(0, 10**6),
    d=st.sampled_from([3, 40, 520]),
    k=st.sampled_from([1, 5, 17, 70]),
    values=st.sampled_from(["binary", "unit", "wild"]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    blur=st.sampled_from([0, 0, 1e-15, 1e-8, 1]),
)
def test_nearest_centers_equal_a_stable_sort(seed, d, k, values, metric, blur):
    rng = np.random.default_rng(seed)
    X = np.zeros((80, d))
    X[np.arange(80)[:, None], rng.integers(d, size=(80, 3))] = 1
    X *= 1 if values == "binary" else rng.normal(size=X.shape) * 10.0 ** rng.integers(-9, 9, (80, 1))
    X = unit_rows(X) if values == "unit" else X
    weights = rng.uniform(0.1, 2, d) if seed % 3 == 0 else None
    points = Problem(sparse.csr_array(X), None, Options(metric=metric, feature_weights=weights)).points
    centers = points.space.project_centers(X[rng.integers(80, size=k)] + blur * rng.normal(size=(k, d)))
    exact, m = exact_distances(points, centers), int(rng.integers(k)) + 1
    labels, distances = points.nearest_centers(centers, m)
    np.testing.assert_array_equal(labels, exact.argsort(axis=1, kind="stable")[:, :m])
    np.testing.assert_allclose(distances, np.sort(exact)[:, :m], rtol=1e-11)
    assert (np.diff(distances) >= 0).all()
    np.testing.assert_array_equal(points.nearest(centers), labels[:, 0])
    np.testing.assert_array_equal(points.part(np.arange(3)).nearest(centers), labels[:3, 0])


@given(
    seed=st.integers(0, 10**6),
    d=st.sampled_from([12, 300]),
    is_wide=st.booleans(),
    k=st.sampled_from([9, 33, 70]),
    values=st.sampled_from(["binary", "counts", "unit", "signed"]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_short_rows_tied_between_seeds(seed, d, is_wide, k, values, dtype):
    rng = np.random.default_rng(seed)
    X = np.zeros((1500, d))
    draw = {"binary": np.ones, "counts": lambda size: rng.integers(-3, 13, size), "unit": rng.random}
    X[np.arange(1500)[:, None], rng.integers(d, size=(1500, 3))] = draw.get(values, rng.standard_normal)((1500, 3))
    X = (unit_rows(X) if values in ("unit", "signed") else X).astype(dtype)
    rows, weights = sparse.csr_array(X), rng.integers(1, 3, 15_000) if seed % 4 == 0 else np.ones(15_000)
    rows.resize(1500, 15_000 if is_wide else d)  # With far more columns than values, no panel is filled.
    wide, dense = (
        fastkm.Model.from_centers(start, feature_weights=weights[: start.shape[1]])
        for start in (rows[:k].toarray(), X[:k])
    )
    np.testing.assert_array_equal(wide.predict(rows), dense.predict(X))


@pytest.mark.parametrize("spread", [0, 12])
@pytest.mark.parametrize("weighted", [False, True])
def test_updated_totals_equal_fresh_ones(spread, weighted):
    rng = np.random.default_rng(0)
    X = topics(n=2000, d=60)[0]
    X.data *= rng.choice([-1, 1], X.nnz) * 10.0 ** rng.uniform(-spread, spread, X.nnz)
    points = Problem(X, rng.integers(4, size=2000) if weighted else None, Options()).points
    assigner = points.assigner(7)
    for _ in range(6):
        centers = points.values(rng.choice(2000, 7))
        updated, fresh = assigner.step(centers), points.assigner(7).step(centers)
        for name in "weights", "counts", "rss":
            np.testing.assert_array_equal(getattr(updated, name), getattr(fresh, name))
        np.testing.assert_array_equal(*(totals.means(centers, points.space).centers for totals in (updated, fresh)))


@given(place=st.integers(0, 10**6), flaw=st.sampled_from(["swap", "repeat", "nan", "negative", "beyond", "starts"]))
def test_one_flaw_is_found_wherever_it_lies(place, flaw):
    X = sparse.random_array((1100, 30), density=0.1, rng=0, format="csr")
    model, e = fastkm.Model.from_centers(X[:5].toarray()), place % (X.nnz - 1)
    if flaw in ("swap", "repeat"):
        X.indices[e : e + 2] = X.indices[[e + 1, e if flaw == "swap" else e + 1]]
        np.testing.assert_allclose(model.transform(X), model.transform(X.toarray()), rtol=1e-9)
        return
    array, index, value = {
        "nan": (X.data, e, np.nan),
        "negative": (X.indices, e, -1),
        "beyond": (X.indices, e, 30),
        "starts": (X.indptr, 1 + place % 1099, X.nnz + 10**6),
    }[flaw]
    array[index] = value
    with pytest.raises(ValueError, match=r"NaN|indices|indptr"):
        model.predict(X)


def test_near_ties_beyond_float32_and_past_64_panels():
    rng = np.random.default_rng(0)
    X = sparse.random_array((40, 48), density=0.3, rng=rng, format="csr")
    model = kmeans(X, 2, random_state=0)
    for gap in 1e-7, 1e-11, 1e-15, 0:
        model.centers = rng.random((700, 48)).repeat(3, axis=0)[rng.permutation(2100)]
        model.centers += gap * rng.normal(size=model.centers.shape)
        np.testing.assert_array_equal(model.predict(X), model.predict(X.toarray()))
        reference.assert_nearest(X.toarray(), model.centers, model.predict(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({}, {"effort": "plain"}),
        ({}, {"effort": "best"}),
        ({}, {"effort": "draft"}),
        ({}, {"init": "random", "n_init": 2}),
        ({}, {"init": "trimmed"}),
        ({}, {"init": "hierarchical"}),
        ({}, {"init": "k-means||"}),
        ({}, {"sample_weight": np.arange(300) % 3}),
        ({"d": 24}, {}),
        ({"d": 160, "per_row": 60}, {}),
        ({"n": 26_000, "d": 128, "per_row": 6}, {}),
    ],
)
def test_both_storages_give_the_same_default_fit(shape, options, metric):
    X, _ = topics(**shape)
    assert_same_fit(*(kmeans(form, 6, random_state=3, metric=metric, **options) for form in (X, X.toarray())))


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", [f"{name}_{suffix}" for name in FORMATS for suffix in ("array", "matrix")])
def test_every_format(kind):
    X, _ = topics(n=60, d=200)
    assert_same_fit(kmeans(getattr(sparse, kind)(X), 4, random_state=0), kmeans(X, 4, random_state=0))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.longdouble])
def test_every_dtype(dtype):
    X = (3 * topics(n=60, d=200)[0]).astype(dtype)
    ours, theirs = kmeans(X, 4, random_state=0), kmeans(X.toarray(), 4, random_state=0)
    assert_same_fit(ours, theirs)
    assert ours.centers.dtype == ours.transform(X).dtype == (np.float32 if dtype == np.float32 else np.float64)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("messy", [False, True])
def test_odd_storage_works_and_stays_unchanged(index_type, messy):
    rng = np.random.default_rng(0)
    counts = rng.integers(12, size=200) * (np.arange(200) % 7 > 0)
    values = rng.integers(4, size=counts.sum()).astype(float)  # A quarter are stored zeros.
    X = sparse.csr_array((values, rng.integers(150, size=len(values)), np.r_[0, counts.cumsum()]), shape=(200, 150))
    if not messy:
        X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    X.has_canonical_format = True  # As it would be after a change behind SciPy's back.
    for array in X.data, X.indices, X.indptr:
        array.flags.writeable = False
    before = pickle.dumps(X)
    for metric in "euclidean", "cosine":
        assert_same_fit(*(kmeans(form, 5, random_state=0, metric=metric) for form in (X, X.toarray())))
    assert pickle.dumps(X) == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_unsorted_rows(dtype):
    X = (3 * topics(d=9000, per_row=40)[0]).astype(dtype)
    order = np.lexsort((np.random.default_rng(0).random(X.nnz), X.tocoo().row))
    shuffled = sparse.csr_array((X.data[order], X.indices[order], X.indptr), shape=X.shape)
    ours, theirs = (kmeans(form, 4, random_state=0) for form in (shuffled, X))
    assert ours.centers.tobytes() == theirs.centers.tobytes()
    np.testing.assert_array_equal(shuffled.indices, X.indices[order])


@pytest.mark.parametrize("scale", [None, "minmax", "standard"])
@pytest.mark.parametrize("method", ["std", "var", "cv", "mad"])
def test_dispersion_weights_count_the_implicit_zeros(method, scale):
    X = topics(n=90, d=40)[0].toarray()
    X[:, 0], X[:, 1], X[:, 2] = 0, 7, 1e6 + X[:, 2]
    if (method, scale) == ("cv", "standard"):
        with pytest.raises(ValueError, match="both signs"):
            fastkm.dispersion_weights(sparse.csr_array(X), method, scale=scale)
        return
    counts = np.arange(90) % 3
    rows = X.repeat(counts, axis=0)[:, 2:]
    rows = {None: rows, "minmax": (rows - rows.min(0)) / np.ptp(rows, axis=0), "standard": rows / rows.std(0)}[scale]
    mad = np.abs(rows - rows.mean(0)).mean(0)
    spread = np.r_[0, 0, {"std": rows.std(0), "var": rows.var(0), "cv": rows.std(0) / rows.mean(0), "mad": mad}[method]]
    weights = fastkm.dispersion_weights(sparse.csr_array(X), method, sample_weight=counts, scale=scale)
    np.testing.assert_allclose(weights, spread / spread.mean(), rtol=1e-7)


@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_scaling_matches_a_scaled_copy(scale):
    X, _ = topics(d=200)
    dense = X.toarray()
    model = kmeans(X, 4, scale=scale, random_state=0)
    weights = (np.ptp(dense, axis=0) if scale == "minmax" else dense.std(axis=0)) ** -2
    np.testing.assert_array_equal(model.labels, reference.nearest(dense, model.centers, weights))
    assert model.inertia == pytest.approx(reference.rss(dense, model.centers, weights), rel=1e-10)


@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [("f4", 1, 1e4), ("f8", 1, 1.7e9), ("f4", 1e20, 0), ("f4", 1e-25, 0), ("f8", 1e160, 0), ("f8", 1e-170, 0)],
)
def test_extreme_numbers(dtype, factor, offset):
    classes = np.arange(1000) % 4
    Z = 4.0 * np.c_[classes // 2, classes % 2] + np.random.default_rng(0).normal(0, 0.3, (1000, 2))
    X = sparse.csr_array((Z * factor + offset).astype(dtype))
    X.resize(1000, 300)
    model = kmeans(X, 4, random_state=0)
    assert reference.partition(model.labels) == reference.partition(classes)
    np.testing.assert_array_equal(model.predict(X), model.labels)


def test_fewer_distinct_rows_than_clusters():
    X = topics(n=3)[0][np.arange(60) % 3]
    for matrix in X, sparse.csr_array((60, 400)):
        with pytest.warns(ConvergenceWarning):
            model = kmeans(matrix, 5, random_state=0)
        assert model.inertia == 0 and np.isfinite(model.centers).all()
    assert sorted(kmeans(topics(n=20)[0], 20, random_state=0).labels) == list(range(20))


def test_seeding_draws_by_distance_and_weight():
    X = topics(n=40)[0][np.r_[np.zeros(200, int), 1:8]]
    weights = np.r_[np.ones(206), 0]
    for seed in range(5):
        centers, rows = fastkm.kmeans_plusplus(X, 7, sample_weight=weights, random_state=seed)
        assert sorted(rows)[1:] == list(range(200, 206))
        np.testing.assert_array_equal(centers, X[rows].toarray())


def test_seeding_matches_naive_greedy_rounds():
    X, rng = topics(n=150)[0], np.random.default_rng(0)
    weights, columns, draws = rng.uniform(0.5, 2, 150), rng.uniform(0.5, 2, 400), rng.random((12, 3))
    distances, chosen = reference.squared_distances(X.toarray(), X.toarray(), columns), [5]
    for row in draws[:-1]:
        nearest = distances[chosen].min(axis=0)
        trials = np.searchsorted(np.cumsum(nearest * weights), row * (nearest @ weights))
        chosen.append(trials[(np.minimum(distances[trials], nearest) @ weights).argmin()])
    assert list(Problem(X, weights, Options(feature_weights=columns)).points.plusplus(5, draws)) == chosen


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_default_start_does_not_collapse(metric):
    X, classes = topics(n=1200, d=4000, k=8, per_row=20)
    X = sparse.csr_array(unit_rows(X.toarray()))
    for seed in range(3):
        model = kmeans(X, 8, metric=metric, random_state=seed)
        assert fastkm.metrics.accuracy(classes, model.labels) > 0.97
        assert model.inertia < kmeans(X, 8, metric=metric, random_state=seed, effort="plain").inertia


def test_the_default_start_keeps_many_separate_clusters():
    X, classes = topics(n=3000, d=1500, k=150, per_row=25)
    assert fastkm.metrics.accuracy(classes, kmeans(X, 150, random_state=0).labels) > 0.99


def test_threads_change_no_bit():
    X, _ = topics(n=5000, d=3000, per_row=30)
    one, two = (kmeans(X, 40, random_state=0, n_threads=count, metric="cosine") for count in (1, 2))
    assert one.centers.tobytes() == two.centers.tobytes() and one.history == two.history


def test_choose_k():
    X, _ = topics(n=600, d=200, k=5, per_row=15)
    assert fastkm.choose_k(X, range(2, 9), random_state=0).best == 5


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_values_are_named(value, word):
    X = topics()[0].tolil()
    model = kmeans(X, 2, random_state=0)
    X[4, :], X[5, 17], X[9, 2] = 0, value, value
    for call in kmeans, model.predict, model.transform, model.score:
        with pytest.raises(ValueError, match=f"{word} at row 5, column 17"):
            call(X)


def test_a_bad_value_in_a_sparse_frame_names_its_column():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": [0, 1.0, 0], "b": [0, 0, np.nan]}).astype(pandas.SparseDtype(float, 0))
    with pytest.raises(ValueError, match=r"NaN at row 2, column.*'b'"):
        kmeans(frame, 2)


def test_bad_matrices_are_refused():
    broken = topics()[0]
    broken.indices[-1] = 400
    for X, message in [
        (broken, "indices must be < 400"),
        (topics()[0] * 1j, "Complex"),
        (sparse.csr_array((0, 5)), "0 sample"),
        (sparse.coo_array(np.ones(9)), "2D"),
    ]:
        with pytest.raises(ValueError, match=message):
            kmeans(X, 2)


@pytest.mark.parametrize(("d", "k"), [(2**40, 2), (5_000_000, 100_000)])
def test_centres_that_cannot_fit_are_refused_first(d, k):
    X = sparse.coo_array((np.ones(k), (np.arange(k), np.arange(k))), shape=(k, d))

    def refuse():
        with pytest.raises(MemoryError, match="GB of memory"):
            kmeans(X, k)

    assert peak_bytes(refuse) < 20e6


@pytest.mark.parametrize(
    ("n", "d", "k", "per_row"), [(40_000, 20_000, 10, 20), pytest.param(10**6, 10**5, 100, 50, marks=pytest.mark.slow)]
)
def test_memory_follows_the_stored_values_and_the_centres(n, d, k, per_row):
    X, _ = topics(n, d, k, per_row)
    options = {"scale": "standard", "feature_weights": "std", "max_iter": 10, "random_state": 0}
    kmeans(X[:300], 2, **options)
    assert peak_bytes(lambda: kmeans(X, k, **options)) < 12 * X.nnz + 100 * n + d * (48 * k + 400) + 20e6


def test_scikit_learns_checks_with_sparse_input():
    estimator = KMeans(2, n_init=2)
    assert estimator.__sklearn_tags__().input_tags.sparse
    reason = "weighted rows and repeated rows are drawn differently, in scikit-learn's KMeans too"
    known = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    results = check_estimator(estimator, expected_failed_checks=known)
    passed = {result["check_name"] for result in results if result["status"] == "passed"}
    assert {f"check_estimator_sparse_{name}" for name in ("tag", "array", "matrix")} <= passed
