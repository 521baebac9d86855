import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs

import fastkm
from tests import reference

TRUE_CLUSTERS = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"]


def finds_every_cluster(truth, found):
    return len(set(reference.nearest(found, truth))) == len(truth)


@pytest.mark.parametrize("name", TRUE_CLUSTERS)
def test_the_default_finds_every_true_cluster(shared_data, name):
    data = np.load(shared_data / "shapes" / f"{name}.npz")
    X, y = data["X"], data["y"]
    truth = np.array([X[y == c].mean(axis=0) for c in np.unique(y)])
    found = [fastkm.kmeans(X, len(truth), random_state=seed).centers for seed in range(20)]
    assert sum(finds_every_cluster(truth, centers) for centers in found) >= 19


@pytest.mark.parametrize(
    "file, k, optimum, slack",
    [("ruspini.npy", 8, 6149.639, 1e-6), ("glass.npy", 6, 72.9647, 1e-6), ("liver.npy", 20, 80044.73, 1e-3)],
)
@pytest.mark.parametrize("seed", range(3))
def test_best_reaches_known_optima(shared_data, file, k, optimum, slack, seed):
    model = fastkm.kmeans(np.load(shared_data / "shapes" / file), k, effort="best", random_state=seed)
    assert model.inertia == pytest.approx(optimum, rel=slack)


def test_best_on_skin(shared_data):
    X = np.load(shared_data / "shapes" / "skin.npz")["X"]
    assert fastkm.kmeans(X, 25, effort="best", random_state=0).inertia <= 1.0228e8 * 1.001


@pytest.mark.parametrize("n, d, k", [(300, 3, 12), (4000, 2, 40), (3000, 40, 25)])
@pytest.mark.parametrize("seed", range(3))
def test_more_effort_or_restarts_never_raise_the_rss(n, d, k, seed):
    X = np.random.default_rng(seed).exponential(size=(n, d))
    plain = fastkm.kmeans(X, k, effort="plain", random_state=seed)
    auto, restarted = (fastkm.kmeans(X, k, n_init=n_init, random_state=seed) for n_init in (1, 4))
    assert restarted.inertia <= auto.inertia <= plain.inertia * (1 + 1e-9)
    assert auto.inertia == pytest.approx(reference.rss(X, auto.centers))
    inertias = [iteration.inertia for iteration in auto.history]
    assert inertias == sorted(inertias, reverse=True)


def test_the_restarts_of_a_random_start_share_one_search():
    X = np.random.default_rng(0).exponential(size=(2000, 2))
    seen = []
    model = fastkm.kmeans(X, 30, init="random", random_state=0, callback=lambda progress: seen.append(progress.restart))
    assert set(seen) == set(range(10))
    assert model.inertia < fastkm.kmeans(X, 30, init="random", effort="plain", random_state=0).inertia

    seen.clear()
    stopped = fastkm.kmeans(X, 30, init="random", random_state=0, callback=lambda p: seen.append(p) or p.restart == 3)
    assert stopped.stop_reason == "callback" and [p.restart for p in seen].count(3) == 1 and seen[-1].restart == 3
    assert stopped.inertia <= min(p.inertia for p in seen)
    np.testing.assert_array_equal(stopped.labels, stopped.predict(X))


def test_restarts_side_by_side_give_the_result_of_restarts_in_turn():
    X = np.random.default_rng(0).normal(size=(300, 4))
    together = fastkm.kmeans(X, 15, n_init=6, random_state=0)
    in_turn = fastkm.kmeans(X, 15, n_init=6, random_state=0, callback=lambda progress: False)
    np.testing.assert_array_equal(together.centers, in_turn.centers)


@pytest.mark.parametrize("effort", ["plain", "auto"])
def test_a_tiny_cluster_among_many_rows_is_not_sampled_away(effort):
    X, _ = make_blobs(400_000, centers=[[0, 0], [0, 10], [10, 0], [10, 10]], cluster_std=1e-3, random_state=0)
    X[1000:1003] = 5
    assert fastkm.kmeans(X, 5, effort=effort, random_state=0).cluster_sizes.min() == 3


@pytest.mark.parametrize("n, d, k", [(20_000, 80, 100), (20_000, 3, 200), (500, 70, 70), (50, 2, 3)])
def test_draft_is_exact_for_its_centres_and_close_to_plain(n, d, k):
    X = np.random.default_rng(0).normal(size=(n, d)).astype(np.float32)
    draft, plain = (fastkm.kmeans(X, k, effort=effort, max_iter=30, random_state=0) for effort in ("draft", "plain"))
    reference.assert_nearest(X, draft.centers, draft.labels)
    assert draft.inertia == pytest.approx(reference.rss(X, draft.centers), rel=1e-9)
    assert draft.n_clusters == k and draft.cluster_sizes.all()
    assert draft.inertia < 1.15 * plain.inertia


def test_the_default_reaches_an_optimum_that_differs_by_a_few_rows():
    """With these weights, one plain run in ten ends at 66.7599, and most others at 66.9144."""
    X = load_iris().data
    inertias = np.array([fastkm.kmeans(X, 3, feature_weights="cv", random_state=seed).inertia for seed in range(40)])
    assert np.count_nonzero(inertias < 66.76) >= 38


def test_draft_ends_with_no_empty_cluster():
    rng = np.random.default_rng(0)
    X = rng.normal(scale=2, size=(1000, 64))[rng.integers(1000, size=20_000)] + rng.normal(size=(20_000, 64))
    models = [fastkm.kmeans(X, 2000, effort="draft", random_state=seed) for seed in range(8)]
    assert all(model.cluster_sizes.all() for model in models)
    assert {model.n_iter > 1 for model in models} == {False, True}
