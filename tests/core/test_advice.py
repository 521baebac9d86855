"""What people pass by mistake is refused with advice that works on it."""

import json
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import zarr
from sklearn.datasets import load_iris

import fastkm

ROWS = np.random.default_rng(0).normal(size=(12, 3))
FRAME = pandas.DataFrame(ROWS, columns=list("abc"))


def refusal(X):
    with pytest.raises(ValueError) as caught:
        fastkm.kmeans(X, 1)
    return str(caught.value)


@pytest.mark.parametrize(
    ("X", "code"),
    [
        (ROWS[:, 0], "X.reshape(-1, 1)"),
        (da.from_array(ROWS[:, 0]), "X.reshape(-1, 1)"),
        ([1, 2, 3], "np.asarray(X).reshape(-1, 1)"),
        (pa.array(ROWS[:, 0]), "np.asarray(X).reshape(-1, 1)"),
        (FRAME.index, "X.to_frame()"),
        (zarr.array(ROWS[:, 0]), "np.asarray(X).reshape(-1, 1)"),
        (FRAME["a"], "X.to_frame()"),
        (FRAME.iloc[0], "X.to_frame().T"),
        (pl.Series(ROWS[:, 0]), "X.to_frame()"),
        (dd.from_pandas(FRAME)["a"], "X.to_frame()"),
        (ROWS.reshape(4, 3, 3), "X.reshape(4, -1)"),
        (ROWS.reshape(2, 2, 3, 3), "X.reshape(-1, 3)"),
        (list(ROWS.reshape(4, 3, 3)), "np.asarray(X).reshape(4, -1)"),
        (pandas.Series(list(ROWS)).to_numpy(), "np.stack(X)"),
        (FRAME.assign(v=list(ROWS)), "X['v']"),
        (pandas.Series(["[1, 2]", "[3, 4]"]), "[json.loads(row) for row in X]"),
        (FRAME.to_dict("records"), "pandas.DataFrame.from_records(X)"),
        (FRAME.to_records(index=False), "pandas.DataFrame.from_records(X)"),
        (FRAME.to_dict("list"), "pandas.DataFrame(X)"),
        ([scipy.sparse.csr_array(ROWS)] * 2, "scipy.sparse.vstack(X)"),
        (zip(*ROWS.T, strict=True), "list(X)"),
        (pl.LazyFrame(ROWS), "X.collect()"),
        (load_iris(), 'X["data"]'),
        (load_iris(return_X_y=True), "X[0]"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_following_the_advice_gives_rows(X, code):
    message = refusal(X)
    assert code in message
    assert ("reshape(-1, 1)" in message) == ("reshape(-1, 1)" in code)
    rows = eval(code, {"X": X, "np": np, "pandas": pandas, "scipy": scipy, "json": json})
    assert fastkm.kmeans(rows, 1).n_clusters == 1


@pytest.mark.parametrize(
    ("X", "words"),
    [
        ("rows.csv", "cluster_table"),
        (Path("rows.csv"), "cluster_table"),
        (FRAME.assign(kind="x"), "cluster_table"),
        (["red apples", "fast cars"], "cluster_documents"),
        (pl.Series(["red apples", "fast cars"]), "cluster_documents"),
        ([[1, 2], [3, 4], [5]], "row 0 has 2 values, and row 2 has 1"),
        (FRAME.to_numpy, "Call it"),
        (3, "first argument"),
        (None, "It is None"),
        ([], "empty"),
    ],
)
def test_other_input_is_named_for_what_it_is(X, words):
    message = refusal(X)
    assert words in message and "reshape" not in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"efort": "draft"}, "Did you mean 'effort'"),
        ({"effort": "drat"}, "Did you mean 'draft'"),
        ({"scale": "Standard"}, "Did you mean 'standard'"),
        ({"n_clusters": range(2, 5)}, "choose_k"),
        ({"n_clusters": ROWS}, r"data of shape \(12, 3\)"),
    ],
)
def test_mistaken_options(arguments, words):
    with pytest.raises(ValueError, match=words):
        fastkm.kmeans(ROWS, **arguments)


@pytest.mark.parametrize("kind", ["KMeans", "BalancedKMeans", "FuzzyCMeans", "MiniBatchKMeans"])
def test_the_advice_on_nan_names_the_estimators_that_can_ignore_it(kind):
    estimator = getattr(fastkm, kind)(1)
    with pytest.raises(ValueError, match='missing="ignore"') as refusal:
        estimator.fit([[1.0], [np.nan]])
    assert (f" {kind} " in str(refusal.value)) == ("missing" in estimator.get_params())
