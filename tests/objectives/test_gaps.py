"""missing="ignore" against sums over the cells that are present."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import datasets, metrics

import fastkm
from fastkm import KMeans, kmeans

from .test_geographic import format_version


def masked_squares(X, centers):
    return np.stack([np.nansum((X.astype(float) - center) ** 2, axis=1) for center in centers.astype(float)], axis=1)


def masked_labels(X, centers):
    return np.where(np.isnan(X).all(axis=1), -1, masked_squares(X, centers).argmin(axis=1))


def blobs(n, d, k, share, seed=0, spread=10):
    rng = np.random.default_rng(seed)
    X = spread * rng.standard_normal((k, d))[np.arange(n) % k] + rng.standard_normal((n, d))
    X[rng.random(X.shape) < share] = np.nan
    return X


@pytest.mark.parametrize("seed", range(24))
def test_every_step_matches_the_naive_one(seed):
    """Whole numbers make ties, and the shifts and the far cell defeat float32."""
    rng = np.random.default_rng(seed)
    d, k = rng.choice([1, 2, 3, 7, 20, 40]), rng.choice([1, 5, 64, 65, 300])
    X = blobs(1500 if d > 3 else 5000, d, 9, rng.choice([0.02, 0.3]), seed, spread=2)
    X = (X.round() if seed % 3 == 0 else X) + rng.choice([0, 1e7])
    X[5, 0] = rng.choice([0, 1e30])
    X = X.astype(rng.choice(["f4", "f8"]), order=rng.choice(["C", "F"]))
    model = fastkm.Model.from_centers(np.where(np.isnan(X[:k]), np.nanmedian(X), X[:k]), missing="ignore")
    points, centers = model.bind(X), model.space.internal(model.centers)
    assigner = points.assigner(k)
    for _ in range(4):
        totals, squares = assigner.step(centers), masked_squares(X, model.space.external(centers))
        labels, is_usable = assigner.labels, ~np.isnan(X).all(axis=1)
        assert_array_equal(labels >= 0, is_usable)
        assert_allclose(squares[np.arange(len(X)), labels], squares.min(axis=1), rtol=1e-14)
        assert_array_equal(labels, points.nearest(centers))
        assert model.space.inertia(totals.rss.sum()) == pytest.approx(squares.min(axis=1).sum())
        centers = model.space.objective.update(totals, centers, model.space).centers


@pytest.mark.parametrize(("n", "d", "k"), [(20_000, 3, 40), (4000, 6, 9), (3000, 5, 1100)])
def test_bounds_and_running_totals_hold_over_a_long_run(n, d, k):
    X, weights = blobs(n, d, 1, 0.1), np.random.default_rng(0).integers(0, 4, n) * 0.7
    options = {"init": np.nan_to_num(X[:k]), "missing": "ignore", "sample_weight": weights, "tol": 0}
    pruned, plain = (kmeans(X, k, algorithm=algorithm, **options) for algorithm in ("auto", "lloyd"))
    assert (pruned.centers.tobytes(), pruned.history) == (plain.centers.tobytes(), plain.history)
    assert_array_equal(pruned.labels, masked_labels(X, pruned.centers))
    assert pruned.inertia == pytest.approx(weights @ masked_squares(X, pruned.centers).min(axis=1), rel=1e-10)
    largest = pruned.cluster_weights.argmax()
    rows, weights = X[pruned.labels == largest], weights[pruned.labels == largest]
    assert_allclose(pruned.centers[largest], weights @ np.nan_to_num(rows) / (weights @ ~np.isnan(rows)), rtol=1e-12)


def test_a_tie_goes_to_the_lowest_index():
    model = fastkm.Model.from_centers(np.c_[np.arange(200) % 2, np.arange(200)], missing="ignore")
    assert model.predict([[1, np.nan], [0.5, np.nan], [np.nan, 130.5]]).tolist() == [1, 0, 130]


@pytest.mark.parametrize("shape", [(300, 1, 4), (300, 4, 4), (20_000, 40, 128)])
def test_without_a_nan_no_bit_changes(shape):
    X, options = blobs(*shape, 0), {"random_state": 0, "scale": "standard"}
    plain, ignoring = kmeans(X, shape[2], **options), kmeans(X, shape[2], missing="ignore", **options)
    assert (plain.centers.tobytes(), plain.history) == (ignoring.centers.tobytes(), ignoring.history)
    assert (format_version(plain), format_version(ignoring)) == (1, 2)
    X[::3, 0] = np.nan
    assert_array_equal(plain.ignoring_missing().predict(X), ignoring.predict(X))


def test_many_clusters_are_found_from_the_complete_rows():
    X = blobs(20_000, 40, 128, 0.005)
    model = kmeans(X, 128, missing="ignore", random_state=0)
    assert_array_equal(model.labels, masked_labels(X, model.centers))
    assert metrics.adjusted_rand_score(model.labels, np.arange(len(X)) % 128) == 1


def test_a_row_without_a_usable_cell_is_in_no_cluster(stored):
    X = blobs(1500, 3, 4, 0.3)
    X[300:600] = np.nan
    expected_none = np.isnan(X[:, :2]).all(axis=1)
    model = kmeans(stored(X), 4, missing="ignore", feature_weights=[1, 1, 0], random_state=0)
    labels = masked_labels(X[:, :2], model.centers[:, :2])
    assert_array_equal(labels < 0, expected_none)
    for found in model.labels, model.predict(stored(X)), model.nearest(stored(X), 2)[0][:, 0]:
        assert_array_equal(np.asarray(found), labels)
    assert_array_equal(model.cluster_sizes, np.bincount(labels[labels >= 0]))
    assert_array_equal(fastkm.summarize(model, stored(X)).sizes, model.cluster_sizes)
    assert_array_equal(np.isnan(model.membership(X)).all(axis=1), expected_none)
    assert model.score(stored(X)) == pytest.approx(-model.inertia)


def test_statistics_are_those_of_the_present_cells(stored):
    X = blobs(1000, 3, 4, 0.3) + 1e6
    space = kmeans(stored(X), 2, missing="ignore", scale="standard").space
    assert_allclose([space.offsets, space.divisors], [np.nanmean(X, axis=0), np.nanstd(X, axis=0)], rtol=1e-10)
    spread = np.nanmean(np.abs(X - np.nanmean(X, axis=0)), axis=0)
    assert_allclose(fastkm.dispersion_weights(stored(X), "mad", missing="ignore"), spread / spread.mean())


def test_a_cluster_that_lacks_a_column_gets_its_mean():
    X = blobs(900, 4, 3, 0)
    X[::3, 1] = np.nan
    model = kmeans(X, 3, missing="ignore", random_state=0)
    assert model.cluster_sizes.tolist() == [300] * 3
    assert model.centers[model.labels[0], 1] == pytest.approx(np.nanmean(X[:, 1]))
    assert fastkm.summarize(model, X).contrasts[model.labels[0], 1] == 0


def test_one_column_gets_its_optimum():
    X = blobs(500, 1, 9, 0.2)
    assert kmeans(X, 6, missing="ignore").inertia == pytest.approx(kmeans(X[~np.isnan(X[:, 0])], 6).inertia)


def test_fewer_distinct_rows_than_clusters_stop_at_once():
    X = np.tile([[0.1, np.nan], [0.7, 0.3], [np.nan, 0.3]], (4000, 1))
    with pytest.warns(UserWarning, match="distinct clusters"):
        assert kmeans(X, 6, missing="ignore", random_state=0).n_iter < 5


def test_refusals_name_their_cause():
    frame = pd.DataFrame({"age": [1.0, np.nan, 3], "income": np.nan})
    with pytest.raises(ValueError, match="no value in column 1 .'income'"):
        kmeans(frame, 2, missing="ignore")
    with pytest.raises(ValueError, match='missing="ignore"'):
        kmeans(frame, 2)
    for dtype in "f2", "f8":
        with pytest.raises(ValueError, match="infinity at row 1, column 0"):
            kmeans(np.array([[np.nan, 1], [np.inf, 2], [0, 0]], dtype), 2, missing="ignore")
    with pytest.raises(ValueError, match="missing.*cosine"):
        kmeans(frame, 2, missing="ignore", metric="cosine")
    with pytest.raises(ValueError, match="unless X is sparse"):
        kmeans(sparse.csr_array([[1, np.nan], [2, 3]]), 2, missing="ignore")


def test_a_stream_keeps_the_mean_of_each_cell():
    X, estimator = blobs(900, 3, 1, 0.4), KMeans(1, missing="ignore")
    X[300:600, 1] = X[-1] = np.nan
    for batch in np.split(X, [300, 600, 899]):
        estimator = pickle.loads(pickle.dumps(estimator.partial_fit(batch)))
    assert_allclose(estimator.cluster_centers_[0], np.nanmean(X, axis=0))
    assert estimator.labels_.tolist() == [-1]


def test_choose_k_and_the_metrics_take_gaps():
    X, classes = blobs(400, 6, 4, 0.1), np.arange(400) % 4
    assert fastkm.choose_k(X, missing="ignore", random_state=0).best == 4
    expected = metrics.silhouette_score(metrics.pairwise.nan_euclidean_distances(X), classes, metric="precomputed")
    assert fastkm.metrics.silhouette(X, classes, missing="ignore") == pytest.approx(expected)
    within = sum(np.nansum((X[classes == c] - np.nanmean(X[classes == c], axis=0)) ** 2) for c in range(4))
    ratio = (np.nansum((X - np.nanmean(X, axis=0)) ** 2) - within) / within * 396 / 3
    assert fastkm.metrics.calinski_harabasz(X, classes, missing="ignore") == pytest.approx(ratio)
    assert 0 < fastkm.metrics.davies_bouldin(X, classes, missing="ignore") < 0.5


@pytest.mark.parametrize("options", [{}, {"trim": 0.05}, {"metric": "geographic"}])
@pytest.mark.parametrize("d", [2, 4])
def test_plots_take_gaps(options, d):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots(2)
    X = blobs(300, 2 if "metric" in options else d, 3, 0.1)
    model = kmeans(X, 3, missing="ignore", random_state=0, **options)
    dots = fastkm.plot.clusters(model, X, axes[0]).collections[0].get_offsets()
    assert len(dots) > 200 and np.isfinite(np.asarray(dots)).all()
    assert np.isfinite(np.asarray(fastkm.plot.profiles(model, X, axes[1]).images[0].get_array())).all()


def test_on_wine_it_is_as_accurate_as_filling_with_means():
    X, classes = datasets.load_wine(return_X_y=True)

    def correct(rows, seed, **options):
        table = metrics.confusion_matrix(
            classes, kmeans(rows, 3, scale="standard", random_state=seed, **options).labels
        )
        return table[optimize.linear_sum_assignment(-table)].sum()

    ignoring = filling = 0
    for seed in range(20):
        rows = np.where(np.random.default_rng(seed).random(X.shape) < 0.2, np.nan, X)
        ignoring += correct(rows, seed, missing="ignore")
        filling += correct(np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows), seed)
    assert ignoring >= filling
