import json
import pickle
import re
import zipfile

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

from fastkm import FuzzyCMeans, Model, kmeans, load
from fastkm.kernels.threads import limits
from fastkm.metrics import accuracy
from tests.memory import peak_bytes
from tests.objectives.test_reference import STORAGES

from .test_estimator import checks_with_status

IRIS, SPECIES = load_iris(return_X_y=True)


def naive_step(X, centers, m, weights=1.0, feature_weights=1.0):
    """The next centres, and the objective and the memberships of these, by the textbook's formulas in logarithms."""
    squares = (feature_weights * (X[:, None].astype(float) - centers) ** 2).sum(axis=2)
    logs = special.log_softmax(-np.log(squares + 1e-300) / (m - 1), axis=1)
    pulls = np.exp(m * (logs - logs.max(axis=0))).T * weights
    objective = (np.exp(m * logs) * squares).sum(axis=1) * weights
    return pulls @ X / pulls.sum(axis=1)[:, None], objective.sum(), np.exp(logs)


def assert_follows_textbook(X, start, m, tolerance, weights=None, feature_weights=None, stored=None):
    stored = X if stored is None else stored
    model = FuzzyCMeans(len(start), m=m, init=start, max_iter=2, tol=0, feature_weights=feature_weights)
    model.fit(stored, sample_weight=weights)
    others = m, *(1.0 if each is None else each for each in (weights, feature_weights))
    centers = naive_step(X, naive_step(X, start, *others)[0], *others)[0]
    assert (np.abs(model.cluster_centers_ - centers) <= tolerance * np.abs(X).max(axis=0)).all()
    _, objective, memberships = naive_step(X, model.cluster_centers_.astype(float), *others)
    assert model.inertia_ == pytest.approx(objective, rel=tolerance, abs=1e-200)
    assert model.score(stored, sample_weight=weights) == pytest.approx(-model.inertia_)
    assert_allclose(model.membership(stored), memberships, atol=100 * tolerance)
    assert_array_equal(np.asarray(model.labels_), np.asarray(model.predict(stored)))
    assert_array_equal(model.cluster_sizes_, np.bincount(np.asarray(model.labels_), minlength=len(start)))


def test_iris():
    model = FuzzyCMeans(3, random_state=0).fit(IRIS)
    assert round(model.inertia_, 4) == 60.5057
    assert round((model.membership(IRIS) ** 2).sum() / 150, 4) == 0.7834
    assert round(150 * accuracy(SPECIES, model.labels_)) == 134
    assert model.stop_reason_ == "centers"


@pytest.mark.filterwarnings("ignore:.*collapsed")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(20, 1300), st.sampled_from([1, 2, 5, 16, 17, 131]), st.integers(1, 11),
    st.sampled_from([1.05, 1.5, 2, 3.3, 40]), st.sampled_from(["f4", "f8"]),
)  # fmt: skip
def test_iterations_are_the_textbooks(n, d, k, m, dtype):
    rng = np.random.default_rng(n)
    X, feature_weights = rng.normal(size=(n, d)).astype(dtype), rng.integers(np.arange(d) == 0, 3, d)
    m = min(m, 3.3) if dtype == "f4" else m  # A large m draws centres nearer to a row than float32 resolves.
    start = rng.normal(size=(k, d)).astype(dtype)
    assert_follows_textbook(X, start, m, 2e-5 if dtype == "f4" else 1e-8, rng.integers(0, 3, n) * 0.7, feature_weights)


@pytest.mark.parametrize("storage", ["by column", "disk", "dask"])
def test_every_storage(storage, tmp_path, memory_plan):
    memory_plan(free_bytes=0 if storage == "disk" else np.inf, most_block_rows=400)
    X = make_blobs(1500, 5, random_state=0)[0]
    weights, stored = (np.arange(1500) >= 450) * 2.5, STORAGES[storage](X, tmp_path)  # One block has no weight.
    assert_follows_textbook(X, X[:3] + 0.5, 1.7, 1e-11, weights, stored=stored)
    fits = (FuzzyCMeans(3, scale="standard", random_state=0).fit(rows) for rows in (X, stored))
    assert_allclose(*(fit.inertia_ for fit in fits), rtol=1e-6)


@pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e4), ([1e-60, 1, 1e60, 1] * 8, 0)])
def test_wide_float64_rows_keep_their_precision(factor, offset):
    X, groups = make_blobs(17_000, 32, centers=2, random_state=0)
    X = X * factor + offset**2 * groups[:, None]
    assert_follows_textbook(X, X[[groups.argmin(), groups.argmax()]] * 1.01, 1.5, 1e-6)


def test_agrees_with_scikit_fuzzy():
    skfuzzy, start = pytest.importorskip("skfuzzy"), IRIS[[0, 60, 120]]
    memberships = naive_step(IRIS, start, 1.6)[2].T
    centers, memberships, *_ = skfuzzy.cmeans(IRIS.T, 3, 1.6, error=0, maxiter=9, init=memberships)
    model = FuzzyCMeans(3, m=1.6, init=start, max_iter=9, tol=0).fit(IRIS)
    assert_allclose(model.cluster_centers_, centers, rtol=1e-10)
    assert_allclose(model.membership(IRIS), memberships.T, atol=1e-10)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("m", [1 + 1e-12, 2, 1.5, 1e3, 1e9])
