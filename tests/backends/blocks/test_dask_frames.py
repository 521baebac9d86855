"""Weights and labels belong to their rows, however Dask plans a frame."""

import contextlib
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from fastkm import kmeans

KEYS = pd.DataFrame({"key": range(50), "other": range(50)})
START = [[0.0], [10.0]]
SHUFFLES = {
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(KEYS, npartitions=4), on="key", broadcast=False),
    "chosen method": lambda frame: frame.shuffle("key", shuffle_method=dask.utils.get_default_shuffle_method()),
    "optimized": lambda frame: frame.shuffle("key").optimize(),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((3000, 6)), columns=list("xywabc"))
    return table.assign(x=table.x + 10 * rng.integers(2, size=3000), w=table.x**4, key=rng.integers(50, size=3000))


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    for i in range(6):
        table[500 * i : 500 * (i + 1)].to_parquet(folder / f"{i}.parquet")
    return folder


@pytest.fixture(scope="module", params=["threads", "cluster"])
def scheduler(request, start_cluster):
    with start_cluster() if request.param == "cluster" else dask.config.set(num_workers=4):
        yield


@contextlib.contextmanager
def no_warning():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*Dask shuffle")
        yield


def test_some_columns_of_several_files(scheduler, table, folder, assert_same_fit):
    frame, weights = dd.read_parquet(folder, columns=["x", "y"]), dd.read_parquet(folder).w
    start = table[["x", "y"]][:3]
    with no_warning():
        model = kmeans(frame, 3, init=start, sample_weight=weights, max_iter=3)
    expected = kmeans(table[["x", "y"]], 3, init=start, sample_weight=table.w, max_iter=3)
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(frame.assign(label=model.labels).compute().label, expected.labels)


def test_labels_can_join_a_frame_with_empty_partitions(scheduler, table):
    frame = dd.from_pandas(table.assign(row=range(3000)), npartitions=6).query("row >= 1200")[["x"]]
    labelled = frame.assign(label=kmeans(frame, 2, init=START).labels).compute()
    np.testing.assert_array_equal(labelled.label, labelled.x > 5)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_shuffle_keeps_weights_with_their_rows_and_labels_in_one_order(scheduler, table, folder, shuffle):
    frame = SHUFFLES[shuffle](dd.read_parquet(folder))
    with pytest.warns(UserWarning, match=r"X comes from a Dask shuffle.*persist\(\)"):
        model = kmeans(frame[["x"]], 2, init=START, sample_weight=frame.w)
    np.testing.assert_allclose(model.centers, kmeans(table[["x"]], 2, init=START, sample_weight=table.w).centers)
    labels = model.labels.compute()
    assert labels.sum() == (table.x > 5).sum()
    for _ in range(2):
        np.testing.assert_array_equal(model.labels.compute(), labels)


@pytest.mark.parametrize("shuffle", ["set_index", "sort_values", "shuffle", "merge"])
def test_labels_and_an_array_of_weights_match_a_persisted_shuffle(scheduler, table, folder, shuffle):
    frame = SHUFFLES[shuffle](dd.read_parquet(folder)).persist()
    with no_warning():
        model = kmeans(frame[["x"]], 2, init=START, sample_weight=frame.w.compute().to_numpy())
    np.testing.assert_allclose(model.centers, kmeans(table[["x"]], 2, init=START, sample_weight=table.w).centers)
    labelled = frame.assign(label=model.labels).compute()
    np.testing.assert_array_equal(labelled.label, labelled.x > 5)


@pytest.mark.filterwarnings("ignore:X comes from a Dask shuffle")
def test_labels_follow_an_order_without_ties(scheduler, table, folder):
    model = kmeans(dd.read_parquet(folder).sort_values("y")[["x"]], 2, init=START)
    np.testing.assert_array_equal(model.labels.compute(), table.sort_values("y").x > 5)
