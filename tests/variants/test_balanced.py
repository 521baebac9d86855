"""Limits on the clusters' sizes, against SciPy's exact solvers."""

import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_iris

from fastkm import BalancedKMeans, KMeans, load, summarize
from fastkm.fitting.balancing.rounding import round_flows
from fastkm.variants import balanced
from tests import reference
from tests.estimators.test_estimator import checks_with_status

KINDS = {
    "noise": lambda rng, n, d: rng.normal(size=(n, d)),
    "ties": lambda rng, n, d: rng.integers(0, 3, (n, d)).astype(float),
    "one value": lambda rng, n, d: np.ones((n, d)),
    "uneven groups": lambda rng, n, d: (
        rng.normal(size=(n, d)) + 100 * rng.normal(size=(5, d))[rng.geometric(0.5, n) % 5]
    ),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
}


def least_cost(costs, lows, highs, weights):
    """Of the linear programme in which rows may be split. With weights of 1, that gains nothing."""
    n, k = costs.shape
    rows, sizes = sparse.kron(sparse.eye(n), np.ones((1, k))), sparse.kron(np.ones((1, n)), sparse.eye(k))
    return linprog(costs.ravel(), sparse.vstack([sizes, -sizes]), np.r_[highs, -lows], rows, weights).fun


def assert_optimal(costs, labels, prices, lows, highs, weights=None):
    """The conditions of complementary slackness, which prove an assignment optimal at any size."""
    weights = np.ones(len(costs)) if weights is None else weights
    slack = 0 if set(weights) <= {0, 1} else weights.max() * (1 + 1e-9)
    sizes, priced = np.bincount(labels, weights, len(prices)), costs + prices
    assert (lows - slack <= sizes).all() and (sizes <= highs + slack).all()
    assert (sizes >= highs - slack)[prices > 0].all() and (sizes <= lows + slack)[prices < 0].all()
    own = priced[np.arange(len(labels)), labels]
    assert (own - priced.min(axis=1) <= 1e-9 * (np.abs(own) + np.abs(prices).max())).all()


