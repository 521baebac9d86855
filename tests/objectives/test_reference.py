"""Every objective, in every storage and dtype, against a naive Lloyd iteration. A new objective adds one row."""

import pickle
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from fastkm import kmeans, load
from fastkm.objectives.plain import PlainObjective
from fastkm.objectives.registry import METRICS
from tests import reference
from tests.embedding.process import run

from .test_geographic import EARTH_RADIUS, haversine

N, D, K = 1500, 6, 5
FEATURE_WEIGHTS = np.array([1, 0.5, 2, 0, 1, 3])


def mean(X, weights):
    return np.average(X, axis=0, weights=weights)


def unit(X):
    return X / np.sqrt((FEATURE_WEIGHTS * X * X).sum(axis=-1, keepdims=True))


def squares(X, centers):
    return reference.squared_distances(X, centers, FEATURE_WEIGHTS)


def with_gaps(X):
    """A tenth of the cells are missing, if the dtype has a NaN. The first rows stay whole, to start from."""
    is_missing = (np.random.default_rng(1).random(X.shape) < 0.1) & (np.arange(len(X)) >= K)[:, None]
    is_missing[:, [0, 1, 2, 4, 5]] &= is_missing.sum(axis=1, keepdims=True) == 1
    return np.where(is_missing, X.dtype.type("nan"), X) if X.dtype.kind == "f" else X


def present_mean(X, weights):
    return np.nansum(X * weights[:, None], axis=0) / (~np.isnan(X) * weights[:, None]).sum(axis=0)


def places(X):
    """Whole degrees on both sides of the date line."""
    latitude, longitude = X[:, 0] - X[:, 1] + (X[:, 2] - 200) // 2, X[:, 4] - X[:, 5] + (X[:, 2] - 200) // 2
    scale = 1 + np.abs(latitude).max() // 80
    return np.stack([latitude // scale, longitude // scale % 360 - 180], axis=1).astype(X.dtype)


def chords(X, centers):
    return (2 * EARTH_RADIUS * np.sin(haversine(X, centers) / (2 * EARTH_RADIUS))) ** 2


def mean_place(X, weights):
    latitude, longitude = np.radians(X.T)
    z, horizontal = mean(np.sin(latitude), weights), mean(np.cos(latitude) * np.exp(1j * longitude), weights)
    return np.degrees([np.arctan(z / abs(horizontal)), np.angle(horizontal)])


class Naive(NamedTuple):
    options: dict
    costs: Callable = squares  # [row, cluster]
    center: Callable = mean
    distance: Callable = np.sqrt
    takes_sparse: bool = True
    #: Turns the counts into rows that suit the objective.
    rows: Callable = np.asarray
    feature_weights: np.ndarray | None = FEATURE_WEIGHTS


OBJECTIVES = {
    "means": Naive({}),
    "spherical": Naive(
        {"metric": "cosine"},
        lambda X, centers: 1 - (unit(X) * FEATURE_WEIGHTS) @ unit(centers).T,
        lambda X, weights: unit(mean(unit(X), weights)),
        np.positive,
    ),
    "gaps": Naive(
        {"missing": "ignore"},
        lambda X, centers: np.nansum((X[:, None] - centers) ** 2 * FEATURE_WEIGHTS, axis=2),
        present_mean,
        takes_sparse=False,
        rows=with_gaps,
    ),
    "geographic": Naive(
        {"metric": "geographic"},
        chords,
        mean_place,
        lambda costs: 2 * EARTH_RADIUS * np.arcsin(np.sqrt(costs) / (2 * EARTH_RADIUS)),
        takes_sparse=False,
        rows=places,
        feature_weights=None,
    ),
    "plain": Naive({"metric": "plain"}, takes_sparse=False),
    "poisson": Naive(
        {"metric": "poisson"},
        lambda X, centers: special.kl_div(X[:, None], centers) @ FEATURE_WEIGHTS,
        distance=np.positive,
        takes_sparse=False,
    ),
}


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


STORAGES = {
    "dense": lambda X, _: X,
    "by column": lambda X, _: np.asfortranarray(X),
    "sparse": lambda X, _: sparse.csr_array(X),
    "disk": on_disk,
    "dask": lambda X, _: da.from_array(X, (400, -1)),
}


class Plain(PlainObjective):
    metric = "plain"


@pytest.fixture(scope="module", autouse=True)
def further_metrics():
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "poisson.py"))
    METRICS["plain"] = Plain()
    yield
    del METRICS["plain"], METRICS["poisson"]


