import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_blobs

from fastkm import FuzzyCMeans, KMeans, MiniBatchKMeans, choose_k, cluster_table, kmeans, load
from fastkm.metrics import accuracy
from tests.objectives.test_reference import STORAGES

WINE, CULTIVARS = load_wine(return_X_y=True)


def with_noise(X, seed):
    """Ten times as many columns more, half normal and half uniform."""
    rng, shape = np.random.default_rng(seed), (len(X), 5 * X.shape[1])
    return np.hstack([X, rng.normal(size=shape), rng.random(shape)])


def learned(X, k=3, **options):
    return kmeans(X, k, **{"feature_weights": "learned", "random_state": 0} | options)


def test_accuracy_on_five_tables(shared_data):
    seeds = pd.read_csv(shared_data / "small" / "seeds.csv")
    penguins = pd.read_csv(shared_data / "tables" / "penguins.csv").iloc[:, [2, 3, 4, 5, 0]].dropna()
    tables = [each(return_X_y=True) for each in (load_iris, load_wine, load_breast_cancer)]
    tables += [(frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy()) for frame in (seeds, penguins)]

    def scores(weights, prepare):
        def score(X, y, seed):
            model = kmeans(prepare(X, seed), len(set(y)), scale="standard", feature_weights=weights, random_state=seed)
            return accuracy(y, model.labels)

        return np.array([np.mean([score(X, y, seed) for seed in range(10)]) for X, y in tables])

    assert scores("learned", with_noise).mean() >= 0.89
    assert (scores(None, lambda X, _: X) - scores("learned", lambda X, _: X)).max() <= 0.04


@pytest.mark.parametrize("scale", [None, "standard", "minmax", "robust"])
def test_a_weight_is_the_share_between_clusters_over_the_variance(scale):
    X, groups = make_blobs(200, 6, random_state=0)
    X, weights = X * [1, 10, 1, 0.01, 1, 1], np.random.default_rng(0).integers(0, 4, len(X))
    model = learned(np.c_[X, np.ones(len(X))], scale=scale, sample_weight=weights)
    X, labels = np.repeat(X, weights, axis=0), np.repeat(groups, weights)
    shares = np.array([X[labels == c].mean(axis=0) for c in range(3)])[labels].var(axis=0) / X.var(axis=0)
    expected = np.append(shares / (X / (model.space.divisors[:-1] if scale else 1)).var(axis=0), 0)
    assert_allclose(model.feature_weights, expected / expected.mean(), rtol=1e-9)


def test_a_wide_column_counts_only_if_it_is_useful():
    assert accuracy(CULTIVARS, learned(np.c_[WINE, np.random.default_rng(0).normal(size=178) * 1e6]).labels) > 0.93
    for seed in range(5):  # Standardised, the one useful column would be lost among the others.
        X, groups = np.random.default_rng(seed).random((120, 80)), np.arange(120) % 2
        X[:, 0] += 5 * groups
        assert accuracy(groups, learned(X, 2, random_state=seed).labels) == 1


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(storage, tmp_path, memory_plan):
    memory_plan(free_bytes=0 if storage == "disk" else np.inf, most_block_rows=50)
    assert_allclose(learned(STORAGES[storage](WINE, tmp_path)).feature_weights, learned(WINE).feature_weights)


def test_missing_cells():
    X = with_noise(WINE, 0)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    assert accuracy(CULTIVARS, learned(X, missing="ignore").labels) > 0.88


def test_a_sample_serves_large_data_on_any_threads():
    X, groups = np.random.default_rng(0).normal(size=(60_000, 12)), np.arange(60_000) % 3
    X[:, :2] += 8 * np.eye(3, 2)[groups]
    one, two = (learned(X, scale="standard", n_threads=count) for count in (1, 2))
    assert_array_equal(one.centers, two.centers)
    assert one.feature_weights[2:].max() < 0.01 * one.feature_weights[:2].min()


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans, FuzzyCMeans])
def test_estimators(kind, tmp_path):
    X, estimator = with_noise(WINE, 0), kind(3, feature_weights="learned", random_state=0)
    getattr(estimator, "partial_fit", estimator.fit)(X)
    assert accuracy(CULTIVARS, estimator.labels_) > 0.9
    estimator.fit(X).save(tmp_path / "model")
    assert accuracy(CULTIVARS, load(tmp_path / "model").predict(X)) > 0.9


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parametrize(
    ("X", "k"), [(WINE, 1), (WINE[:3], 3), (np.ones((5, 2)), 2), (WINE[:, :1], 4), (WINE * 1e200, 3)]
)
def test_odd_data_gets_valid_weights(X, k):
    assert learned(X, k).feature_weights.mean() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "other"),
    [({"k": "auto"}, 'n_clusters="auto"'), ({"trim": 0.1}, "trim"), ({"metric": "cosine"}, "cosine")],
)
def test_refusals_name_both_options(options, other):
    with pytest.raises(ValueError, match=f'feature_weights="learned".*{other}'):
        learned(WINE, **options)


def test_choose_k_refuses():
    with pytest.raises(ValueError, match=r'feature_weights="learned".*choose_k'):
        choose_k(WINE, feature_weights="learned")


def test_a_table():
    found = cluster_table(
        pd.DataFrame(with_noise(WINE, 0)[:, :60]).add_prefix("x"), 3, feature_weights="learned", random_state=0
    )
    assert accuracy(CULTIVARS, found.labels) > 0.9


def test_a_start_may_have_more_centers_than_there_are_rows_of_positive_weight():
    with pytest.warns(UserWarning, match="distinct clusters"):
        model = learned(WINE[:30], 30, init=WINE[30:60], sample_weight=np.arange(30) < 4, effort="plain")
    assert model.inertia == 0 and np.isfinite(model.feature_weights).all()
