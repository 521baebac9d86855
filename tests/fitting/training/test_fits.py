"""Whole fits that go through the trainer."""

import numpy as np
import pytest

from fastkm import MiniBatchKMeans, kmeans
from fastkm.fitting import pipeline
from tests import reference
from tests.fitting.test_quality import STORAGES, Sliced

N, D, K = 30_000, 40, 100


@pytest.fixture
def trained(monkeypatch):
    """Whether each call of the trainer gave centres."""
    outcomes, train = [], pipeline.train
    monkeypatch.setattr(pipeline, "train", lambda *given: outcomes.append(train(*given)) or outcomes[-1])
    return outcomes


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(300, D)) * np.geomspace(2, 0.2, D)
    return (groups[np.sort(rng.integers(300, size=N))] + 0.6 * rng.normal(size=(N, D))).astype(np.float32)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"scale": "standard"},
        {"feature_weights": np.arange(D) % 3},
        {"sample_weight": np.arange(N) % 9 * (1 + 9 * (np.arange(N) < 5000))},
    ],
    ids=lambda options: next(iter(options), "plain rows"),
)
def test_it_ends_below_lloyd_iterations_with_exact_labels(X, trained, options):
    model, plain = (kmeans(X + 1, K, effort=effort, random_state=0, **options) for effort in ("auto", "plain"))
    assert len(trained) == 1 and trained[0] and model.inertia < plain.inertia
    assert model.stop_reason in ("stalled", "labels") and model.n_iter <= 3
    np.testing.assert_array_equal(model.labels, model.predict(X + 1))
    assert model.inertia == pytest.approx(-model.score(X + 1, options.get("sample_weight")))


@pytest.mark.parametrize("effort", ["auto", "draft"])
@pytest.mark.parametrize(("unit", "weight"), [(1, 0), (1e-6, 1)])
def test_a_column_that_hardly_counts_still_gets_its_clusters_means(X, trained, effort, unit, weight):
    rows, weights = np.c_[X, X[:, 0] * unit], [*[1] * D, weight]
    centers = kmeans(rows, K, feature_weights=weights, effort=effort, random_state=0).centers
    assert trained[0]
    np.testing.assert_allclose(centers[:, -1] / unit, centers[:, 0], atol=0.02)


def test_no_tolerance_runs_to_a_fixed_point(X, trained):
    for effort in "auto", "draft":
        model = kmeans(X, K, tol=0, effort=effort, random_state=0)
        assert trained[-1] and model.stop_reason == "labels"
        np.testing.assert_allclose(reference.lloyd(X, model.centers, 1), model.centers, atol=1e-6)


def test_threads_and_algorithm_change_no_bit(X, trained):
    settings = [{"n_threads": 1}, {"n_threads": 2, "algorithm": "lloyd"}, {"algorithm": "elkan"}]
    first, *others = (kmeans(X, K, random_state=0, **options) for options in settings)
    assert all(trained) and all(np.array_equal(first.centers, other.centers) for other in others)


@pytest.mark.parametrize("storage", STORAGES)
def test_sorted_rows_in_any_storage_end_as_low(X, trained, storage, memory_plan):
    memory_plan(most_block_rows=4000)
    model = kmeans(STORAGES[storage](X), K, random_state=0)
    assert model.inertia < 1.01 * kmeans(X, K, random_state=0).inertia and all(trained)


def test_rows_on_disk_are_read_a_few_times(X, memory_plan):
    class Counted(Sliced):
        n_rows = 0

        def __getitem__(self, rows):
            part = super().__getitem__(rows)
            self.n_rows += len(part)
            return part

    memory_plan(most_block_rows=4000)
    kmeans(rows := Counted(X), K, random_state=0)
    assert rows.n_rows <= 8 * N


@pytest.mark.parametrize(("distance", "is_trained"), [(8, True), (1e6, False)])
def test_clusters_that_the_levels_would_blur(X, trained, distance, is_trained):
    rows = X + distance * (np.arange(N) % 2)[:, None]
    model, plain = (kmeans(rows, K, effort=effort, random_state=0) for effort in ("auto", "plain"))
    assert bool(trained[0]) == is_trained and model.inertia < plain.inertia


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("n_distinct", [1, 60, 150])
def test_few_distinct_rows(X, n_distinct):
    rows = X[:: N // n_distinct][np.arange(N) % n_distinct]
    model = kmeans(rows, K, random_state=0)
    assert np.count_nonzero(model.cluster_sizes) == min(K, n_distinct)
    assert (model.inertia == 0) == (n_distinct <= K)


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_unit_changes_nothing(X, trained, factor):
    rows = X.astype(np.float64)
    centers = kmeans(rows * factor, K, random_state=0).centers / factor
    assert trained[0] and reference.rss(rows, centers) < 1.01 * kmeans(rows, K, random_state=0).inertia


def test_it_is_the_engine_of_draft_and_of_mini_batches(X, trained):
    plain = kmeans(X, K, effort="plain", random_state=0).inertia
    assert kmeans(X, K, effort="draft", random_state=0).inertia < 1.01 * plain
    assert MiniBatchKMeans(K, random_state=0).fit(X).inertia_ < 1.01 * plain
    assert len(trained) == 2 and all(trained)
