import itertools

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import cluster
from sklearn import metrics as theirs

from fastkm import KMeans, choose_k, kmeans
from tests import reference

TRUE_K = {"s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "a2": 35, "a3": 50, "unbalance": 8, "dim032": 16}


def blobs(n, d, k, apart=8.0):
    """Unit Gaussians of unequal sizes, whose nearest two are `apart` from each other."""
    rng = np.random.default_rng(n + d + k)
    grid = np.array(list(itertools.islice(itertools.product(range(int(k ** (1 / d)) + 1), repeat=d), k)))
    means = grid + rng.uniform(-0.2, 0.2, (k, d)) if d < 5 else rng.normal(size=(k, d))
    means *= apart / np.sqrt(np.sort(reference.squared_distances(means, means))[:, 1].min())
    sizes = rng.uniform(1, 3, k)
    return means[rng.choice(k, n, p=sizes / sizes.sum())] + rng.normal(size=(n, d))


@pytest.mark.parametrize("name", TRUE_K)
def test_finds_the_true_k_of_the_benchmark_sets(shared_data, name):
    choice = choose_k(np.load(shared_data / "shapes" / f"{name}.npz")["X"], random_state=0)
    assert (choice.best, choice.evidence) == (TRUE_K[name], "strong")


@pytest.mark.parametrize("seed", range(3))
def test_a_gap_that_only_grows_does_not_extend_the_range(shared_data, seed):
    table = np.genfromtxt(shared_data / "tables" / "credit_data.csv", delimiter=",", names=True)
    names = "Seniority", "Time", "Age", "Expenses", "Income", "Assets", "Debt", "Amount", "Price"
    X = np.column_stack([table[name] for name in names])
    assert choose_k(X, scale="standard", missing="ignore", random_state=seed).table.k[-1] == 20


@pytest.mark.slow
@pytest.mark.parametrize("name", ["birch1", "birch2"])
def test_finds_a_hundred_clusters(shared_data, name):
    assert choose_k(np.load(shared_data / "shapes" / f"{name}.npz")["X"], random_state=0).best == 100


@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(60, 2, 3), (400, 1, 4), (300, 10, 2), (900, 3, 19), (800, 300, 6), (30_000, 8, 7), (2500, 20, 41)],
)
def test_finds_generated_blobs(n, d, k):
    assert choose_k(blobs(n, d, k), random_state=0).best == k


@pytest.mark.parametrize("kind", ["uniform", "round", "stretched"])
@pytest.mark.parametrize(("n", "d"), [(30, 50), (40, 2), (500, 1), (2000, 2), (600, 10), (300, 300), (10_000, 3)])
def test_noise_has_one_cluster(kind, n, d):
    rng = np.random.default_rng(n)
    X = rng.random((n, d)) if kind == "uniform" else rng.normal(size=(n, d))
    if kind == "stretched":
        X = X * np.r_[10, np.ones(d - 1)] @ rng.normal(size=(d, d))
    choice = choose_k(X, range(1, 11), random_state=0)
    assert (choice.best, choice.evidence, choice.is_clear, len(choice.candidates)) == (1, "none", True, 3)


def test_noise_has_one_cluster_whatever_the_range():
    rng = np.random.default_rng(0)
    assert choose_k(rng.random((1500, 2)), random_state=0).best == 1
    assert choose_k(rng.integers(1, 6, (1500, 2)), random_state=0).best == 1
    assert choose_k(rng.normal(size=(1500, 2)), range(1, 15), metric="cosine", random_state=0).best == 1
    choice = choose_k(rng.random((500, 2)), [4, 5, 6], random_state=0)
    assert (choice.best, choice.model().n_clusters, choice.table.k.tolist()) == (1, 1, [4, 5, 6])
    assert set(choice.candidates[1:]) < {4, 5, 6}