@pytest.fixture(params=STORAGES)
def store(request, tmp_path, memory_plan, naive):
    if request.param == "sparse" and not naive.takes_sparse:
        with pytest.raises(ValueError, match="sparse"):
            kmeans(sparse.csr_array(naive.rows(counts("f8")[0])), 2, **naive.options)
        pytest.skip("it refuses sparse rows")
    if request.param == "disk":
        memory_plan(free_bytes=0, most_block_rows=400)
    return lambda X: STORAGES[request.param](X, tmp_path)


@pytest.fixture(params=OBJECTIVES)
def naive(request):
    return OBJECTIVES[request.param]


def counts(dtype, spread=1):
    """Groups of whole numbers, which every dtype holds exactly, and weights of which some are 0."""
    rng = np.random.default_rng(0)
    rates = 200 + spread * (np.eye(K, D + 1, 0)[:, [0, 1, 2, 6, 3, 4]] * 30 + rng.random((K, D)))
    return rng.poisson(rates[np.arange(N) % K]).astype(dtype), rng.integers(0, 4, N) * 0.7


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_a_fit_and_its_model_match_the_naive_ones(naive, store, dtype, tmp_path):
    X, weights = counts(dtype)
    X = naive.rows(X)
    stored, exact, start = store(X), X.astype(float), X[:K] + np.arange(K)[:, None] / 8
    model = kmeans(
        stored,
        K,
        init=start,
        max_iter=3,
        tol=0,
        sample_weight=weights,
        feature_weights=naive.feature_weights,
        **naive.options,
    )
    centers, labels, moved = start, np.full(N, -1), []
    for _ in range(3):
        before, labels = labels, naive.costs(exact, centers).argmin(axis=1)
        centers = np.array([naive.center(exact[labels == c], weights[labels == c]) for c in range(K)])
        moved.append(np.count_nonzero((labels != before) & (weights > 0)))
    assert_allclose(model.centers, centers, rtol=1e-6 if dtype == "f4" else 1e-12)
    assert [step.moved for step in model.history] == moved

    costs = naive.costs(exact, model.centers.astype(float))
    labels, tolerance = costs.argmin(axis=1), 1e-4 if dtype == "f4" else 1e-9
    assert_array_equal(np.asarray(model.labels), labels)
    assert_array_equal(model.cluster_sizes, np.bincount(labels))
    assert_allclose(model.cluster_inertia, np.bincount(labels, weights * costs.min(axis=1)), rtol=tolerance)
    assert model.score(stored, weights) == pytest.approx(-model.inertia)
    assert_allclose(np.asarray(model.transform(stored)), naive.distance(costs), rtol=tolerance)
    model.save(tmp_path / "model")
    for each in model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(np.asarray(each.predict(stored)), labels)


@pytest.mark.parametrize("effort", ["auto", "draft"])
def test_a_default_fit_finds_groups_that_lie_apart(naive, store, effort):
    X, _ = counts("f8", spread=30)
    model = kmeans(store(naive.rows(X)), K, effort=effort, random_state=0, **naive.options)
    assert reference.partition(model.labels) == reference.partition(np.arange(N) % K)


def test_infinity_is_refused(naive, store):
    X = naive.rows(counts("f8")[0])
    model = kmeans(X, 2, **naive.options)
    X[900, 1] = np.inf
    with pytest.raises(ValueError, match="row 900, column 1"):
        np.asarray(model.predict(store(X)))


def test_threads_change_no_bit(naive):
    X = np.tile(naive.rows(counts("f4")[0]), (150, 1))
    one, two = (kmeans(X, K, init=X[:K], max_iter=2, n_threads=count, **naive.options) for count in (1, 2))
    assert (one.centers.tobytes(), one.inertia) == (two.centers.tobytes(), two.inertia)


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_the_plain_assigner_is_safe_under_threads_and_fork(layer):
    code = """
        import multiprocessing, numba, numpy as np, fastkm
        from concurrent.futures import ThreadPoolExecutor
        from fastkm.objectives import plain, registry

        registry.METRICS["plain"] = plain.PlainObjective()
        X = np.random.default_rng(0).random((300_000, 4))

        def fit(_=None):
            return fastkm.kmeans(X, 8, init=X[:8], max_iter=2, metric="plain", n_threads=2).inertia

        found = {fit()}
        started = bool(numba.threading_layer()), multiprocessing.get_start_method(allow_none=True)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found |= set(pool.map_async(fit, [0]).get(100))
        with ThreadPoolExecutor(3) as threads:
            found |= set(threads.map(fit, range(6)))
        print((len(found), *started))
    """
    assert run(code, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2) == (1, True, None)
