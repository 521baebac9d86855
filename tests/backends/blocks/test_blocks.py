"""Every store of blocks must give the fit that memory gives."""

import functools
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

from fastkm import KMeans, dispersion_weights, kmeans
from fastkm.backends import open_source
from fastkm.backends.blocks.assigner import Step
from fastkm.backends.blocks.block import Binding
from fastkm.backends.blocks.disk import AssignerTracker
from fastkm.backends.blocks.points import BlockSource
from fastkm.backends.blocks.resident import ResidentBlock
from fastkm.core.memory import MemoryPlan
from fastkm.objectives.space import Space
from tests import reference


def as_memmap(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def as_hdf5(X, folder):
    return h5py.File(folder / "X.h5", "w").create_dataset("X", data=X)


def as_zarr(X, folder):
    return zarr.create_array(folder / "X.zarr", data=X, chunks=(max(1, len(X) // 2 - 1), X.shape[1]))


def as_ragged(X, _):
    n = len(X)
    return da.from_array(X, ((0, 1, n // 3, 0, n - 1 - n // 3, 0), 3))


def as_unknown_chunks(X, _):
    padded = da.from_array(np.concatenate([X[:2], X]), (((2, len(X) // 2, len(X) - len(X) // 2)), -1))
    return padded[da.arange(len(X) + 2, chunks=padded.chunks[:1]) >= 2]


def as_frame(X, _):
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x"), npartitions=3)
    return dd.concat([frame[frame["x0"] != frame["x0"]].dropna(), frame])


STORES = [as_memmap, as_hdf5, as_zarr, as_ragged, as_unknown_chunks, as_frame]
OPTIONS = [
    {},
    {"feature_weights": "mad", "scale": "standard"},
    {"feature_weights": [0, 1, 2, 3, 0.5], "scale": "minmax"},
    {"metric": "cosine", "feature_weights": "var"},
]


@pytest.fixture(params=STORES)
def store(request, tmp_path, small_blocks, memory_plan):
    if request.param not in (as_memmap, as_unknown_chunks):  # These two run without room to keep anything.
        memory_plan(most_block_rows=700)

    def make(X):
        stored = request.param(X, tmp_path)
        assert isinstance(open_source(stored), BlockSource)
        return stored

    return make


def patchy_weights(n):
    weights = np.random.default_rng(1).integers(0, 4, n) * 0.7
    weights[: n // 2 + 1] = 0  # Whole blocks, the first among them, have none.
    return weights


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_same_start_gives_the_same_fit(store, blobs, assert_same_fit, options, weighted):
    X = blobs()
    X[[5, 2900]] = 0
    options = options | {"init": X[10:17], "sample_weight": patchy_weights(len(X)) if weighted else None}
    assert_same_fit(kmeans(store(X), 7, max_iter=8, **options), kmeans(X, 7, max_iter=8, **options))


@pytest.mark.parametrize("n", [2000, 40_000])
def test_default_fit_finds_a_small_remote_cluster(store, blobs, n):
    X = blobs(n, spread=20)
    X[-3:] += 1e4
    model = kmeans(store(X), 7, random_state=0)
    assert reference.partition(model.labels) == reference.partition(kmeans(X, 7, random_state=0).labels)
    assert model.cluster_sizes.min() == 3


def test_empty_clusters_are_repaired_alike(store, blobs, assert_same_fit):
    X = blobs()
    options = {"init": np.concatenate([X[:3], X[:3] + 1e3]), "max_iter": 5}
    assert_same_fit(kmeans(store(X), 6, **options), kmeans(X, 6, **options))


@pytest.mark.parametrize("change", [lambda X: X * 1e160, lambda X: X * 1e-170, lambda X: X + 1.7e9])
def test_extreme_numbers_keep_the_partition(store, blobs, change):
    X = blobs(spread=20)
    expected = kmeans(X, 6, random_state=0)
    model = kmeans(store(change(X)), 6, init=change(expected.centers))
    np.testing.assert_array_equal(np.asarray(model.labels), expected.labels)


def test_a_model_takes_blocks(store, blobs):
    X = blobs()
    stored, weights = store(X), patchy_weights(len(X))
    model = kmeans(X, 4, random_state=0, feature_weights="std")
    np.testing.assert_array_equal(np.asarray(model.predict(stored)), model.labels)
    np.testing.assert_allclose(np.asarray(model.transform(stored)), model.transform(X))
    np.testing.assert_allclose(np.asarray(model.membership(stored)), model.membership(X))
    assert model.score(stored, weights) == pytest.approx(model.score(X, weights))
    np.testing.assert_allclose(dispersion_weights(stored, "mad"), dispersion_weights(X, "mad"))


def test_errors_name_the_first_bad_row_of_the_whole_data(store, blobs):
    X = blobs()
    model = kmeans(X, 3)
    X[1700, 2] = np.nan
    stored = store(X)
    with pytest.raises(ValueError, match="NaN at row 1700, column 2"):
        kmeans(stored, 3)
    with pytest.raises(ValueError, match="NaN at row 1700, column 2"):
        np.asarray(model.predict(stored))


def test_bad_weights_are_refused(store, blobs):
    stored, weights = store(blobs()), np.ones(3000)
    weights[[1700, 2999]] = -1
    for bad, message in (weights, "-1.0 for row 1700"), (weights[1:], "each row"), (0, "all weights are zero"):
        with pytest.raises(ValueError, match=message):
            kmeans(stored, 3, sample_weight=bad)


def test_a_memmap_with_room_is_fitted_in_memory(blobs, tmp_path):
    assert not isinstance(open_source(as_memmap(blobs(), tmp_path)), BlockSource)


@pytest.mark.parametrize(
    "view", [np.asarray, lambda X: X[::-2, 1:], lambda X: X[5:].T.T], ids=["plain", "strided", "offset"]
)
@pytest.mark.parametrize("layout", [np.asfortranarray, lambda X: X.astype(">f8")], ids=["fortran", "big-endian"])
def test_views_of_memmaps_stay_on_disk(blobs, tmp_path, small_blocks, assert_same_fit, view, layout):
    X, stored = view(blobs()), view(as_memmap(layout(blobs()), tmp_path))
    assert isinstance(open_source(stored), BlockSource)
    assert_same_fit(kmeans(stored, 4, init=X[:4]), kmeans(X, 4, init=X[:4]))


@pytest.mark.parametrize("mode", ["c", "r+"])
def test_unsaved_changes_to_a_memmap_survive(blobs, tmp_path, small_blocks, mode):
    stored = np.load(as_memmap(blobs(), tmp_path).filename, mmap_mode=mode)
    stored += 1
    kmeans(stored, 4)
    np.testing.assert_array_equal(stored, blobs() + 1)


def test_slices_are_all_that_is_asked_of_an_array(blobs, small_blocks, assert_same_fit):
    X, asked = blobs(), []

    class Rows:
        shape = X.shape

        def __getitem__(self, rows):
            asked.append(rows.stop - rows.start)
            return X[rows]

    assert_same_fit(kmeans(Rows(), 4, init=X[:4]), kmeans(X, 4, init=X[:4]))
    assert max(asked) == 700


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
@pytest.mark.parametrize("gathered_bytes", [0, 1 << 25])
def test_many_chunks_and_weights_in_other_chunks(blobs, assert_same_fit, monkeypatch, scheduler, gathered_bytes):
    monkeypatch.setattr("fastkm.backends.blocks.dask.GATHERED_BYTES", gathered_bytes)
    X, weights = blobs(), patchy_weights(3000)
    with dask.config.set(scheduler=scheduler, num_workers=4):
        model = kmeans(da.from_array(X, (75, -1)), 5, init=X[:5], max_iter=4, sample_weight=da.from_array(weights, 999))
    assert_same_fit(model, kmeans(X, 5, init=X[:5], max_iter=4, sample_weight=weights))


def test_the_estimator_gives_dask_arrays_in_the_chunks_of_the_rows(blobs):
    stored = as_ragged(blobs(), None)
    estimator = KMeans(3, random_state=0).fit(stored)
    for result in estimator.labels_, estimator.predict(stored), estimator.transform(stored):
        assert isinstance(result, da.Array)
        assert result.chunks[0] == stored.chunks[0]


def test_dataframes_keep_their_names_and_refuse_what_is_no_number(blobs):
    frame = pd.DataFrame(blobs(d=2), columns=["a", "b"]).assign(c=pd.array(np.arange(3000) % 3, "Int64"))
    stored, options = dd.from_pandas(frame, npartitions=3), {"feature_weights": {"b": 4}, "init": frame[:3]}
    estimator = KMeans(3, **options).fit(stored, sample_weight=stored["c"])
    assert list(estimator.feature_names_in_) == ["a", "b", "c"]
    expected = KMeans(3, **options).fit_predict(frame, sample_weight=frame["c"])
    np.testing.assert_array_equal(estimator.predict(stored).compute(), expected)
    with pytest.raises(ValueError, match=r"column 3 \('text'\)"):
        kmeans(stored.assign(text="x"), 3)
    frame.loc[2500, "c"] = pd.NA
    with pytest.raises(ValueError, match=r"row 2500, column 2 \('c'\)"):
        kmeans(dd.from_pandas(frame, npartitions=3), 3)


@pytest.mark.parametrize(("X", "message"), [(da.ones(5), "2D array"), (da.ones((0, 2)), "0 sample")])
def test_dask_arrays_of_the_wrong_shape_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        kmeans(X, 1)


def test_a_step_may_be_repeated_or_moved_to_a_copy_of_the_block(blobs):
    X = blobs()
    space = kmeans(X, 4).space
    first, second = space.internal(X[:4]), space.internal(X[4:8])
    block = ResidentBlock(X, None, 0, None)
    block.bind(Binding.new(space, "auto"))
    block.totals_at(Step("run", 0, None, first))
    expected = [np.array(part) for part in block.totals_at(Step("run", 1, first, second)).means(second, space)]
    moved = pickle.loads(pickle.dumps(block))
    moved.bind(Binding.new(space, "auto"))
    for again in block, moved:
        means, *summary = again.totals_at(Step("run", 1, first, second)).means(second, space)
        np.testing.assert_array_equal(means, expected[0])
        np.testing.assert_allclose(summary, expected[1:])
        assert summary[1] == np.count_nonzero(reference.nearest(X, X[:4]) != reference.nearest(X, X[4:8]))


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"sample_weight": patchy_weights(3000)}])
@pytest.mark.parametrize(("d", "row_bytes"), [(3, 99), (9, 1), (9, 5), (80, 1), (80, 9), (80, 999)])
def test_blocks_keep_what_there_is_room_for(
    blobs, tmp_path, small_blocks, memory_plan, assert_same_fit, options, d, row_bytes
):
    X = blobs(d=d, spread=0.3)
    X[7] = 0
    source = open_source(as_memmap(X, tmp_path), options.get("sample_weight"))
    points = functools.partial(source.bind, Space(np.ones(d)), "auto")
    amounts = range(0, 10**9, 2 * len(X))
    least = next(free for free in amounts if isinstance(points(MemoryPlan(free)).tracker(40), AssignerTracker))
    memory_plan(free_bytes=least + 2 * len(X) * (row_bytes + 8 * len(options) * 2), most_block_rows=700)
    model = kmeans(source, 40, init=X[-40:], **options)
    assert isinstance(model.bind(source).tracker(40), AssignerTracker)
    assert_same_fit(model, kmeans(X, 40, init=X[-40:], **options))