def random_limits(rng, total, k):
    sizes = np.floor(rng.dirichlet(np.full(k, 3)) * total)
    sizes[0] += np.floor(total) - sizes.sum()
    slack = rng.choice([0, 0.1, 1, 5]) * total / k
    return np.maximum(sizes - np.floor(slack * rng.random(k)), 0), sizes + np.ceil(slack * rng.random(k) + total % 1)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32), n=st.integers(9, 150), d=st.integers(1, 5), k=st.integers(1, 9), weighted=st.booleans()
)
def test_the_cost_is_the_least_for_the_centres(kind, seed, n, d, k, weighted):
    rng = np.random.default_rng(seed)
    X, weights = KINDS[kind](rng, n, d), rng.lognormal(size=n) * (rng.random(n) < 0.9) if weighted else np.ones(n)
    lows, highs = random_limits(rng, weights.sum(), k)
    fitted = BalancedKMeans(k, size_min=lows, size_max=highs, random_state=seed % 100).fit(X, sample_weight=weights)
    costs = reference.squared_distances(X, fitted.cluster_centers_)
    assert_optimal(costs, fitted.labels_, fitted.prices_, lows, highs, weights)
    assert fitted.inertia_ == pytest.approx(weights @ costs[np.arange(n), fitted.labels_], abs=1e-9)
    # With weights, the labels round the programme's solution, whose cost is the value of the prices.
    limits = np.where(fitted.prices_ > 0, highs, lows)
    dual = weights @ (costs + fitted.prices_).min(axis=1) - fitted.prices_ @ limits
    assert (dual if weighted else fitted.inertia_) == pytest.approx(least_cost(costs, lows, highs, weights), abs=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d", "k"), [(40_001, 3, 30), (450, 4, 150)])
def test_the_prices_prove_large_assignments_optimal(kind, n, d, k):
    X = KINDS[kind](np.random.default_rng(1), n, d)
    fitted = BalancedKMeans(k, effort="draft", random_state=0).fit(X)
    costs = reference.squared_distances(X, fitted.cluster_centers_)
    assert_optimal(costs, fitted.labels_, fitted.prices_, np.floor(n / k), np.ceil(n / k))


def test_wide_rows_are_trained_with_prices(monkeypatch):
    X, trained, train = np.random.default_rng(0).normal(size=(32_000, 50)).astype("f4"), [], balanced.train
    monkeypatch.setattr(balanced, "train", lambda *given: trained.append(train(*given)) or trained[-1])
    fitted = BalancedKMeans(64, random_state=0).fit(X)
    costs = reference.squared_distances(X, fitted.cluster_centers_)
    assert_optimal(costs, fitted.labels_, fitted.prices_, 500, 500)
    assert trained[0] and fitted.inertia_ < 1.005 * KMeans(64, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("seed", range(5))
def test_iris(seed):
    assert BalancedKMeans(3, random_state=seed).fit(load_iris().data).inertia_ == pytest.approx(81.2778, abs=5e-5)


def test_limits_that_do_not_bind_give_the_free_clustering():
    X = np.r_[KINDS["uneven groups"](np.random.default_rng(0), 30_000, 2), [[1e5, 1e5]]]
    fitted = BalancedKMeans(6, size_max=20_000, random_state=0).fit(X)
    assert not fitted.prices_.any() and fitted.inertia_ == pytest.approx(KMeans(6, random_state=0).fit(X).inertia_)


def test_large_groups_get_the_large_limits():
    sizes = np.array([50, 400, 100, 800, 200])
    X = np.repeat(50 * np.eye(5), sizes[::-1], axis=0) + np.random.default_rng(0).normal(size=(sizes.sum(), 5))
    fitted = BalancedKMeans(5, size_min=sizes, size_max=sizes, random_state=0).fit(X)
    assert reference.partition(fitted.labels_) == reference.partition(X.argmax(axis=1))


@pytest.mark.parametrize("storage", ["disk", "dask", "sparse", "gaps"])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_storage_is_exact(storage, weighted, tmp_path, memory_plan):
    rng = np.random.default_rng(0)
    X, weights = KINDS["uneven groups"](rng, 6000, 3), rng.integers(0, 9, 6000) * 1.0 if weighted else np.ones(6000)
    X = X[np.argsort(X[:, 0])]
    if storage == "gaps":
        X[::7, 1] = np.nan
    np.save(tmp_path / "X.npy", X)
    if storage == "disk":
        memory_plan(free_bytes=0, most_block_rows=1700)
    stored = {"disk": np.load(tmp_path / "X.npy", mmap_mode="r"), "dask": da.from_array(X, (2500, -1)), "gaps": X}.get(
        storage
    )
    stored = sparse.csr_array(X) if stored is None else stored
    options = {"missing": "ignore" if storage == "gaps" else "error", "effort": "draft", "random_state": 0}
    fitted = BalancedKMeans(8, **options).fit(stored, sample_weight=weights)
    costs, size = np.nansum(np.square(X[:, None] - fitted.cluster_centers_), axis=2), weights.sum() / 8
    assert_optimal(costs, fitted.labels_, fitted.prices_, size, size, weights)
    assert_array_equal(fitted.cluster_sizes_, np.bincount(fitted.labels_))
    assert np.count_nonzero(np.asarray(fitted.predict(stored)) != fitted.labels_) < 8


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"metric": "geographic"}, {"scale": "standard", "feature_weights": [9, 1]}]
)
def test_prices_are_in_the_models_own_distance(options, tmp_path):
    X = np.random.default_rng(0).uniform(10, 80, (1000, 2)) ** [1, 0.7]
    fitted = BalancedKMeans(5, random_state=0, **options).fit(X)
    costs = fitted.transform(X)
    if options.get("metric") == "geographic":
        costs = 2 * 6371.0088 * np.sin(costs / (2 * 6371.0088))  # The chord.
    costs = costs if options.get("metric") == "cosine" else costs**2
    assert_optimal(costs, fitted.labels_, fitted.prices_, 200, 200)
    new = X[::3] + 0.01
    fitted.save(tmp_path / "model")
    for other in load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert isinstance(other, BalancedKMeans)
        assert_array_equal(other.predict(new), fitted.predict(new))
    assert np.ptp(summarize(fitted, X).sizes) < 8 < np.ptp(np.bincount(costs.argmin(axis=1)))


