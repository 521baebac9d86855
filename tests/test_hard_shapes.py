"""Containers, dtypes and shapes that break k-means elsewhere, and input that must be refused."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastkm import KMeans, kmeans

from . import reference
from .cases import EFFORTS, Z_LABELS, Z, assert_same_fit, blobs, every_setting

pytestmark = pytest.mark.filterwarnings("error")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    copy = np.ndarray(X.shape, X.dtype, bytearray(X.nbytes + 1), offset=1)
    copy[:] = X
    return copy


def mixed_frame(X):
    return pd.DataFrame(X).astype({0: "int8", 1: "Float64", 2: "Int64"}).rename(columns="x{}".format)


CONTAINERS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "objects": lambda X: X.astype(object),
    "fortran": np.asfortranarray,
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": np.ma.array,
    "pandas": pd.DataFrame,
    "pandas of mixed types": mixed_frame,
    "polars": pl.DataFrame,
    "arrow": lambda X: pl.DataFrame(X).to_arrow(),
} | {
    code: lambda X, code=code: X.astype(code)
    for code in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "g", ">f8", ">f2", ">i4", ">u2"]
}


def whole_numbers(d):
    return np.clip(np.round(50 + 12 * blobs(500, d, 5)), 0, 100)


@pytest.mark.parametrize(("fitted", "asked"), [("f4", "f8"), ("f8", "f4")])
def test_fit_in_one_precision_and_predict_in_the_other(fitted, asked):
    model, X = KMeans(9, random_state=0).fit(Z.astype(fitted)), Z.astype(asked)
    assert model.cluster_centers_.dtype == fitted
    np.testing.assert_array_equal(model.predict(X), reference.nearest(X, model.cluster_centers_))
    np.testing.assert_allclose(model.transform(X) ** 2, reference.squared_distances(X, model.centers), rtol=1e-6)
    assert model.score(X) == pytest.approx(-reference.rss(X, model.cluster_centers_))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("d", [3, 37])
@pytest.mark.parametrize("options", [{}, {"effort": "draft"}, {"effort": "plain", "algorithm": "elkan"}], ids=str)
def test_any_container_fits_as_the_clean_array_does(container, d, options):
    clean = whole_numbers(d)
    X = CONTAINERS[container](clean.copy())
    model, expected = (kmeans(rows, 5, random_state=0, **options) for rows in (X, clean))
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(model.predict(X), expected.labels)
    np.testing.assert_array_equal(model.transform(X), expected.transform(clean))
    np.testing.assert_array_equal(np.asarray(X, float), clean)


@every_setting
def test_bool_big_endian_float32_and_memmap(options, tmp_path):
    X = whole_numbers(12)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    for given, clean in [(X > 50, (X > 50) * 1.0), (X.astype(">f4"), X.astype("f4")), (mapped, X)]:
        assert_same_fit(*(kmeans(rows, 5, random_state=0, **options) for rows in (given, clean)))


def test_the_callers_arrays_are_left_alone():
    X, init, row_weights, column_weights = map(read_only, (Z, Z[:4], np.arange(1000.0), np.array([1.0, 3.0])))
    model = kmeans(X, 4, init=init, sample_weight=row_weights, feature_weights=column_weights, copy_x=False)
    for given in X, init, row_weights, column_weights:
        assert not any(np.shares_memory(given, kept) for kept in (model.centers, model.feature_weights))
    np.testing.assert_array_equal(X, Z)


@every_setting
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(5, 300, 3), (90, 1, 4), (90, 6, 1), (1, 1, 1), (23, 2, 23), (70, 70, 70), (127, 15, 17), (257, 33, 31)],
)
def test_awkward_shapes(options, n, d, k):
    X = blobs(n, d, k)
    model = kmeans(X, k, tol=0, random_state=0, **options)
    np.testing.assert_array_equal(model.labels, reference.nearest(X, model.centers))
    np.testing.assert_array_equal(model.cluster_sizes, np.bincount(model.labels))
    assert model.cluster_sizes.all()
    assert model.inertia == pytest.approx(reference.rss(X, model.centers), rel=1e-12)
    if options.get("effort") != "draft":
        np.testing.assert_allclose(model.centers, reference.lloyd(X, model.centers, 1), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("d", [32, 512])
def test_more_than_two_to_the_31_elements(d):
    n = 2**31 // d + 1000
    X = np.zeros((n, d), np.uint8)
    X[-500:] = 200
    model = kmeans(X, 2, init=X[[0, -1]] * 0.9, algorithm="lloyd")
    assert model.cluster_sizes.tolist() == [n - 500, 500]
    assert model.labels[-500:].all()
    np.testing.assert_array_equal(model.centers, X[[0, -1]])
    assert model.inertia == 0


@pytest.mark.parametrize("effort", ["plain", *(pytest.param(name, marks=pytest.mark.slow) for name in EFFORTS[:2])])
def test_many_clusters_need_no_table_of_distances(effort):
    X = np.random.default_rng(0).random((250_000, 2), np.float32)
    tracemalloc.start()
    try:
        model = kmeans(
            X, 6000, effort=effort, init="random" if effort == "plain" else "k-means++", n_init=1, random_state=0
        )
        labels = model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6  # One byte for each row and cluster would be 1.5 GB.
    np.testing.assert_array_equal(labels, model.labels)
    reference.assert_nearest(X[::500], model.centers, labels[::500])


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("n", "d"), [(4, 2), (3000, 2), (3000, 9), (3000, 70)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_values_that_are_not_finite_are_named(value, name, dtype, n, d, metric):
    model = kmeans(blobs(40, d, 40), 40, metric=metric, effort="plain")
    X = blobs(n, d, 3).astype(dtype)
    X[n - 2, d - 1] = X[n - 1, 0] = value
    weightless = np.arange(n) < n - 2
    fits = [
        lambda X, weights=weights: kmeans(X, 2, metric=metric, sample_weight=weights) for weights in (None, weightless)
    ]
    for call in *fits, model.predict, model.transform, model.score, model.membership:
        with pytest.raises(ValueError, match=f"{name} at row {n - 2}, column {d - 1};"):
            call(X)


def test_a_column_of_weight_zero_may_not_hide_a_nan():
    model, X = kmeans(Z, 4, feature_weights=[1, 0]), Z.copy()
    X[5, 1] = np.nan
    for rows in X, X[:6], np.tile(X, (50, 1)):
        with pytest.raises(ValueError, match="NaN at row 5, column 1"):
            model.predict(rows)


@pytest.mark.parametrize(
    ("X", "place"),
    [
        ([[1, 2], [3, 4j], [5j, 6]], "row 1, column 1"),
        (np.array([[1, 2], [3, 4j]], object), "row 1, column 1"),
        (np.array([[1, 2], [3, np.complex128(4j)]], object), "row 1, column 1"),
        ([[1, 2], ["three", 4], [5, "six"]], "row 1, column 0"),
        ([[1, 2], [3, None]], "row 1, column 1"),
        ([[1, 2], [10**400, 4]], "row 1, column 0"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "row 1, column 0"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), r"row 0, column 1 \('b'\)"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], "Int64")}), r"row 1, column 1 \('b'\)"),
        (pd.DataFrame({"a": [1, 2], "b": pd.to_datetime(["2020", "2021"])}), r"row 0, column 1 \('b'\)"),
        (pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}), r"row 0, column 1 \('b'\)"),
        (pl.DataFrame({"a": [1.0, 2.0], "b": [1, None]}), r"row 1, column 1 \('b'\)"),
    ],
)
def test_cells_that_are_not_real_numbers_are_named(X, place):
    with pytest.raises(ValueError, match=place):
        kmeans(X, 1)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (Z[:0], {}, "0 sample.* minimum of 1"),
        (Z[:, :0], {}, "0 feature.* minimum of 1"),
        (Z[:, 0], {}, "2D array"),
        (Z[None], {}, "2D array"),
        (None, {}, "2D array"),
        ([[1, 2], [3]], {}, "equally long"),
        (Z[:3], {}, "n_samples=3 should be >= n_clusters=8"),
        (Z, {"n_clusters": 0}, "n_clusters .* at least 1"),
        (Z, {"n_clusters": 2.5}, "n_clusters .* integer"),
        (Z, {"n_clusters": True}, "n_clusters .* integer"),
        (Z, {"n_clusters": "many"}, "n_clusters .*'auto'"),
        (Z, {"sample_weight": -np.arange(1000)}, "not negative, got -1.0 for row 1"),
        (Z, {"sample_weight": np.full(1000, np.nan)}, "finite"),
        (Z, {"sample_weight": np.full(1000, 1e308)}, "sample_weight"),
        (Z, {"sample_weight": np.full(1000, 1j)}, "sample_weight"),
        (Z, {"sample_weight": np.zeros(1000)}, "all weights are zero"),
        (Z, {"sample_weight": [1, 2]}, r"expected \(1000,\)"),
        (Z, {"feature_weights": [1, -1]}, "not negative, got -1.0 for column 1"),
        (Z, {"feature_weights": [0, 0]}, "all weights are zero"),
        (Z, {"feature_weights": [1, 2, 3]}, r"expected \(2,\)"),
        (Z, {"feature_weights": "range"}, "'std', 'var', 'cv', 'mad'"),
        (Z, {"feature_weights": {"age": 2}}, "'age', which is not a column"),
        (Z, {"init": "first"}, "init .*'random'"),
        (Z, {"init": Z[:7]}, "number of clusters 8"),
        (Z, {"init": Z[:8, :1]}, "number of features of the data 2"),
        (Z, {"init": np.full((8, 2), np.nan)}, "init contains NaN"),
        (Z, {"init": np.full((8, 2), np.inf), "metric": "cosine"}, "init contains infinity"),
        (Z, {"init": Z[:8] * 1e200}, "init in the units of X"),
        (Z.astype("f4"), {"init": Z[:8] * 1e50}, "init in the units of X"),
        ([[-1e308], [1e308]], {"n_clusters": 1, "scale": "minmax"}, "range is too large"),
        (Z, {"n_init": 0}, "n_init .* at least 1"),
        (Z, {"max_iter": 0}, "max_iter .* at least 1"),
        (Z, {"tol": -1}, "tol .* at least 0"),
        (Z, {"tol": np.nan}, "tol .* at least 0"),
        (Z, {"target_inertia": -1}, "target_inertia .* at least 0"),
        (Z, {"scale": "z-score"}, "scale .*'minmax'"),
        (Z, {"metric": "l1"}, "metric .*'cosine'"),
        (Z, {"metric": "cosine", "scale": "minmax"}, "scale=None"),
        (Z * 0, {"metric": "cosine"}, "direction"),
        (Z, {"effort": "high"}, "effort .*'draft'"),
        (Z, {"algorithm": "full"}, "algorithm .*'lloyd'"),
        (Z, {"n_threads": 0}, "n_threads .* at least 1"),
        (Z, {"callback": 3}, "callback .* callable"),
        (Z, {"random_state": -1}, "random_state .* at least 0"),
        (Z, {"max_iters": 3}, "'max_iter'.* got 'max_iters'"),
    ],
)
def test_bad_input_is_told_what_was_expected(X, options, message):
    with pytest.raises(ValueError, match=message):
        kmeans(X, **options)


@pytest.mark.parametrize("method", ["predict", "transform", "score", "membership"])
def test_the_wrong_width_is_refused(method):
    model = KMeans(4, random_state=0).fit(Z)
    assert reference.partition(model.labels_) == reference.partition(Z_LABELS)
    with pytest.raises(ValueError, match="3 features, but KMeans is expecting 2"):
        getattr(model, method)(np.zeros((5, 3)))