def test_lists_both_levels_of_nested_groups():
    groups = np.repeat([[0, 0], [1, 0], [0, 1], [1, 1]], [3, 2, 2, 2], axis=0)
    within = np.array([[0, 0], [1, 0], [0.5, 0.9], [0, 0], [1, 0], [0, 0], [0, 1], [0, 0], [1, 1]])
    X = np.repeat(100 * groups + 10 * within, 100, axis=0) + np.random.default_rng(0).normal(size=(900, 2))
    assert sorted(choose_k(X, random_state=0).candidates) == [4, 9]


def test_a_tiny_remote_cluster_counts():
    X = np.r_[blobs(40_000, 2, 3), np.random.default_rng(0).normal(size=(10, 2)) + 400]
    assert 4 in choose_k(X, range(1, 9), random_state=0).candidates


def test_the_range_grows_past_a_best_k_at_its_edge(monkeypatch):
    monkeypatch.setattr("fastkm.selection.choosing._probe_range", lambda problem: 20)
    assert choose_k(blobs(500, 6, 19), random_state=0).table.k[-1] == 40


@pytest.mark.parametrize("k_values", [range(2, 7), [6], np.arange(6, 12), (k for k in [12, 3, 6, 6, 9])])
def test_the_true_k_is_found_anywhere_in_the_range(k_values):
    assert choose_k(blobs(600, 5, 6), k_values, random_state=0).best == 6


@pytest.mark.parametrize("effort", ["draft", "plain", "auto", "best"])
def test_the_curve_never_rises(effort):
    X = np.random.default_rng(0).lognormal(size=(9000, 5))
    rss = choose_k(X, range(1, 9 if effort == "best" else 25), effort=effort, max_iter=2, random_state=0).table.rss
    assert (np.diff(rss) < 0).all()


def test_no_k_is_worse_than_scikit_learns_fit():
    X = blobs(8000, 6, 9, apart=4)
    expected = [cluster.KMeans(k, random_state=0).fit(X).inertia_ for k in range(1, 16)]
    assert (choose_k(X, range(1, 16), random_state=0).table.rss <= np.multiply(expected, 1 + 1e-9)).all()


def test_one_column_has_the_optimum_at_every_k():
    X = np.random.default_rng(0).lognormal(size=(20_000, 1))
    choice = choose_k(X, range(2, 13), random_state=0)
    np.testing.assert_allclose(choice.table.rss, [kmeans(X, k).inertia for k in range(2, 13)], rtol=1e-12)
    assert (np.diff(choice.model(7).centers[:, 0]) > 0).all()


def test_the_table_describes_the_models():
    X, weights = blobs(400, 3, 4) * [1, 10, 100], np.array([1.0, 2.0, 0.5])
    choice = choose_k(X, range(2, 7), scale="standard", feature_weights=weights, random_state=0)
    gains = np.sqrt(weights) / X.std(axis=0)
    for line in choice.table:
        model, rows = choice.model(line.k), X * gains
        reference.assert_nearest(rows, model.centers * gains, model.labels)
        assert line.rss == pytest.approx(model.inertia) == pytest.approx(reference.rss(rows, model.centers * gains))
        assert line.calinski_harabasz == pytest.approx(theirs.calinski_harabasz_score(rows, model.labels), rel=1e-4)
        assert line.silhouette == pytest.approx(theirs.silhouette_score(rows, model.labels))
        densities = stats.norm.logpdf(rows, (model.centers * gains)[model.labels], np.sqrt(line.rss / X.size))
        likelihood = densities.sum() + np.log(model.cluster_sizes[model.labels] / 400).sum()
        assert line.bic == pytest.approx(-2 * likelihood + line.k * 4 * np.log(400))
    assert str(choice).splitlines()[choice.best - 1].endswith(("best", "suggested"))


def test_the_table_for_cosine():
    X = blobs(300, 6, 3)
    choice = choose_k(X, [3], metric="cosine", random_state=0)
    labels, unit = choice.model(3).labels, X / np.linalg.norm(X, axis=1, keepdims=True)
    assert choice.table.calinski_harabasz[0] == pytest.approx(theirs.calinski_harabasz_score(unit, labels))
    assert choice.table.silhouette[0] == pytest.approx(theirs.silhouette_score(X, labels, metric="cosine"))