def test_prices_follow_their_centres():
    X = KINDS["heavy tails"](np.random.default_rng(0), 400, 2)
    fitted = BalancedKMeans(4, random_state=0).fit(X)
    new = X + 0.01
    expected = (reference.squared_distances(new, fitted.cluster_centers_) + fitted.prices_).argmin(axis=1)
    fitted.cluster_centers_ = fitted.cluster_centers_[::-1].copy()
    assert_array_equal(fitted.predict(new), 3 - expected)


def test_assign_keeps_limits_on_new_rows():
    rng = np.random.default_rng(0)
    fitted, new = BalancedKMeans(4, random_state=0).fit(rng.normal(size=(200, 2))), rng.normal(2, 1, (3001, 2))
    costs = reference.squared_distances(new, fitted.cluster_centers_)
    for limits, lows, highs in (
        ({}, 750, 751),
        ({"size_min": 20, "size_max": [3001, 100, 900, 900]}, 20, [3001, 100, 900, 900]),
    ):
        cost = costs[np.arange(3001), fitted.assign(new, **limits)].sum()
        assert cost == pytest.approx(
            least_cost(costs, np.broadcast_to(lows, 4), np.broadcast_to(highs, 4), np.ones(3001))
        )


def test_a_row_without_cells_is_in_no_cluster_and_counts_for_no_size():
    X = np.r_[np.random.default_rng(0).normal(size=(31, 2)), np.full((5, 2), np.nan)]
    labels = BalancedKMeans(3, missing="ignore", random_state=0).fit_predict(X)
    assert sorted(np.bincount(labels[:31])) == [10, 10, 11] and (labels[31:] == -1).all()


def test_threads_change_no_bit():
    X = KINDS["uneven groups"](np.random.default_rng(0), 30_000, 8)
    one, two = (BalancedKMeans(12, n_threads=count, effort="draft", random_state=0).fit(X) for count in (1, 2))
    assert (one.cluster_centers_.tobytes(), one.labels_.tobytes()) == (
        two.cluster_centers_.tobytes(),
        two.labels_.tobytes(),
    )


@given(seed=st.integers(0, 2**32), n=st.integers(1, 30), k=st.integers(2, 8))
def test_rounding_changes_no_size_by_more_than_the_heaviest_row(seed, n, k):
    rng = np.random.default_rng(seed)
    flows = rng.random((n, k)) * (rng.random((n, k)) < 0.5)
    rows, clusters = np.nonzero(flows)
    labels, weights = round_flows(rows, clusters, flows[rows, clusters]), flows.sum(axis=1)
    assert set(labels) == set(rows) and all(flows[row, label] for row, label in labels.items())
    sizes = np.bincount(np.array(list(labels.values()), int), weights[list(labels)], k)
    assert_allclose(sizes, flows.sum(axis=0), rtol=0, atol=weights.max() + 1e-12)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"size_min": 34}, "size_min adds up to 102 over the 3 clusters, but there are 100 rows"),
        ({"size_max": [10, 20, 69]}, "size_max adds up to 99 over the 3 clusters, but there are 100 rows"),
        ({"size_min": [0, 30, 0], "size_max": [90, 20, 90]}, "size_min is 30 for cluster 1, above its size_max of 20"),
        ({"size_min": [1, 2]}, "one for each of 3 clusters"),
        ({"size_max": np.nan}, "size_max to be a number"),
        ({"size_min": "5"}, "size_min to be a number"),
    ],
)
def test_limits_that_cannot_be_met_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        BalancedKMeans(3, **limits).fit(np.arange(100.0)[:, None])


@pytest.mark.filterwarnings("ignore")
def test_no_check_fails_that_scikit_learns_kmeans_passes():
    failed, excused = (checks_with_status(kind(), "failed") for kind in (BalancedKMeans, sklearn.cluster.KMeans))
    assert {name: error for name, error in failed.items() if name not in excused} == {}


@pytest.mark.parametrize("unit", [2.0**-560, 2.0**530])
def test_prices_hold_where_squares_leave_the_range_of_float64(unit, tmp_path):
    X, new = np.random.default_rng(0).exponential(size=(2, 90, 2))
    usual, extreme = (BalancedKMeans(3, init=rows[:3]).fit(rows) for rows in (X, X * unit))
    extreme.save(tmp_path / "model")
    assert (usual.predict(new) != usual.nearest(new)[0][:, 0]).any()
    for fitted in extreme, load(tmp_path / "model"):
        assert_array_equal(fitted.predict(new * unit), usual.predict(new))
