import numpy as np
import pandas as pd
import pytest

from fastkm import KMeans, MiniBatchKMeans, kmeans
from fastkm.backends import open_source
from fastkm.fitting import pipeline
from fastkm.fitting.sampling import Sample
from fastkm.fitting.seeding import ward
from fastkm.objectives.space import Space
from tests import reference

from .families import FAMILIES
from .test_quality import STORAGES


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("options", [{}, {"effort": "plain"}, {"effort": "draft"}, {"max_iter": 3}])
def test_a_sample_that_hides_the_remote_rows_does_not_survive(monkeypatch, storage, options):
    X, _ = FAMILIES["remote groups last"](np.random.default_rng(0), 20_000, 8, 20)
    expected = kmeans(X, 20, random_state=0).inertia

    def bulk_alone(points, k, size, rng):
        rows = open_source(X[:2000], 10).bind(points.space)
        return Sample(rows, np.arange(2000), np.full(2000, 0.1))

    monkeypatch.setattr(pipeline, "coreset", bulk_alone)
    model = kmeans(STORAGES[storage](X), 20, random_state=0, **options)
    assert model.inertia < 1.02 * expected and model.n_iter <= options.get("max_iter", 300)
    reference.assert_nearest(X, model.centers, np.asarray(model.labels))


def test_plain_iterations_from_given_centres_are_left_as_they_end():
    X = np.array([[0.0], [1], [100], [101], [200], [201]])
    assert kmeans(X, 3, init=X[[0, 1, 3]]).cluster_sizes.tolist() == [1, 1, 4]


@pytest.mark.parametrize("k", [50, 3000])
def test_cheapest_pairs_are_disjoint_and_cost_what_merging_does(k):
    rng, space = np.random.default_rng(0), Space(np.array([1.0, 2, 0.5]))
    centers, masses = rng.normal(size=(k, 3)), rng.random(k) + 0.1
    kept, gone, costs = ward.cheapest_pairs(space.pad(centers), masses, 10, space)
    naive = reference.squared_distances(centers, centers, space.weights[:3]) / (1 / masses[:, None] + 1 / masses)
    np.fill_diagonal(naive, np.inf)
    assert len({*kept, *gone}) == 20 and (masses[kept] >= masses[gone]).all()
    np.testing.assert_allclose(costs, naive[kept, gone])
    assert costs[0] == pytest.approx(naive.min()) and costs[-1] <= np.sort(naive.min(axis=1))[30]


def test_merging_many_centres_keeps_their_mean():
    rng, space = np.random.default_rng(0), Space(np.ones(2))
    groups = 100 * rng.normal(size=(40, 2))
    merged = ward.merge(
        space.pad(np.repeat(groups, 70, axis=0) + 1e-3 * rng.normal(size=(2800, 2))), np.ones(2800), 2760, space
    )
    np.testing.assert_allclose(np.sort(merged[:, :2], axis=0), np.sort(groups, axis=0), atol=1e-3)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(("d", "n_batches", "metric"), [(8, 40, "euclidean"), (50, 7, "euclidean"), (20, 25, "cosine")])
def test_a_stream_that_arrives_group_by_group(kind, d, n_batches, metric):
    rng = np.random.default_rng(d)
    X = np.repeat(rng.uniform(-10, 10, (10, d)), 2000, axis=0) + rng.normal(size=(20_000, d))
    stream = kind(10, random_state=0, metric=metric)
    for batch in np.array_split(X, n_batches):
        stream.partial_fit(batch)
    assert -stream.score(X) < 1.1 * kmeans(X, 10, random_state=0, metric=metric).inertia
    assert stream.model_.cluster_weights.sum() == pytest.approx(len(X), rel=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tol", [0, 1e-4])
def test_cosine_with_fewer_directions_than_clusters_stops_at_once(dtype, tol):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(20, 64))[rng.integers(20, size=200)] * rng.uniform(1, 9, (200, 1))).astype(dtype)
    model = kmeans(X, 40, metric="cosine", tol=tol, random_state=0)
    assert model.n_iter <= 2 and model.inertia < 1e-10


def test_a_named_start_is_matched_by_name():
    table = pd.DataFrame({"a": [0.0, 0, 9, 9], "b": [9.0, 9, 0, 0]})
    assert kmeans(table, 2, init=table.iloc[[0, 2], ::-1]).labels.tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"columns of X, \['a', 'b'\], or no names; got \['a', 'c'\]"):
        kmeans(table, 2, init=table[1:3].set_axis(["a", "c"], axis=1))
