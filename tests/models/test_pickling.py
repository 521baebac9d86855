import copy
import io
import pickle

import dask.array as da
import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastkm import KMeans, MiniBatchKMeans, Model, kmeans
from fastkm.text.documents import cluster_documents
from tests.fixtures.stored import TEXTS, X, build, observe

PUBLIC = {"fastkm.Model", "fastkm.KMeans", "fastkm.MiniBatchKMeans", "fastkm.text.DocumentClusters"}
FITS = pytest.mark.parametrize(
    "fit",
    [lambda X: kmeans(X, 3), lambda X: KMeans(3).fit(X), lambda X: MiniBatchKMeans(3).fit(X).partial_fit(X)],
    ids=["model", "estimator", "stream"],
)


def names_in(content):
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(content)).load()
    return names


def repickled(stored):
    return pickle.loads(pickle.dumps(stored))


class Tagged(KMeans):
    def __init__(self, n_clusters=3, tag="mine"):
        super().__init__(n_clusters)
        self.tag = tag


class TaggedModel(Model):
    pass


def test_a_pickle_names_only_public_classes():
    assert {name for name in names_in(pickle.dumps(build())) if not name.startswith("numpy")} == PUBLIC


@pytest.mark.parametrize("duplicate", [repickled, copy.copy, copy.deepcopy])
def test_a_duplicate_behaves_as_the_original(duplicate):
    for stored in build().values():
        if isinstance(stored, KMeans) and not hasattr(stored, "model_"):
            stored.random_state = 0
        # The duplicate goes first, so that its next batch would show in the original.
        np.testing.assert_equal(observe(duplicate(stored)), observe(stored))


def test_a_newer_version_is_refused():
    for stored in build().values():
        with pytest.raises(ValueError, match="newer pickle version 2.*upgrade"):
            copy.copy(stored).__setstate__(stored.__getstate__() | {"fastkm_pickle_version": 2})


@FITS
def test_a_pickle_without_labels_is_small(fit):
    fitted = fit(np.random.default_rng(0).random((50_000, 2)))
    assert len(pickle.dumps(fitted)) > 200_000
    del fitted.labels_
    assert len(pickle.dumps(fitted)) < 5000
    assert getattr(repickled(fitted), "labels_", None) is None


def test_documents_without_labels_are_small():
    clusters = cluster_documents(TEXTS * 2000, 2, random_state=0)
    del clusters.model.labels_
    assert len(pickle.dumps(clusters)) < 5000


def test_deleted_labels_return_with_the_next_fit():
    fitted = KMeans(3).fit(X)
    del fitted.labels_
    assert not hasattr(fitted, "labels_")
    assert_array_equal(fitted.fit(X).labels_, fitted.predict(X))


@FITS
def test_a_pickle_of_a_dask_fit_holds_no_data(fit):
    rows = np.random.default_rng(0).random((5000, 4))
    fitted = fit(da.from_array(rows, (2500, 4)))
    content = pickle.dumps(fitted)
    assert len(content) < 5000 and b"dask" not in content
    assert pickle.loads(content).labels_ is None
    for kept in fitted, copy.copy(fitted), copy.deepcopy(fitted):
        assert_array_equal(kept.labels_.compute(), pickle.loads(content).predict(rows))


def test_a_start_that_was_cut_from_a_dask_array_brings_no_graph():
    rows = da.from_array(X, (30, 3))
    content = pickle.dumps(KMeans(3, init=rows[:3]).fit(rows))
    assert b"dask" not in content
    assert_array_equal(pickle.loads(content).init, X[:3])


@pytest.mark.parametrize("duplicate", [repickled, copy.deepcopy])
@pytest.mark.parametrize("make", [lambda: Tagged().fit(X), Tagged, lambda: TaggedModel.from_centers(X[:2])])
def test_subclasses_and_added_attributes_stay(duplicate, make):
    original = make()
    original.tag, original.itself = "changed", original
    result = duplicate(original)
    assert (type(result), result.tag) == (type(original), "changed") and result.itself is result


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_a_stream_that_is_pickled_after_each_batch_takes_the_same_steps(kind):
    batches = np.random.default_rng(0).random((30, 12, 2), np.float32)
    start = np.array([[0, 0], [1, 1], [0, 1], [50, 50]], np.float32)
    steady, interrupted = kind(4, init=start, random_state=0), kind(4, init=start, random_state=0)
    for batch in batches:
        steady.partial_fit(batch)
        interrupted = repickled(interrupted.partial_fit(batch))
        assert_array_equal(interrupted.cluster_centers_, steady.cluster_centers_)


def test_joblib_may_map_the_arrays_read_only(tmp_path):
    fitted = KMeans(3, scale="standard").fit(X).partial_fit(X)
    joblib.dump(fitted, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.predict(X), fitted.labels_)
    assert_array_equal(loaded.partial_fit(X + 1).centers, fitted.partial_fit(X + 1).centers)
