"""Fits on a real cluster of two processes, on loopback."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from fastkm import KMeans, kmeans


@pytest.fixture(scope="module")
def client(start_cluster):
    with start_cluster() as client:
        yield client


def test_a_cluster_gives_the_fit_of_memory(client, blobs, assert_same_fit):
    X, weights = blobs(20_000), np.arange(20_000) % 3
    options = {"init": X[:6], "sample_weight": weights, "feature_weights": "std", "scale": "minmax", "max_iter": 6}
    expected = kmeans(X, 6, **options)
    assert_same_fit(kmeans(da.from_array(X, ((0, 7, *[1000] * 19, 993), 2)), 6, **options), expected)
    assert_same_fit(kmeans(dd.from_pandas(pd.DataFrame(X), npartitions=3), 6, **options), expected)


def test_rows_stay_on_the_workers_which_start_no_threads(client):
    X = da.random.default_rng(0).random((400_000, 16), chunks=(50_000, -1)).persist()

    def bytes_sent(dask_worker):
        return dask_worker.transfer_outgoing_bytes_total

    def has_thread_pool():
        from fastkm.kernels.threads import limits as threads

        return bool(threads._started)

    before = sum(client.run(bytes_sent).values())
    estimator = KMeans(4, init=np.eye(4, 16), max_iter=10).fit(X)
    # Dask may move a block to an idle worker, but ten passes do not move the data even once.
    assert sum(client.run(bytes_sent).values()) - before < X.nbytes
    assert not any(client.run(has_thread_pool).values())
    assert isinstance(estimator.labels_, da.Array)
    np.testing.assert_array_equal(np.bincount(estimator.labels_.compute()), estimator.cluster_sizes_)


def test_the_first_nan_is_named(client, blobs):
    X = blobs()
    X[[1234, 2999], 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1234, column 1"):
        kmeans(da.from_array(X, (100, -1)), 3)


def test_killing_a_worker_changes_nothing(client, blobs, assert_same_fit):
    X, killed = blobs(20_000), []

    def kill_the_busier_worker(progress):
        if progress.n_iter == 3:
            held = client.has_what()
            worker = max(held, key=lambda address: len(held[address]))
            assert any("fastkm-block" in str(key) for key in held[worker])
            killed.append(client.run(os.getpid)[worker])
            os.kill(killed[0], signal.SIGKILL)

    model = kmeans(da.from_array(X, (2500, -1)), 9, init=X[:9], tol=0, max_iter=8, callback=kill_the_busier_worker)
    assert killed and killed[0] not in client.run(os.getpid).values()
    assert_same_fit(model, kmeans(X, 9, init=X[:9], tol=0, max_iter=8))
