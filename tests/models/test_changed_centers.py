"""Everything follows centres that a user has reordered, cut, extended or edited."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from fastkm import KMeans, MiniBatchKMeans, Model, kmeans, load, plot, summarize
from fastkm.text.documents import cluster_documents
from tests import reference

START = np.array([[0.0, 1], [10, 1], [20, 1]])
X = np.repeat(START, [50, 30, 20], axis=0) + np.random.default_rng(0).normal(0, 0.1, (100, 2))
FITS = {
    "model": lambda: kmeans(X, 3, init=START),
    "estimator": lambda: KMeans(3, init=START).fit(X),
    "stream": lambda: MiniBatchKMeans(3, init=START).partial_fit(X),
}


def reorder(fitted):
    fitted.cluster_centers_ = fitted.cluster_centers_[[1, 2, 0]]


def reorder_in_place(fitted):
    fitted.cluster_centers_[:] = fitted.cluster_centers_[[1, 2, 0]]


def cut(fitted):
    fitted.centers = fitted.centers[1:]


def extend(fitted):
    fitted.cluster_centers_ = [[10.1, 1], *fitted.cluster_centers_.tolist()]


def edit_in_place(fitted):
    centers = fitted.cluster_centers_
    assert fitted.inertia_ > 0
    centers[2, 0] = 10.1


@pytest.mark.parametrize("change", [reorder, reorder_in_place, cut, extend, edit_in_place])
@pytest.mark.parametrize("kind", FITS)
def test_everything_follows(kind, change, tmp_path):
    fitted = FITS[kind]()
    change(fitted)
    centers = fitted.cluster_centers_.copy()
    k, squares = len(centers), reference.squared_distances(X, centers)
    labels = squares.argmin(axis=1)
    fitted.save(tmp_path / "model")
    for model in (
        fitted,
        getattr(fitted, "model_", fitted),
        load(tmp_path / "model"),
        pickle.loads(pickle.dumps(fitted)),
    ):
        assert (model.n_clusters_, model.labels_) == (k, None)
        if change in (reorder, reorder_in_place):
            assert model.cluster_sizes_.tolist() == [30, 20, 50]
            assert_allclose(model.cluster_inertia_, np.bincount(labels, squares.min(axis=1)))
            assert model.inertia_ == pytest.approx(-model.score(X))
        else:
            assert (model.inertia_, model.cluster_inertia_, model.cluster_sizes_) == (None, None, None)
        assert_array_equal(model.predict(X), labels)
        assert_allclose(model.transform(X) ** 2, squares)
        assert_array_equal(summarize(model, X).sizes, np.bincount(labels, minlength=k))
        assert repr(model)
    assert plot.clusters(fitted, X, Figure().add_subplot()).get_title() == f"{k} clusters"
    assert len(plot.profiles(fitted, X, Figure().add_subplot()).get_yticks()) == k
    if kind != "model":
        assert len(fitted.get_feature_names_out()) == k
        assert len(fitted.partial_fit(X).cluster_sizes_) == k
        assert_array_equal(fitted.labels_, fitted.predict(X))


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(
    ("centers", "weights"),
    [([20, 0, 10], [3, 1, 2]), ([20, 10], [3, 2]), ([0, 14, 20], [1, 2, 3]), ([40, 0, 10, 20], [1, 1, 2, 3])],
)
def test_a_stream_goes_on_with_the_weight_of_each_centre(kind, centers, weights):
    fitted = kind(3, init=[[0], [10], [20]]).partial_fit([[0], [10], [20]], sample_weight=[1, 2, 3])
    fitted.cluster_centers_ = np.c_[centers]
    fitted.partial_fit(np.c_[centers] + 1)
    assert_allclose(fitted.cluster_centers_[:, 0], centers + 1 / (np.array(weights) + 1))


def test_equal_centres_change_nothing():
    fitted = FITS["estimator"]()
    labels = fitted.labels_
    fitted.cluster_centers_ = fitted.cluster_centers_.tolist()
    assert fitted.labels_ is labels


def test_a_figure_that_is_set_after_an_edit_stays():
    fitted = FITS["estimator"]()
    edit_in_place(fitted)
    fitted.labels_ = labels = fitted.predict(X)
    assert fitted.labels_ is fitted.model_.labels is labels and fitted.inertia_ is None


def test_a_shallow_copy_has_its_own_centres():
    fitted = FITS["estimator"]()
    cut(copy.copy(fitted))
    assert fitted.cluster_sizes_.tolist() == [50, 30, 20]


def test_finer_centres_are_not_rounded_by_saving(tmp_path):
    fitted = KMeans(2).fit(np.float32([[0], [1]]))
    fitted.cluster_centers_ = np.array([[1], [1 + 1e-12]])
    fitted.save(tmp_path / "model")
    assert load(tmp_path / "model").predict([[2]]) == fitted.predict([[2]]) == [1]


@pytest.mark.parametrize(
    ("centers", "cause"),
    [
        ([[1, 2, 3]], "3 features"),
        ([1, 2], "2D array"),
        (np.empty((0, 2)), "0 sample"),
        ([[1, np.nan]], "centers contains NaN at row 0, column 1"),
        (pd.DataFrame({"b": [1], "a": [2]}), "in that order"),
    ],
)
def test_bad_centres_are_refused_and_change_nothing(centers, cause):
    fitted = KMeans(3, init=START).fit(pd.DataFrame(X, columns=["a", "b"]))
    with pytest.raises(ValueError, match=cause):
        fitted.cluster_centers_ = centers
    assert fitted.cluster_sizes_.tolist() == [50, 30, 20]


def test_a_nan_put_in_place_is_refused_at_the_next_use():
    fitted = FITS["estimator"]()
    fitted.cluster_centers_[1, 0] = np.nan
    assert fitted.inertia_ is None
    for use in fitted.predict, fitted.transform, fitted.score, fitted.partial_fit:
        with pytest.raises(ValueError, match="centers contains NaN at row 1"):
            use(X)


@pytest.mark.parametrize("way", ["assigned", "in place", "without a fit"])
def test_cosine_centres_count_by_direction(way):
    model, centers = kmeans(np.eye(2), 2, metric="cosine"), np.array([[30.0, 40], [0, 0.1]])
    if way == "assigned":
        model.centers = centers
    elif way == "in place":
        model.centers[:] = centers
    else:
        model = Model.from_centers(centers, metric="cosine")
    assert_allclose(model.transform([[1, 0], [0, 1]]), [[0.4, 1], [0.2, 0]], atol=1e-12)
    assert centers[0, 0] == 30
    with pytest.raises(ValueError, match="direction"):
        model.centers = [[0, 0]]


def test_documents_follow_their_model():
    clusters = cluster_documents(["red apple", "green apple", "fast car", "slow car"], 2, random_state=0)
    clusters.model.centers = clusters.model.centers[[clusters.labels[2]]]
    assert (clusters.top_terms(1), clusters.labels, clusters.similarities) == ([["car"]], None, None)
    with pytest.raises(ValueError, match="centres were changed"):
        clusters.typical_documents()


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_centres_make_a_new_estimator_fitted(kind, tmp_path):
    estimator = kind(feature_weights=[1, 0])
    estimator.labels_ = [7]
    estimator.cluster_centers_ = [[0, 100], [10, 0]]
    estimator.save(tmp_path / "model")
    for model in estimator, load(tmp_path / "model"):
        assert (model.n_clusters_, model.labels_, model.inertia_, model.stop_reason_) == (2, None, None, None)
        assert model.predict([[1, 0], [9, 100]]).tolist() == [0, 1]
        assert model.partial_fit([[1, 0], [9, 0]]).cluster_centers_[:, 0].tolist() == [1, 9]


@pytest.mark.parametrize("size", [1, 1e200, 1e-200])
def test_a_model_from_centres_of_any_size(size):
    model = Model.from_centers(pd.DataFrame(START * size, columns=["a", "b"]), feature_weights={"b": 2})
    assert (model.feature_names, model.feature_weights.tolist()) == (["a", "b"], [1, 2])
    assert np.bincount(model.predict(X * size)).tolist() == [50, 30, 20]


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"feature_weights": "std"}])
def test_options_that_need_data_refuse_centres_alone(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.* is measured on the data"):
        KMeans(**options).cluster_centers_ = START
