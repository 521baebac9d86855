"""Prepared centres are reused, and never outlive an edit. `nearest` equals a naive sort in every storage."""

import copy
import dataclasses
import os
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastkm import KMeans, Model, kmeans
from fastkm.backends import prepared
from fastkm.models.tracking import TrackedCenters
from fastkm.objectives.plain import PlainObjective
from fastkm.objectives.space import Space
from tests import reference
from tests.embedding.process import run

CENTERS = np.random.default_rng(0).normal(size=(300, 20))
ROWS = CENTERS[:40] + 0.01


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(name) or function(*arguments))
    return calls


def assigned(centers):
    model = Model.from_centers(CENTERS)
    model.centers = centers
    return model


MODELS = {
    "from centres": lambda: Model.from_centers(CENTERS),
    "fitted": lambda: KMeans(300, init=CENTERS).fit(CENTERS),
    "unpickled": lambda: pickle.loads(pickle.dumps(Model.from_centers(CENTERS), 5)),
    "copied": lambda: copy.deepcopy(Model.from_centers(CENTERS)),
    "assigned a view": lambda: assigned(CENTERS.copy()[:200]),
    "assigned columns": lambda: assigned(np.asfortranarray(CENTERS)),
}
HANDLES = {
    "array": lambda centers: lambda: centers,
    "view": lambda centers: lambda view=centers[:5][:2]: view,
    "memoryview": lambda centers: partial(np.asarray, memoryview(centers)),
    "dlpack": lambda centers: partial(np.asarray, np.from_dlpack(centers)),
    "weak reference": weakref.ref,
}


@pytest.mark.parametrize("kind", MODELS)
def test_centres_that_nobody_holds_are_neither_compared_nor_encoded_again(kind, monkeypatch):
    model = MODELS[kind]()
    assert model.centers[0, 0] == CENTERS[0, 0]
    model.predict(ROWS)
    calls = count_calls(monkeypatch, TrackedCenters, "equal"), count_calls(monkeypatch, prepared, "encode_centers")
    assert_array_equal(model.predict(ROWS), range(40))
    assert_array_equal(copy.copy(model).nearest(ROWS, 2)[0][:, 0], range(40))
    assert model.n_clusters_ > 40 and calls == ([], [])


@pytest.mark.parametrize("handle", HANDLES)
@pytest.mark.parametrize("kind", MODELS)
def test_an_edit_through_any_handle_is_noticed(kind, handle):
    model = MODELS[kind]()
    twin, reach = copy.copy(model), HANDLES[handle](model.centers)
    if not reach().flags.writeable:
        pytest.skip("This NumPy imports tensors as read-only.")
    for expected in [0, 1], [1, 0]:
        for user in model, model, twin:
            assert user.predict(ROWS)[:2].tolist() == expected
        reach()[:2] = reach()[[1, 0]]
    del reach
    assert model.predict(ROWS)[:2].tolist() == twin.predict(ROWS)[:2].tolist() == [0, 1]
    model.centers[:2] = model.centers[[1, 0]]
    assert twin.predict(ROWS)[:2].tolist() == model.predict(ROWS)[:2].tolist() == [1, 0]


@pytest.mark.parametrize("owner", [np.array, lambda values: np.frombuffer(bytearray(values.tobytes())).reshape(-1, 20)])
def test_an_edit_of_the_array_behind_assigned_centres_is_noticed(owner):
    behind = owner(CENTERS)
    model = assigned(behind[:100])
    replaced = dataclasses.replace(model)
    assert model.predict(ROWS)[0] == model.predict(ROWS)[0] == replaced.predict(ROWS)[0] == 0
    behind[:2] = behind[[1, 0]]
    assert model.predict(ROWS)[0] == replaced.predict(ROWS)[0] == 1


def test_a_model_from_centres_has_its_own_copy():
    assert not np.shares_memory(Model.from_centers(CENTERS).centers, CENTERS)


def test_the_last_value_of_large_centres_is_compared():
    model = Model.from_centers(np.zeros((1001, 201)))
    centers, row = model.centers, np.eye(1, 201, 200)
    assert model.predict(row) == 0
    centers[-1, -1] = 1
    assert model.predict(row) == 1000


def test_threads_that_predict_never_hide_an_edit():
    model, is_done = Model.from_centers(CENTERS), []

    def serve():
        while not is_done:
            assert_array_equal(model.predict(ROWS)[2:], range(2, 40))

    with ThreadPoolExecutor(3) as pool:
        servers = [pool.submit(serve) for _ in range(3)]
        try:
            for turn in range(60):
                model.centers[:2] = CENTERS[[turn % 2, 1 - turn % 2]]
                assert model.predict(ROWS)[0] == turn % 2
        finally:
            is_done.append(True)
    for server in servers:
        server.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
