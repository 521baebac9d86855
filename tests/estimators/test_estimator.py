"""`KMeans` among scikit-learn's tools."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from fastkm import KMeans, kmeans
from tests import reference
from tests.cases import Z_LABELS, Z, assert_same_fit, blobs

FRAME = pd.DataFrame(Z, columns=["east", "north"], index=np.arange(1000) * 2)


def checks_with_status(estimator, status):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    return {result["check_name"]: result["exception"] for result in results if result["status"] == status}


@pytest.mark.filterwarnings("ignore")
def test_no_check_fails_that_scikit_learns_kmeans_passes():
    failed, excused = (checks_with_status(kind(), "failed") for kind in (KMeans, sklearn.cluster.KMeans))
    assert {name: error for name, error in failed.items() if name not in excused} == {}
    check_dataframe_column_names_consistency("KMeans", KMeans())


def test_parameters_attributes_and_methods_are_a_superset():
    ours, theirs = KMeans(), sklearn.cluster.KMeans()
    assert (theirs.get_params() | {"algorithm": "auto"}).items() <= ours.get_params().items()
    ours, theirs = ours.fit(FRAME), theirs.fit(FRAME)
    for name in (name for name in dir(theirs) if not name.startswith("_")):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        if callable(expected):
            assert list(inspect.signature(mine).parameters) == list(inspect.signature(expected).parameters)
        else:
            assert type(mine) is type(expected), name
            assert getattr(mine, "dtype", None) == getattr(expected, "dtype", None), name


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("d", [2, 40])
def test_the_same_start_gives_scikit_learns_fit(tol, d):
    X = blobs(2000, d, 7, spread=3)
    ours, theirs = (kind(7, init=X[:7], tol=tol).fit(X) for kind in (KMeans, sklearn.cluster.KMeans))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), rtol=1e-6)
    assert (ours.inertia_, ours.score(X[:99])) == pytest.approx((theirs.inertia_, theirs.score(X[:99])))
    assert ours.n_iter_ == theirs.n_iter_


def test_the_estimator_is_a_face_on_kmeans():
    options = {"feature_weights": "std", "scale": "minmax", "n_init": 2, "random_state": 3}
    assert_same_fit(KMeans(6, **options).fit(Z).model_, kmeans(Z, 6, **options))


def test_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), KMeans(4, random_state=0))
    assert reference.partition(pipeline.fit_predict(Z)) == reference.partition(Z_LABELS)
    features = make_pipeline(KMeans(4, random_state=0), LogisticRegression())
    assert features.fit(Z, Z_LABELS, kmeans__sample_weight=np.arange(1000)).score(Z, Z_LABELS) == 1


def test_in_a_grid_search():
    grid = {"n_clusters": [2, 4, 7], "feature_weights": [[1, 0], None]}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(KMeans(random_state=0), grid, cv=folds, scoring="adjusted_rand_score").fit(Z, Z_LABELS)
    assert search.best_params_ == {"n_clusters": 4, "feature_weights": None}
    assert GridSearchCV(KMeans(), {"n_clusters": [2, 4]}, cv=folds).fit(Z).best_params_ == {"n_clusters": 4}


@pytest.mark.parametrize("options", [{}, {"scale": "standard", "feature_weights": {"north": 3}}, {"metric": "cosine"}])
def test_a_pickle_predicts_the_same_and_holds_no_rows(options):
    model = KMeans(5, random_state=0, **options).fit(FRAME)
    content = pickle.dumps(model)
    assert len(content) < Z.nbytes / 2
    copy = pickle.loads(content)
    np.testing.assert_array_equal(copy.predict(FRAME), model.labels_)
    np.testing.assert_array_equal(copy.transform(FRAME), model.transform(FRAME))
    assert copy.history_ == model.history_
    assert_same_fit(clone(copy).fit(FRAME).model_, model.model_)


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(Z, schema=["east", "north"])], ids=["pandas", "polars"])
def test_column_names_are_kept_and_checked(frame):
    model = KMeans(4, random_state=0).fit(frame)
    assert model.feature_names_in_.tolist() == ["east", "north"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["north", "east"]])
    with pytest.raises(ValueError, match="in that order"):
        model.model_.predict(frame[["north", "east"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(Z)
    assert not hasattr(model.fit(Z), "feature_names_in_")


def test_set_output():
    model = KMeans(2, random_state=0).set_output(transform="pandas")
    for table in model.fit_transform(FRAME), model.transform(FRAME):
        assert table.columns.tolist() == model.get_feature_names_out().tolist() == ["kmeans0", "kmeans1"]
        assert table.index.equals(FRAME.index)
        np.testing.assert_allclose(table**2, reference.squared_distances(Z, model.cluster_centers_))
    assert isinstance(model.membership(FRAME), np.ndarray)
    assert model.set_output(transform="polars").transform(FRAME).columns == ["kmeans0", "kmeans1"]


def test_centres_that_a_user_sets_are_used():
    model = KMeans(4, random_state=0).fit(Z)
    labels = model.labels_
    model.cluster_centers_ = model.cluster_centers_[::-1]
    np.testing.assert_array_equal(model.predict(Z), 3 - labels)


@pytest.mark.parametrize("method", ["predict", "transform", "score", "membership"])
def test_before_a_fit(method):
    with pytest.raises(NotFittedError):
        getattr(KMeans(), method)(Z)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_membership_is_inverse_to_the_squared_distance(dtype):
    X, weights = Z.astype(dtype), np.array([1, 4])
    model = KMeans(6, feature_weights=weights, random_state=0).fit(X)
    closeness = 1 / reference.squared_distances(X, model.cluster_centers_, weights)
    np.testing.assert_allclose(model.membership(X), closeness / closeness.sum(axis=1, keepdims=True), rtol=1e-5)
    np.testing.assert_array_equal(model.membership(model.cluster_centers_), np.eye(6))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_membership_is_largest_at_the_label_even_near_a_tie(metric):
    model = KMeans(2, init=np.eye(2), metric=metric).fit(np.eye(2))
    X = np.array([[1, 1], [0, 0], [1e-9, 2e-9], [1e6, 1e6 + 0.125], [1, 1 + 2e-7]], np.float32)
    membership = model.membership(X)
    np.testing.assert_array_equal(membership.argmax(axis=1), model.predict(X))
    np.testing.assert_allclose(membership.sum(axis=1), 1, rtol=1e-6)