def test_rows_on_centres_belong_to_them_alone(m, dtype):
    X = np.repeat([[0.1, 0.7], [3.3, 0.2], [0.3, 9.1]], 5, axis=0).astype(dtype)
    model = FuzzyCMeans(3, m=m, init=X[::5]).fit(X)
    assert_array_equal(model.membership(X), np.repeat(np.eye(3), 5, axis=0))


def test_near_one_it_is_k_means_and_a_centre_without_weight_is_moved():
    model = FuzzyCMeans(3, m=1 + 1e-9, init=np.vstack([IRIS[[0, 60]], [99] * 4])).fit(IRIS)
    hard = kmeans(IRIS, 3, init=model.cluster_centers_)
    assert model.cluster_sizes_.all()
    assert model.inertia_ == pytest.approx(hard.inertia)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_large_m_does_not_underflow(dtype):
    start = kmeans(IRIS, 3, random_state=0).centers
    model = FuzzyCMeans(3, m=5000, init=start, max_iter=1).fit(IRIS.astype(dtype))
    assert_allclose(model.cluster_centers_, naive_step(IRIS, start, 5000)[0], rtol=1e-5)


@pytest.mark.parametrize("m", [1, 0.5, -2, np.nan, np.inf, "2", None, True])
def test_a_bad_m_is_refused(m):
    with pytest.raises(ValueError, match="Expected m to be a number above 1"):
        FuzzyCMeans(3, m=m).fit(IRIS)


def test_sparse_rows_and_infinity_are_refused():
    with pytest.raises(ValueError, match="sparse"):
        FuzzyCMeans(3).fit(sparse.csr_array(IRIS))
    with pytest.raises(ValueError, match="row 0, column 3"):
        FuzzyCMeans(3).fit(IRIS).score([[1, 1, 1, np.inf]])


@pytest.mark.parametrize(("d", "deviation"), [(64, 12), (300, 20), (100, 1000)])
def test_a_collapse_is_reported_with_an_m_that_works(d, deviation, recwarn):
    X = make_blobs(3000, d, centers=6, cluster_std=deviation, random_state=0)[0]
    with pytest.warns(ConvergenceWarning, match="collapsed") as caught:
        FuzzyCMeans(6, random_state=0).fit(X)
    m = float(re.search(r"Use m=([\d.]+)", str(caught[0].message))[1])
    model = FuzzyCMeans(6, m=m, random_state=0).fit(X)
    assert not recwarn
    assert model.membership(X).max(axis=1).mean() > 0.4


def test_files_and_pickles_keep_m(tmp_path):
    model, path = FuzzyCMeans(3, m=1.4, scale="minmax").fit(IRIS), tmp_path / "model"
    model.save(path)
    assert json.loads(zipfile.ZipFile(path).read("model.json"))["version"] == 2
    assert load(path).get_params() == model.get_params()
    for copy in load(path), Model.load(path), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.membership(IRIS), model.membership(IRIS))
        assert copy.score(IRIS) == pytest.approx(-model.inertia_)


def test_centres_that_are_set_use_m():
    model = FuzzyCMeans(m=3)
    model.cluster_centers_ = [[0.0], [4.0]]
    assert_allclose(model.membership([[1.0]]), [[0.75, 0.25]])


def test_threads_and_pauses_for_ctrl_c_change_no_bit(monkeypatch):
    X = make_blobs(30_001, 7, centers=5, random_state=0)[0].astype("f4")
    one = FuzzyCMeans(5, m=1.5, random_state=0, n_threads=1).fit(X)
    monkeypatch.setattr(limits, "WORK_PER_CALL", 200_000)
    two = FuzzyCMeans(5, m=1.5, random_state=0, n_threads=2).fit(X)
    assert (one.cluster_centers_.tobytes(), one.inertia_) == (two.cluster_centers_.tobytes(), two.inertia_)


def test_a_fit_stores_no_memberships():
    X = np.random.default_rng(0).random((100_000, 2))
    model = FuzzyCMeans(100, init=X[:100], max_iter=1).fit(X)
    assert peak_bytes(lambda: model.fit(X)) < len(X) * 100


@pytest.mark.filterwarnings("ignore")
def test_no_check_fails_that_scikit_learns_kmeans_passes():
    failed, excused = (checks_with_status(kind(), "failed") for kind in (FuzzyCMeans, sklearn.cluster.KMeans))
    assert {name: error for name, error in failed.items() if name not in excused} == {}
    check_dataframe_column_names_consistency("FuzzyCMeans", FuzzyCMeans(2))


def test_centres_that_move_to_neighbouring_groups_have_not_collapsed(recwarn):
    X = np.repeat([[0.0], [1.0], [1000.0]], 50, axis=0) + np.linspace(-0.1, 0.1, 150)[:, None]
    assert_array_equal(FuzzyCMeans(3, init=[[-20.0], [21.0], [1000.0]]).fit(X).cluster_sizes_, 50)
    assert not recwarn


def test_a_collapse_on_dense_rows_of_mostly_zeros():
    X = sparse.random_array((2000, 600), density=0.01, random_state=0).toarray()
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        FuzzyCMeans(4, random_state=0).fit(X)