def test_a_forked_child_uses_the_prepared_centres_and_edits_its_own():
    code = """
        import os, numpy as np, fastkm

        centers = np.random.default_rng(0).random((3000, 64))
        model = fastkm.Model.from_centers(centers)
        model.predict(centers[:20])
        if (child := os.fork()) == 0:
            before = model.predict(centers[:20])[0]
            model.centers[:2] = centers[[1, 0]]
            os._exit(int((before, model.predict(centers[:20])[0]) != (0, 1)))
        print((os.waitpid(child, 0)[1], int(model.predict(centers[:20])[0])))
    """
    assert run(code) == (0, 0)


def test_prepared_centres_are_not_stored():
    model = Model.from_centers(CENTERS)
    before = pickle.dumps(model)
    model.nearest(ROWS, 2)
    assert pickle.dumps(model) == before


class OnDisk:
    def __init__(self, X):
        self.X, self.shape, self.dtype = X, X.shape, X.dtype

    def __getitem__(self, index):
        return self.X[index]


STORAGES = {"dense": np.asarray, "sparse": csr_array, "disk": OnDisk, "dask": lambda X: da.from_array(X, (250, -1))}


@pytest.mark.parametrize("m", [1, 5, 40])
@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"feature_weights": "std", "scale": "minmax"}], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", STORAGES)
def test_nearest_is_the_start_of_the_sorted_transform(storage, dtype, options, m):
    X = np.random.default_rng(0).normal(size=(700, 6)).astype(dtype)
    X[5] = 0
    model = kmeans(X, 40, init=X[10:50], max_iter=1, **options)
    model = dataclasses.replace(model, centers=model.centers[np.r_[:39, 3]])
    labels, distances = model.nearest(STORAGES[storage](X), m)
    assert isinstance(labels, da.Array) == isinstance(distances, da.Array) == (storage == "dask")
    assert (labels.dtype, distances.dtype) == (np.int32, dtype)
    table = model.transform(X.astype(np.float64))
    assert_array_equal(np.asarray(labels), table.argsort(kind="stable")[:, :m])
    assert_allclose(np.asarray(distances), np.sort(table)[:, :m], rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_nearest_among_centres_of_any_size(size):
    labels, distances = Model.from_centers(CENTERS * size).nearest(ROWS * size, 3)
    squares = reference.squared_distances(ROWS, CENTERS)
    assert_array_equal(labels, squares.argsort()[:, :3])
    assert_allclose(distances / size, np.sqrt(np.sort(squares)[:, :3]))


def manhattan(x, center, weights):
    total = 0.0
    for j in range(len(x)):
        total += abs(x[j] - center[j])
    return total


def test_an_objective_with_its_own_distance_has_nearest():
    class Manhattan(PlainObjective):
        distance = staticmethod(manhattan)

    model, rows = Model(CENTERS, Space(np.ones(20), objective=Manhattan()), None), ROWS + 1
    order = np.abs(rows[:, None] - CENTERS).sum(axis=2).argsort()
    assert_array_equal(model.nearest(rows, 3)[0], order[:, :3])
    assert_array_equal(model.predict(rows), order[:, 0])


@pytest.mark.parametrize("m", [0, 301, 1.5, True])
def test_a_bad_m_is_refused(m):
    with pytest.raises(ValueError, match=f"Expected m to be .*; got {m}"):
        Model.from_centers(CENTERS).nearest(ROWS, m)


@pytest.mark.parametrize("k", [1, 300])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_is_refused(k, value):
    model, rows = Model.from_centers(CENTERS[:k], feature_weights=[0] + [1] * 19), np.tile(ROWS, (10, 1))
    rows[3, 0] = value
    for use in model.predict, model.nearest, lambda X: model.nearest(X, k):
        with pytest.raises(ValueError, match="at row 3, column 0"):
            use(rows)


@pytest.mark.slow
@pytest.mark.parametrize(("d", "k"), [(2, 3), (3, 3000), (12, 600), (300, 5), (64, 1024), (300, 1024)])
def test_nothing_compiles_after_warmup(d, k):
    code = f"""
        import numpy as np, fastkm
        from scipy.sparse import csr_array
        from tests.cli.test_warmup import compiled_versions

        rng = np.random.default_rng(0)
        X = rng.normal(size=(250_000, 4)).astype("f4") @ rng.normal(size=(4, {d})).astype("f4")
        model = fastkm.Model.from_centers(X[:{k}])
        model.warmup()
        before, held = compiled_versions(), model.centers
        for n in 1, 3, 40, 600, 5000, len(X):
            model.predict(X[:n])
            for rows in X[: min(n, 5000)].astype("f8"), np.asfortranarray(X[: min(n, 5000)]):
                model.predict(rows), model.nearest(rows), model.nearest(rows, 2)
        for dtype in "f4", "f8":
            model.predict(csr_array(X[:3].astype(dtype))), model.predict(csr_array(X[:2000].astype(dtype)))
        print(sorted(compiled_versions().items() - before.items()))
    """
    assert run(code) == []
