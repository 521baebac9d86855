"""`to_sklearn`, and the tools that it leads to."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import NotFittedError

import fastkm

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 400, 4)) * [1, 10, 100, 0.1] + [0, 30, -200, 1]
WEIGHTS = [3, 0.5, 1, 0]
OPTIONS = [
    {},
    {"scale": "standard", "feature_weights": WEIGHTS},
    {"metric": "cosine", "feature_weights": WEIGHTS},
]


def fit(rows=X, k=6, **options):
    return fastkm.KMeans(k, random_state=0, **options).fit(rows)


@given(
    space=st.sampled_from([{}, {"metric": "cosine"}, *({"scale": s} for s in ("minmax", "standard", "robust"))]),
    feature_weights=st.sampled_from([None, "std", WEIGHTS]),
    dtype=st.sampled_from(["f4", "f8"]),
    k=st.integers(1, 9),
)
def test_labels_and_distances_are_the_same(space, feature_weights, dtype, k):
    model, rows = fit(X.astype(dtype), k, feature_weights=feature_weights, **space), NEW.astype(dtype)
    exported = model.to_sklearn()
    assert b"fastkm" not in pickle.dumps(exported)
    np.testing.assert_array_equal(exported.predict(rows), model.predict(rows))
    distances = exported.transform(rows) ** 2 / 2 if "metric" in space else exported.transform(rows)
    np.testing.assert_allclose(distances, model.transform(rows), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("options", OPTIONS[:2])
@pytest.mark.parametrize(
    ("factor", "offset", "dtype"), [(1, 1e12, "f8"), (1, 1e6, "f4"), (1e200, 0, "f8"), (1e-200, 0, "f8")]
)
def test_rows_far_from_the_origin_and_of_extreme_size(options, factor, offset, dtype):
    model, rows = fit((X * factor + offset).astype(dtype), **options), (NEW * factor + offset).astype(dtype)
    np.testing.assert_array_equal(model.to_sklearn().predict(rows), model.predict(rows))


@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"metric": "cosine", "feature_weights": "std"}])
def test_sparse_rows_stay_sparse(options):
    rows = sparse.csr_array(np.where(RNG.random((300, 40)) < 0.3, RNG.random((300, 40)), 0))
    model = fit(rows, **options)
    np.testing.assert_array_equal(model.to_sklearn().predict(rows), model.labels_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", OPTIONS)
def test_column_names_are_checked(options):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = fit(frame, **options)
    exported = model.to_sklearn()
    np.testing.assert_array_equal(exported.predict(frame), model.labels_)
    assert len(exported.get_feature_names_out()) == 6
    with pytest.raises(ValueError, match="feature names"):
        exported.predict(frame[list("bacd")])


@pytest.mark.parametrize("kind", [fastkm.MiniBatchKMeans, fastkm.FuzzyCMeans])
def test_the_other_estimators(kind):
    model = kind(2, feature_weights=WEIGHTS, random_state=0).fit(X)
    np.testing.assert_array_equal(model.to_sklearn().predict(X), model.labels_)


def test_a_plain_model_becomes_a_kmeans_with_its_own_copy_of_the_present_centers():
    model = fastkm.kmeans(X, 3, random_state=0)
    model.centers[0] += 1
    with fastkm.patch_sklearn():
        exported = model.to_sklearn()
    assert (type(exported).__module__, exported.n_clusters) == ("sklearn.cluster._kmeans", 3)
    np.testing.assert_array_equal(exported.cluster_centers_, model.centers)
    assert not np.shares_memory(exported.cluster_centers_, model.centers)


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (fastkm.KMeans(3, missing="ignore"), "missing cells"),
        (fastkm.KMeans(3, trim=0.1), "cut-off"),
        (fastkm.KMeans(3, metric="geographic"), "sphere"),
        (fastkm.BalancedKMeans(3), "prices"),
    ],
)
def test_what_scikit_learn_cannot_express_is_refused(estimator, reason):
    with pytest.raises(NotFittedError):
        estimator.to_sklearn()
    with pytest.raises(ValueError, match=f"cannot express.*{reason}"):
        estimator.fit(X[:, :2]).to_sklearn()


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS)
def test_onnx(options):
    skl2onnx, onnxruntime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    onnxruntime.disable_telemetry_events()
    model, rows = fit(**options), NEW.astype(np.float32)
    graph = skl2onnx.to_onnx(model.to_sklearn(), rows[:1]).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    np.testing.assert_array_equal(session.run(["label"], {"X": rows})[0], model.predict(rows))


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS)
def test_skops_trusts_every_class(options):
    skops, model = pytest.importorskip("skops.io"), fit(**options)
    loaded = skops.load(io.BytesIO(skops.dumps(model.to_sklearn())))
    np.testing.assert_array_equal(loaded.predict(NEW), model.predict(NEW))


@pytest.mark.slow
def test_mlflows_default_save(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.chdir(tmp_path)
    mlflow, model = pytest.importorskip("mlflow"), fit(**OPTIONS[1])
    mlflow.sklearn.save_model(model.to_sklearn(), "model")
    np.testing.assert_array_equal(mlflow.pyfunc.load_model("model").predict(NEW), model.predict(NEW))


@pytest.mark.slow
def test_imbalanced_learns_samplers():
    imblearn = pytest.importorskip("imblearn")
    classes, estimator = (X[:, 0] > 1).astype(int), fastkm.KMeans(6, random_state=0, **OPTIONS[1])
    few, many = sorted(np.bincount(classes))

    rows, labels = imblearn.under_sampling.ClusterCentroids(estimator=estimator).fit_resample(X, classes)
    np.testing.assert_array_equal(rows[labels == 0], fit(X[classes == 0], few, **OPTIONS[1]).cluster_centers_)

    sampler = imblearn.over_sampling.KMeansSMOTE(kmeans_estimator=estimator, random_state=0)
    assert np.bincount(sampler.fit_resample(X, classes)[1]).min() >= many
    np.testing.assert_array_equal(sampler.kmeans_estimator_.labels_, estimator.fit(X).labels_)
