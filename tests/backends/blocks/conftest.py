import contextlib

import numpy as np
import pytest
from distributed import Client, LocalCluster

from fastkm import kmeans


@pytest.fixture
def small_blocks(memory_plan):
    """Blocks of 700 rows. Tests that use it see no free memory either, unless they undo that."""
    memory_plan(free_bytes=0, most_block_rows=700)


@pytest.fixture
def blobs():
    def make(n=3000, d=5, dtype=np.float64, n_blobs=6, spread=2.0):
        rng = np.random.default_rng(0)
        means = rng.normal(scale=spread, size=(n_blobs, d))
        return (means[rng.integers(n_blobs, size=n)] + rng.normal(size=(n, d))).astype(dtype)

    return make


@pytest.fixture
def assert_same_fit():
    def check(model, expected):
        np.testing.assert_array_equal(np.asarray(model.labels), expected.labels)
        assert model.centers.dtype == expected.centers.dtype
        np.testing.assert_allclose(model.centers, expected.centers, rtol=1e-12)
        np.testing.assert_array_equal(model.cluster_sizes, expected.cluster_sizes)
        np.testing.assert_allclose(model.cluster_inertia, expected.cluster_inertia, rtol=1e-9)
        np.testing.assert_allclose(model.feature_weights, expected.feature_weights, rtol=1e-12)
        assert [step.moved for step in model.history] == [step.moved for step in expected.history]
        assert model.stop_reason == expected.stop_reason

    return check


@pytest.fixture(scope="session")
def start_cluster():
    """A context with a client of two worker processes, on loopback."""

    @contextlib.contextmanager
    def start():
        kmeans(np.eye(3), 2)
        with (
            LocalCluster(
                n_workers=2,
                threads_per_worker=2,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            ) as cluster,
            Client(cluster) as client,
        ):
            yield client

    return start
