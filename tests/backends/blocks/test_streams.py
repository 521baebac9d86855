import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.utils.estimator_checks import check_estimator

from fastkm import KMeans, MiniBatchKMeans, load
from tests import reference

BOTH = pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])


def fed(estimator, X, n_batches=10, weights=None):
    for rows in np.array_split(np.arange(len(X)), n_batches):
        estimator.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
    return estimator


def test_partial_fit_takes_the_steps_of_scikit_learn(blobs):
    X, weights = blobs(), np.arange(3000) % 4
    ours, theirs = (
        fed(kind(5, init=X[:5], reassignment_ratio=0), X, weights=weights)
        for kind in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert (ours.inertia_, ours.n_steps_) == (pytest.approx(theirs.inertia_), theirs.n_steps_)


@BOTH
@pytest.mark.parametrize("options", [{}, {"scale": "standard", "feature_weights": "var"}, {"metric": "cosine"}])
def test_a_stream_comes_close_to_a_full_fit(blobs, kind, options):
    X = blobs(10_000, dtype=np.float32, spread=5)
    estimator = fed(kind(6, random_state=0, **options), X)
    assert -estimator.score(X) < 1.05 * KMeans(6, random_state=0, **options).fit(X).inertia_
    assert estimator.cluster_centers_.dtype == np.float32
    np.testing.assert_array_equal(estimator.labels_, estimator.predict(X[-1000:]))
    assert estimator.inertia_ == pytest.approx(-estimator.score(X[-1000:]))


@BOTH
def test_the_rows_of_a_fit_still_count(kind):
    estimator = kind(1).fit([[0.0], [2.0]], sample_weight=[1, 3]).partial_fit([[6.5]])
    assert estimator.cluster_centers_[0, 0] == pytest.approx((0 + 3 * 2 + 6.5) / 5)
    assert estimator.fit([[1.0]]).partial_fit([[2.0]]).cluster_centers_[0, 0] == 1.5


@BOTH
def test_late_batches_still_move_float32_centres(kind):
    estimator = kind(1).partial_fit(np.ones((1, 1), np.float32)).partial_fit([[1]], sample_weight=[1e8])
    for _ in range(100):
        estimator.partial_fit([[2]])
    assert estimator.cluster_centers_[0, 0] == np.float32(1 + 1e-6)


@BOTH
def test_a_stream_goes_on_from_centres_that_were_set(kind):
    estimator = kind(1).partial_fit([[0.0]]).partial_fit([[0.0]])
    estimator.cluster_centers_ = np.array([[3.0]])
    assert estimator.partial_fit([[0.0]]).cluster_centers_[0, 0] == 2


@BOTH
@pytest.mark.parametrize(
    ("batch", "weights", "message"),
    [
        (np.ones((9, 4)), None, "4 features"),
        (np.full((9, 5), np.nan), None, "NaN at row 0"),
        (np.ones((0, 5)), None, "0 sample"),
        (np.ones((9, 5)), -np.ones(9), "not negative"),
    ],
)
def test_a_refused_batch_leaves_the_model_as_it_was(blobs, kind, batch, weights, message):
    estimator = fed(kind(4, random_state=0), blobs(), 3)
    before = pickle.dumps(estimator)
    with pytest.raises(ValueError, match=message):
        estimator.partial_fit(batch, sample_weight=weights)
    assert pickle.dumps(estimator) == before


@BOTH
def test_batches_must_keep_their_columns(blobs, kind):
    frame = pd.DataFrame(blobs(d=2), columns=["a", "b"])
    estimator = kind(3).partial_fit(frame).partial_fit(frame)
    with pytest.raises(ValueError, match="same order"):
        estimator.partial_fit(frame[["b", "a"]])


@BOTH
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_centres_that_the_first_batch_could_not_use_are_placed_later(kind):
    estimator = kind(2, random_state=0).partial_fit(np.zeros((5, 1)))
    assert sorted(estimator.partial_fit([[0.0], [9.0]]).cluster_centers_[:, 0])[1] == 9


@pytest.mark.parametrize("store", [np.asarray, lambda X: da.from_array(X, (20_000, -1))])
def test_fit_is_exact_for_its_centres_and_near_the_optimum(blobs, store):
    X, weights = blobs(100_000), np.arange(100_000) % 3
    estimator = MiniBatchKMeans(6, random_state=0).fit(store(X), sample_weight=weights)
    reference.assert_nearest(X, estimator.cluster_centers_, np.asarray(estimator.labels_))
    assert estimator.inertia_ == pytest.approx(reference.rss(X, estimator.cluster_centers_, sample_weight=weights))
    assert estimator.inertia_ < 1.002 * KMeans(6, random_state=0).fit(X, sample_weight=weights).inertia_


def test_few_centres_are_left_on_a_single_row_of_wide_noise():
    """Among such rows, a centre that starts on one attracts no other."""
    X = np.random.default_rng(0).random((30_000, 128), dtype=np.float32)
    for seed in range(3):
        assert np.count_nonzero(MiniBatchKMeans(100, random_state=seed).fit(X).cluster_sizes_ < 5) <= 10


def test_the_stopping_parameters_work(blobs):
    X = blobs(100_000, 32, spread=0.5)

    def fit(**options):
        return MiniBatchKMeans(40, random_state=0, **options).fit(X)

    assert fit(max_no_improvement=0).n_steps_ < fit().n_steps_ < fit(max_no_improvement=30).n_steps_
    assert fit(tol=100).n_steps_ < fit().n_steps_
    assert fit().stop_reason_ == "stalled"
    for batch_size in 1, 1024, 10**6:
        assert fit(max_iter=2, batch_size=batch_size, max_no_improvement=None).n_iter_ in (1, 2)
    converged = fit(max_no_improvement=None, max_iter=1000)
    np.testing.assert_allclose(reference.lloyd(X, converged.cluster_centers_, 1), converged.cluster_centers_)
    unlabelled = fit(compute_labels=False)
    assert unlabelled.labels_ is None
    assert unlabelled.inertia_ == fit().inertia_


def test_it_takes_every_parameter_of_scikit_learn():
    assert sklearn.cluster.MiniBatchKMeans().get_params().items() <= MiniBatchKMeans().get_params().items()


@pytest.mark.parametrize(
    "bad", [{"batch_size": 0}, {"init_size": -1}, {"max_no_improvement": -1}, {"reassignment_ratio": -1}]
)
def test_bad_parameters_are_named(blobs, bad):
    for method in "fit", "partial_fit":
        with pytest.raises(ValueError, match=next(iter(bad))):
            getattr(MiniBatchKMeans(**bad), method)(blobs())


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass():
    random_draws = "weighted rows and repeated rows are drawn differently"
    known = {f"check_sample_weight_equivalence_on_{kind}_data": random_draws for kind in ("dense", "sparse")}
    check_estimator(MiniBatchKMeans(2), expected_failed_checks=known)


@BOTH
def test_a_saved_stream_goes_on_where_it_stopped(kind, tmp_path):
    kind(1).partial_fit([[0.0]]).partial_fit([[0.0]], sample_weight=[2]).save(tmp_path / "model")
    assert load(tmp_path / "model").partial_fit([[4.0]]).cluster_centers_[0, 0] == 1
