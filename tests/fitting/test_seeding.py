import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import kmeans_plusplus
from sklearn.datasets import make_blobs

import fastkm
from fastkm.backends import open_source
from fastkm.backends.dense import plusplus as dense_plusplus
from fastkm.fitting.sampling import coreset
from fastkm.fitting.seeding import METHODS
from fastkm.objectives.space import Space
from tests import reference
from tests.datasets import KINDS


def points_of(X, sample_weight=None):
    return open_source(X, sample_weight).bind(Space(np.ones(X.shape[1])))


def seeds(method, X, k, seed=0):
    rng = np.random.default_rng(seed)
    return METHODS[method](coreset(points_of(X), k, 4096, rng).points, k, rng)[:, : X.shape[1]]


@pytest.mark.parametrize("n, d", [(2000, 2), (2000, 30), (50_000, 5)])
@pytest.mark.parametrize("seed", range(5))
def test_trimmed_starts_from_no_outlier(n, d, seed):
    X, _ = make_blobs(n, d, centers=8, random_state=seed)
    directions = np.random.default_rng(seed).normal(size=(n // 100, d))
    X[: n // 100] = 300 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    assert np.linalg.norm(seeds("trimmed", X, 8, seed), axis=1).max() < 100


def test_plusplus_does_start_from_such_outliers():
    X, _ = make_blobs(2000, 2, centers=8, random_state=0)
    X[:20] = 300
    assert seeds("k-means++", X, 8).max() == 300


def test_hierarchical_is_wards_method_on_few_rows():
    X = np.random.default_rng(0).normal(size=(300, 3))
    labels = fcluster(linkage(X, "ward"), 7, "maxclust")
    expected = [X[labels == c].mean(axis=0) for c in range(1, 8)]
    np.testing.assert_allclose(np.sort(seeds("hierarchical", X, 7), axis=0), np.sort(expected, axis=0))


@pytest.mark.parametrize("method", ["k-means++", "trimmed", "hierarchical", "k-means||"])
def test_far_blobs_get_one_seed_each(method):
    X, _, truth = make_blobs(20_000, 4, centers=10, cluster_std=0.05, random_state=0, return_centers=True)
    assert len(set(reference.nearest(seeds(method, X, 10), truth))) == 10


@pytest.mark.parametrize("n", [3000, 40_000])
def test_plusplus_costs_what_scikit_learns_does(n):
    X = np.random.default_rng(0).exponential(size=(n, 6))
    ours, theirs = (
        np.mean([reference.rss(X, seeder(X, 20, random_state=seed)[0]) for seed in range(10)])
        for seeder in (fastkm.kmeans_plusplus, kmeans_plusplus)
    )
    assert ours == pytest.approx(theirs, rel=0.03)
    centers, rows = fastkm.kmeans_plusplus(X, 20, random_state=0)
    np.testing.assert_array_equal(centers, X[rows])


def test_plusplus_draws_in_proportion_to_weighted_squared_distance():
    points = points_of(np.array([[0.0], [1], [2], [3]]), [1, 4, 1, 2])
    draws = (np.arange(260) + 0.5) / 260
    seconds = [points.plusplus(0, np.array([[draw], [0]]))[1] for draw in draws]
    np.testing.assert_array_equal(np.bincount(seconds), [0, 40, 40, 180])


@pytest.fixture
def arithmetic(monkeypatch):
    """Lets small inputs take the 7-bit path, and lists whether each attempt did."""
    attempts, rounds = [], dense_plusplus._rounds
    monkeypatch.setattr(dense_plusplus, "_LEAST_CODED_WORK", 0)
    monkeypatch.setattr(dense_plusplus, "_rounds", lambda *given: attempts.append(given[1]) or rounds(*given))
    return attempts


@pytest.mark.parametrize("n, d", [(700, 16), (333, 45), (130, 301)])
def test_seven_bit_seeds_are_distinct_and_cost_what_they_claim(n, d):
    rng = np.random.default_rng(d)
    X = np.repeat(rng.normal(size=(n, d)) * rng.uniform(0.3, 3, (n, 1)) + 50, 2, axis=0)
    layout, shares = points_of(X).layout, np.pad(np.full(2 * n, 0.5 / n), (0, -2 * n % 64))
    rows, cost = dense_plusplus._rounds(dense_plusplus._coded_tiles(layout), True, shares, 0, rng.random((60, 5)))
    assert len(set(rows // 2)) == 60
    assert cost == pytest.approx(reference.rss(X, X[rows]) * layout.frame[1, 0] ** 2 / len(X), rel=2e-3)


def test_seven_bit_seeds_cost_what_scikit_learns_do(arithmetic):
    X, _ = make_blobs(2000, 50, centers=60, cluster_std=np.linspace(1, 4, 60), random_state=0)
    ours, theirs = (
        np.mean([reference.rss(X, seeder(X, 40, random_state=seed)[0]) for seed in range(10)])
        for seeder in (fastkm.kmeans_plusplus, kmeans_plusplus)
    )
    assert arithmetic == [True] * 10 and ours == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize("distance", [1e3, 1e9])
def test_seeding_leaves_seven_bits_where_they_blur_the_clusters(arithmetic, distance):
    X, truth = make_blobs(1000, 40, centers=10, cluster_std=0.01, center_box=(-1, 1), random_state=0)
    X[truth < 5] += distance * np.random.default_rng(0).normal(size=40)
    assert len(set(truth[fastkm.kmeans_plusplus(X, 10, random_state=0)[1]])) == 10
    assert arithmetic[:2] == [True, False]


def naive_greedy_rows(X, weights, first, draws):
    chosen, nearest = [first], np.square(X - X[first]).sum(axis=1)
    for quantiles in draws[:-1]:
        running = np.cumsum(weights * nearest)
        rows = np.searchsorted(running, quantiles * running[-1], "right")
        trials = np.minimum(nearest, reference.squared_distances(X, X[rows], np.ones(X.shape[1])).T)
        best = np.argmin(trials @ weights)
        chosen, nearest = [*chosen, rows[best]], trials[best]
    return chosen


@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize("n, d", [(5000, 1), (3001, 2), (1100, 4), (50, 3)])
def test_greedy_rounds_choose_what_a_naive_loop_does(monkeypatch, n, d, boxed):
    monkeypatch.setattr(dense_plusplus, "_LEAST_BOXED_WORK", 0 if boxed else np.inf)
    rng = np.random.default_rng(d)
    X, weights, draws = rng.exponential(size=(n, d)), rng.random(n) * (rng.random(n) < 0.9), rng.random((25, 4))
    points = points_of(X, weights)
    order = points.layout.sorted_tiles.order if boxed else np.arange(n)
    expected = order[naive_greedy_rows(X[order], weights[order], 7, draws)]
    np.testing.assert_array_equal(points.plusplus(order[7], draws), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_boxed_seeding_is_as_good_on_hard_rows(monkeypatch, kind):
    X, costs = KINDS[kind](np.random.default_rng(0), 3000, 2), []
    for least_work in 0, np.inf:
        monkeypatch.setattr(dense_plusplus, "_LEAST_BOXED_WORK", least_work)
        costs.append(np.mean([reference.rss(X, seeds("k-means++", X, 100, seed)) for seed in range(5)]))
    assert costs[0] == pytest.approx(costs[1], rel=0.1)