def test_weights_decide_what_is_seen():
    X = np.c_[blobs(600, 2, 3), 1000 * np.random.default_rng(0).random(600)]
    assert choose_k(X, range(1, 8), random_state=0).best == 1
    assert choose_k(X, range(1, 8), feature_weights=[1, 1, 0], random_state=0).best == 3
    far = np.r_[X[:, :2], np.full((50, 2), 1e6)]
    assert choose_k(far, range(1, 8), sample_weight=np.arange(650) < 600, random_state=0).candidates == [3]


@pytest.mark.parametrize(
    ("dtype", "factor", "shift"),
    [("f4", 1, 1e4), ("f8", 1, 1.7e9), ("f4", 1e20, 0), ("f8", 1e160, 0), ("f8", 1e-170, 0)],
)
@pytest.mark.filterwarnings("error")
def test_units_do_not_matter(dtype, factor, shift):
    assert choose_k((blobs(500, 2, 4) * factor + shift).astype(dtype), range(1, 9), random_state=0).best == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("X", "best"),
    [
        (np.ones((50, 3)), 1),
        ([[1.0, 2.0]], 1),
        ([[0.0], [5.0]], 1),
        (np.repeat([[0, 0], [9, 0], [0, 7], [5, 5], [20, 3]], 40, axis=0), 5),
        (np.repeat([[0, 0], [9, 0], [0, 7]], 10_000, axis=0), 3),
    ],
)
def test_few_distinct_rows(X, best):
    assert choose_k(X, random_state=0).best == best


def test_every_k_up_to_the_number_of_rows():
    choice = choose_k(np.random.default_rng(0).random((12, 2)), range(1, 13), random_state=0)
    assert (choice.best, choice.table.rss[-1]) == (1, 0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows(metric):
    rng = np.random.default_rng(0)
    topics = np.arange(600)[:, None] % 4 == np.arange(400) % 4
    X = sparse.csr_array((rng.random(topics.shape) < np.where(topics, 0.15, 0.01)).astype(float))
    assert choose_k(X, range(1, 9), metric=metric, random_state=0).best == 4


def test_the_same_seed_gives_the_same_table_on_any_threads():
    X = blobs(20_000, 5, 3)
    one, two = (choose_k(X, range(2, 7), n_threads=threads, random_state=1).table for threads in (1, 2))
    for name in "rss", "bic", "silhouette":
        np.testing.assert_array_equal(one[name], two[name])


def test_auto_in_the_estimator():
    X = blobs(500, 4, 5)
    fitted = KMeans("auto", random_state=0).fit(X)
    assert (fitted.n_clusters, fitted.n_clusters_, len(fitted.cluster_centers_)) == ("auto", 5, 5)
    np.testing.assert_array_equal(fitted.labels_, fitted.predict(X))


@pytest.mark.parametrize(
    ("k_values", "options", "message"),
    [
        (range(5, 2), {}, r"range\(5, 2\) is empty"),
        ([], {}, "is empty"),
        (range(3), {}, "at least 1; got 0"),
        ([2.5], {}, "integer"),
        (7, {}, "several integers"),
        ("2-5", {}, "several integers"),
        ([2, 3001], {}, "k=3001, but X has only 3000 rows"),
        (range(1, 10**12), {}, "at most 2000"),
        (None, {"init": np.zeros((2, 1))}, "would fix k"),
        (None, {"target_inertia": 1}, "target_inertia"),
        (None, {"n_clusters": 3}, "an option"),
    ],
)
def test_bad_requests_are_refused(k_values, options, message):
    with pytest.raises(ValueError, match=message):
        choose_k(np.arange(3000.0)[:, None], k_values, **options)


def test_a_model_outside_the_table_is_refused():
    with pytest.raises(ValueError, match="from 2 to 3; got 4"):
        choose_k(blobs(60, 2, 3), [2, 3]).model(4)
