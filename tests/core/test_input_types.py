"""Small float types, pandas' own column types, and unusual column names."""

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastkm import KMeans, MiniBatchKMeans, kmeans, load
from fastkm.backends import open_source
from tests import memory

X = np.random.default_rng(0).integers(0, 8, (300, 3)).astype(float)
X[:, 0] %= 2


def peak_bytes(call):
    call()  # Compiles.
    return memory.peak_bytes(call)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_small_types_fit_as_float32(name):
    rows = X.astype(getattr(ml_dtypes, name))
    model, expected = (kmeans(data, 4, random_state=0) for data in (rows, X.astype(np.float32)))
    assert_array_equal(model.centers, expected.centers, strict=True)
    assert_array_equal(model.predict(rows), expected.labels)


def test_a_nan_in_bfloat16_is_named():
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        kmeans(np.array([[1], [np.nan]], ml_dtypes.bfloat16), 1)


@pytest.mark.parametrize(
    ("types", "dtype"),
    [
        (("bool", "int64", "float64"), "f8"),
        (("bool", "float32", "Float32"), "f4"),
        (("boolean", "Int64", "Float64"), "f8"),
        (("bool[pyarrow]", "int32[pyarrow]", "double[pyarrow]"), "f8"),
        (("float[pyarrow]",) * 3, "f4"),
        ((pd.SparseDtype(float, 1.0), "UInt8", "float64"), "f8"),
    ],
)
def test_pandas_columns_convert_without_python_objects(types, dtype):
    frame = pd.DataFrame(X).astype(dict(enumerate(types)))
    model = kmeans(frame, 4, init=X[:4])
    assert_array_equal(model.centers, kmeans(X.astype(dtype), 4, init=X[:4]).centers, strict=True)
    long = frame.iloc[np.arange(100_000) % 300]
    assert peak_bytes(lambda: model.predict(long)) < 16 * long.size + peak_bytes(lambda: model.predict(X))


@pytest.mark.parametrize("kind", ["boolean", "Int64", "Float32", "bool[pyarrow]", "int64[pyarrow]"])
def test_a_missing_cell_is_named(kind):
    with pytest.raises(ValueError, match=r"NaN at row 1, column 1 \('b'\)"):
        kmeans(pd.DataFrame({"a": [1.0, 2], "b": pd.array([True, None], "boolean").astype(kind)}), 1)


def test_a_sparse_frame_stays_sparse():
    matrix = sparse.random_array((20_000, 200), density=0.01, rng=0, format="csr")
    frame = pd.DataFrame.sparse.from_spmatrix(matrix).astype(pd.SparseDtype(float, 0)).rename(columns="x{}".format)
    frame["x0"] = frame["x0"].sparse.to_dense()
    fitted = KMeans(3, random_state=0).fit(frame)
    assert_array_equal(fitted.cluster_centers_, kmeans(matrix, 3, random_state=0).centers)
    assert fitted.feature_names_in_.tolist() == frame.columns.tolist()
    assert peak_bytes(lambda: fitted.predict(frame)) < 20_000 * 200


def test_sparse_dummies_and_other_fill_values_keep_their_values():
    frame = pd.get_dummies(pd.Series(list("abcab")), sparse=True)
    frame["d"] = pd.arrays.SparseArray([7, 7, 0, 7, 2], fill_value=7)
    assert_allclose(kmeans(frame, 1).centers, [[0.4, 0.4, 0.2, 4.6]])
    frame["d"] = pd.arrays.SparseArray([1, np.nan, 0, 7, 2])
    with pytest.raises(ValueError, match="NaN at row 1, column 3"):
        kmeans(frame, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(
    "columns", [["a", 1, None], ["a", "a", "b"], [0, 0, 1], list(np.array(list("abc"))), ["column_names", "tocsr", "b"]]
)
def test_what_fit_accepts_the_other_methods_accept(kind, columns, tmp_path):
    frame = pd.DataFrame(X, columns=pd.Index(columns, dtype=object))
    fitted = kind(3, random_state=0).fit(frame)
    fitted.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(frame), fitted.labels_)
    assert_array_equal(fitted.transform(frame).argmin(axis=1), fitted.labels_)
    assert fitted.partial_fit(frame).score(frame) == pytest.approx(-fitted.inertia_)


def test_repeated_names_are_still_checked():
    fitted = KMeans(3).fit(pd.DataFrame(X, columns=["a", "a", "b"]))
    with pytest.raises(ValueError, match="in that order"):
        fitted.predict(pd.DataFrame(X, columns=["a", "b", "a"]))


V = X.astype(np.float32)
FIXED = pa.FixedSizeListArray.from_arrays(V.ravel(), 3)
LISTS = pa.array([[9.0], *V.tolist()], pa.list_(pa.float32()))[1:]


@pytest.mark.parametrize(
    ("column", "is_shared"),
    [
        (FIXED, True),
        (LISTS, True),
        (pa.table({"v": LISTS}), True),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(V), True),
        (pa.chunked_array([LISTS[:7], LISTS[7:]]), False),
        (pl.Series(FIXED), True),
        (pl.DataFrame({"v": LISTS}), True),
        (pd.Series(LISTS, dtype=pd.ArrowDtype(LISTS.type)), True),
        (pd.Series(list(V)), False),
        (pd.DataFrame({"v": list(V)}), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_column_of_vectors_is_the_rows(column, is_shared):
    model = kmeans(column, 4, random_state=0)
    assert_array_equal(model.centers, kmeans(V, 4, random_state=0).centers, strict=True)
    assert_array_equal(model.predict(column), model.labels)
    assert np.shares_memory(open_source(column).X, open_source(column).X) == is_shared


@pytest.mark.parametrize("container", [pa.array, pl.Series, pd.Series])
def test_bad_vectors_are_refused(container):
    with pytest.raises(ValueError, match="equally long"):
        kmeans(container([[1.0, 2.0], [3.0]]), 1)
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        kmeans(container([[1.0, 2.0], None]), 1)
