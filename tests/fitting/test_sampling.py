import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastkm import kmeans, kmeans_plusplus, metrics, summarize
from fastkm.backends import open_source
from fastkm.fitting import sampling
from fastkm.kernels.seeding.draws import draw_rows
from fastkm.objectives.space import Space
from tests import reference

from .families import FAMILIES
from .test_quality import STORAGES


@pytest.fixture(params=STORAGES)
def store(request, memory_plan):
    memory_plan(most_block_rows=7000)
    return STORAGES[request.param]


def points_of(X, sample_weight=None):
    return open_source(X, sample_weight).bind(Space(np.ones(X.shape[1])))


@given(st.integers(0, 1000), st.integers(1, 200), st.floats(0.01, 100))
def test_draws_are_those_of_a_naive_search_of_the_running_total(seed, n, cost_per_draw):
    rng = np.random.default_rng(seed)
    weights, labels = rng.random(n) * (rng.random(n) < 0.8), rng.integers(3, size=n, dtype=np.int32)
    costs, weight_per_draw, uniforms = weights * rng.exponential(size=n), np.array([0.5, 4, 30]), rng.random(n + 1)
    rows, probabilities = np.empty(2 * n, np.int64), np.empty(2 * n)
    count = draw_rows(weights, costs, labels, cost_per_draw, weight_per_draw, uniforms, rows, probabilities)

    wanted = costs / cost_per_draw + weights / weight_per_draw[labels]
    running, targets = np.cumsum(wanted * (wanted < 1)), np.arange(n + 1) + uniforms
    by_chance = np.searchsorted(running, targets[targets < running[-1]], "right")
    np.testing.assert_array_equal(rows[:count], np.sort([*by_chance, *np.flatnonzero(wanted >= 1)]))
    np.testing.assert_allclose(probabilities[:count], np.minimum(wanted, 1)[rows[:count]])


@given(st.integers(0, 1000), st.integers(1, 40), st.floats(0, 30))
def test_the_costs_take_their_share_of_the_draws_however_uneven_they_are(seed, n_draws, sigma):
    costs = np.random.default_rng(seed).lognormal(sigma=sigma, size=300)
    cost_per_draw = sampling._cost_per_draw(*sampling._highest_and_others(costs, n_draws), n_draws)
    assert np.minimum(costs / cost_per_draw, 1).sum() == pytest.approx(n_draws)


def test_a_sample_estimates_the_rss_of_all_rows(store):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(3, size=(30_000, 3)), rng.random(30_000) * (np.arange(30_000) > 9000)
    points = points_of(store(X), weights)
    samples = [sampling.coreset(points, 10, 2048, rng) for _ in range(20)]
    estimates = [reference.rss(X[s.indices], X[:10], sample_weight=s.points.weights) for s in samples]
    assert np.mean(estimates) == pytest.approx(reference.rss(X, X[:10], sample_weight=weights), rel=0.01)
    for sample in samples:
        assert 1800 < sample.points.n <= 2060 and weights[sample.indices].all()
        np.testing.assert_array_equal(sample.points.values(np.arange(sample.points.n))[:, :3], X[sample.indices])


@pytest.mark.parametrize("family", [name for name in FAMILIES if name.startswith("remote")])
def test_every_remote_group_is_in_every_sample(store, family):
    X, _ = FAMILIES[family](np.random.default_rng(0), 30_000, 4, 20)
    remote, points = X[np.linalg.norm(X, axis=1) > 100], points_of(store(X))
    for seed in range(10):
        drawn = X[sampling.coreset(points, 20, 1024, np.random.default_rng(seed)).indices]
        assert reference.squared_distances(drawn, remote).min(axis=0).max() < 10**2 * 30


def test_seeds_reach_a_group_that_holds_a_rough_centre():
    """So many groups that some row of the pilot falls in one."""
    X, _ = FAMILIES["remote groups last"](np.random.default_rng(0), 100_000, 8, 40)
    for seed in range(10):
        assert np.count_nonzero(np.linalg.norm(kmeans_plusplus(X, 40, random_state=seed)[0], axis=1) > 100) == 20


def test_a_sampled_silhouette_has_every_cluster(store):
    X = np.random.default_rng(0).normal(size=(10_000, 4))
    X[[7, 4000, 9000]] = [[1e4], [-1e4], [-1e4]]
    labels = np.sign(X[:, 0] * (np.abs(X[:, 0]) > 100))
    estimate = metrics.silhouette(store(X), labels, sample_size=500, random_state=0)
    assert estimate == pytest.approx(metrics.silhouette(X, labels), abs=1e-3)


def test_typical_rows_are_the_nearest_of_all_rows(store):
    X, _ = FAMILIES["remote pairs in the middle"](np.random.default_rng(0), 30_000, 4, 6)
    model = kmeans(X, 6, random_state=0)
    distances = reference.squared_distances(X, model.centers)
    for c, rows in enumerate(summarize(model, store(X)).typical_rows):
        np.testing.assert_allclose(distances[rows, c], np.sort(distances[model.labels == c, c])[:3])


def test_the_heaviest_weights_allowed_can_be_sampled(store):
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    model = kmeans(store(X), 3, sample_weight=np.full(len(X), 1e100), effort="draft", random_state=0)
    assert model.inertia == pytest.approx(1e100 * reference.rss(X, model.centers))
    with pytest.raises(ValueError, match="at most 1e\\+100"):
        kmeans(store(X), 3, sample_weight=np.full(len(X), 1e101))
