"""Work that is too large is refused at once, with the size that it needs. Huge inputs here take no memory."""

import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from fastkm import kmeans, kmeans_plusplus
from fastkm.backends import open_source
from fastkm.backends.dense import points as dense
from fastkm.backends.dense.points import DenseSource
from fastkm.core import memory
from fastkm.objectives.registry import METRICS
from fastkm.objectives.space import Space
from tests import reference
from tests.cases import Z, blobs
from tests.embedding.process import run


def repeated(n, d):
    return np.broadcast_to(np.ones(d, np.float32), (n, d))


@pytest.fixture
def two_gigabytes(monkeypatch):
    """That much is free, and no row may be read."""
    monkeypatch.setattr(memory, "free_bytes", lambda: 2 * 10**9)
    monkeypatch.setattr(DenseSource, "moments", lambda *_: pytest.fail("read the rows"))


@pytest.mark.parametrize("fit", [kmeans, kmeans_plusplus])
@pytest.mark.parametrize(
    ("shape", "k", "message"),
    [
        ((2**31, 2), 2, "at most 2,000,000,000 rows in memory; got 2,147,483,648"),
        ((3, 2**20 + 1), 2, "at most 1,048,576 features; got 1,048,577"),
        ((10**9, 8), 2, "needs about 20.0 GB of memory, but 2.0 GB are free. Fit a sample"),
        ((10**5, 10**5), 10**5, r"needs about [\d,.]+ GB of memory, but 2.0 GB are free. Use fewer clusters"),
    ],
)
def test_a_fit_is_refused_before_a_row_is_read(two_gigabytes, fit, shape, k, message):
    with pytest.raises(MemoryError, match=message) as caught:
        fit(repeated(*shape), k)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("method", ["transform", "membership"])
def test_a_table_that_cannot_fit_is_refused(method):
    model = kmeans(Z, 1000, init=Z)
    with pytest.raises(MemoryError, match="1,000,000,000 rows by 1,000 clusters needs about 4,000.0 GB"):
        getattr(model, method)(repeated(10**9, 2))


def test_the_refusal_of_nearest_counts_labels_and_distances():
    with pytest.raises(MemoryError, match="needs about 1,600.0 GB"):
        kmeans(Z, 1000, init=Z).nearest(repeated(10**9, 2), 100)


def test_predict_keeps_the_limit_on_rows():
    with pytest.raises(ValueError, match="at most 2,000,000,000 rows"):
        kmeans(Z, 2).predict(repeated(2**31, 2))


@pytest.mark.slow
@pytest.mark.parametrize(("d", "container"), [(2**20, np.asarray), (2**20 + 1, sparse.csr_array)])
def test_the_widest_rows_are_labelled_exactly(d, container):
    X = blobs(12, d, 1).astype(np.float32)
    model = kmeans(container(X), 3, effort="plain", random_state=0)
    np.testing.assert_array_equal(model.labels, reference.nearest(X, model.centers))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
def test_a_fit_in_little_memory_does_without_its_copies():
    code = """
        import resource, numpy as np, psutil, fastkm
        X = np.random.default_rng(0).random((1_000_000, 40), np.float32)
        options = {"init": X[:3], "max_iter": 2}
        roomy = fastkm.kmeans(X, 3, **options).labels
        cap = psutil.Process().memory_info().data + 60_000_000
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        print(np.array_equal(fastkm.kmeans(X, 3, **options).labels, roomy))
    """
    assert run(code)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_converting_centres_makes_one_array(metric, dtype):
    space, centers = Space(np.ones(8000), objective=METRICS[metric], dtype=dtype), blobs(100, 8000, 1)
    expected = centers / np.linalg.norm(centers, axis=1, keepdims=True) if metric == "cosine" else centers
    np.testing.assert_allclose(space.project_centers(centers), expected.astype(dtype), rtol=1e-14)
    for convert in space.internal, space.project_centers, space.external:
        tracemalloc.start()
        result = convert(centers)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.1 * result.nbytes


def test_a_search_holds_few_copies_of_wide_centres():
    X, k = blobs(1600, 600, 100).astype(np.float32), 200
    kmeans(X, k, random_state=0)  # Compiling allocates too.
    tracemalloc.start()
    kmeans(X, k, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + 10 * 8 * k * X.shape[1]


def test_the_sample_of_a_search_is_gone_before_the_finish_on_all_rows():
    X, held = blobs(40_000, 300, 60).astype(np.float32), []

    def note(_):
        copies_of_rows = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, dense.__file__)])
        held.append(sum(trace.size for trace in copies_of_rows.traces))
        return True

    tracemalloc.start()
    sample = open_source(X).bind(Space(np.ones(300))).rows(np.arange(8000))
    note(None)
    del sample
    kmeans(X, 60, random_state=0, callback=note)
    tracemalloc.stop()
    assert held[0] > 0.15 * X.nbytes and held[1] < 0.01 * X.nbytes
