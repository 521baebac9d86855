"""metric="geographic" against the haversine formula."""

import io
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastkm
from fastkm import KMeans, Model, kmeans

EARTH_RADIUS = 6371.0088


def haversine(X, centers):
    (a, b), (c, d) = np.radians(np.asarray(X, float)).T[..., None], np.radians(np.asarray(centers, float)).T
    half = np.sin((a - c) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((b - d) / 2) ** 2
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(half))


def format_version(model):
    model.save(file := io.BytesIO())
    return json.loads(zipfile.ZipFile(file).read("model.json"))["version"]


def globe(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.c_[np.degrees(np.arcsin(rng.uniform(-1, 1, n))), rng.uniform(-180, 180, n)]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("extent", [1, 1e-4])
def test_labels_and_distances_are_those_of_the_haversine_formula(dtype, extent):
    X = (globe(20_000) * extent + (1 - extent) * np.array([48.0, 11.0])).astype(dtype)
    model = kmeans(X, 40, metric="geographic", random_state=0)
    distances = haversine(X, model.centers)
    assert model.centers.shape == (40, 2) and model.centers.dtype == dtype and model.n_iter < 300
    assert_allclose(distances[np.arange(len(X)), model.labels], distances.min(axis=1), rtol=1e-9)
    assert_array_equal(model.predict(X), model.labels)
    assert_array_equal(model.predict(X[:200]), model.labels[:200])
    assert_allclose(model.transform(X), distances, rtol=1e-6)
    assert_allclose(model.nearest(X[:500], 3)[1], np.sort(distances[:500])[:, :3], rtol=1e-6)


def test_groups_on_the_date_line_and_the_poles_stay_whole():
    rng = np.random.default_rng(0)
    fiji = np.c_[rng.normal(-17, 1, 300), (rng.normal(0, 1, 300) % 360) - 180]
    pole = np.c_[90 - rng.random(300), rng.uniform(-180, 180, 300)]
    X = np.vstack([fiji, pole, pole * [-1, 1]])
    model = kmeans(X, 3, metric="geographic", random_state=0)
    assert model.cluster_sizes.tolist() == [300] * 3
    assert haversine([[-17, 180], [90, 0], [-90, 0]], model.centers).min(axis=1).max() < 20
    assert fastkm.summarize(model, X).contrasts.shape == (3, 2)
    assert fastkm.choose_k(X, metric="geographic", random_state=0).best == 3
    assert format_version(model) == 2


def test_what_is_no_place_is_refused_by_row(stored):
    X = globe(1000)
    X[700, 0] = 91
    with pytest.raises(ValueError, match="91 at row 700, column 0; expected a latitude"):
        kmeans(stored(X), 2, metric="geographic")


@pytest.mark.parametrize("option", [{"scale": "standard"}, {"feature_weights": [1, 2]}])
def test_scaling_and_weights_are_refused(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.*geographic"):
        kmeans(globe(20), 2, metric="geographic", **option)


def test_only_two_columns_are_taken():
    with pytest.raises(ValueError, match="two columns"):
        kmeans(np.eye(3), 2, metric="geographic")
    with pytest.raises(ValueError, match="expecting 2 features"):
        Model.from_centers([[0, 0]], metric="geographic").predict(np.eye(3))


def test_a_row_that_lacks_a_coordinate_is_in_no_cluster(stored):
    X = globe(1000)
    X[::7, 0] = X[::11, 1] = np.nan
    is_whole = ~np.isnan(X).any(axis=1)
    model = kmeans(stored(X), 5, metric="geographic", missing="ignore", random_state=0)
    expected = np.where(is_whole, haversine(X, model.centers).argmin(axis=1), -1)
    assert_array_equal(np.asarray(model.labels), expected)
    assert_array_equal(np.asarray(model.nearest(stored(X))[0])[:, 0], expected)
    assert model.cluster_sizes.sum() == is_whole.sum()


def test_a_stream_follows_its_places():
    rng, estimator = np.random.default_rng(0), KMeans(1, metric="geographic")
    for longitude in 179, -179:
        estimator.partial_fit(rng.normal([10, longitude], 0.01, (100, 2)))
    assert haversine([[10, 180]], estimator.cluster_centers_) < 1
