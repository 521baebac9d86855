"""Sample weights, scaling and feature weights, against their definitions."""

import numpy as np
import pandas as pd
import pytest

from fastkm import dispersion_weights, kmeans
from tests import reference
from tests.cases import ALGORITHMS, assert_same_fit, blobs, every_setting

pytestmark = pytest.mark.filterwarnings("error")

METHODS = ["std", "var", "cv", "mad"]
X = (blobs(700, 5, 4) + 9) * [1, 30, 0.01, 2, 5]
ROW_WEIGHTS = np.random.default_rng(1).integers(0, 4, len(X)) * 0.7
FRAME = pd.DataFrame(X, columns=list("abcde"))


def scaled(values, scale, weights=None):
    """`values` under the scaling that X gets."""
    counted = X if weights is None else X[weights > 0]
    if scale == "minmax":
        return (values - counted.min(axis=0)) / np.ptp(counted, axis=0)
    if scale == "standard":
        mean = np.average(X, axis=0, weights=weights)
        return (values - mean) / np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    return values


def naive_dispersion(rows, method, weights=None):
    mean = np.average(rows, axis=0, weights=weights)
    variance, mad = (np.average(np.abs(rows - mean) ** power, axis=0, weights=weights) for power in (2, 1))
    spread = (
        np.sqrt(variance) / np.abs(mean)
        if method == "cv"
        else {"std": variance**0.5, "var": variance, "mad": mad}[method]
    )
    return spread / spread.mean()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [None, "minmax", "standard"])
@pytest.mark.parametrize("weights", [None, ROW_WEIGHTS], ids=["unweighted", "weighted"])
def test_dispersion_weights(method, scale, weights):
    if (method, scale) == ("cv", "standard"):
        with pytest.raises(ValueError, match="both signs once scaled"):
            dispersion_weights(X, method, scale=scale, sample_weight=weights)
        return
    expected = naive_dispersion(scaled(X, scale, weights), method, weights)
    np.testing.assert_allclose(dispersion_weights(X, method, scale=scale, sample_weight=weights), expected, rtol=1e-9)
    model = kmeans(X, 3, feature_weights=method, scale=scale, sample_weight=weights)
    np.testing.assert_allclose(model.feature_weights, expected, rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("factor", [-1, 1e200, 1e-200])
def test_dispersion_ignores_a_common_factor(method, factor):
    np.testing.assert_allclose(dispersion_weights(X * factor, method), naive_dispersion(X, method), rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_dispersion_survives_an_offset_and_a_far_first_row(method):
    rows, weights = np.vstack([np.ones(5), X + 1.7e9]), np.append(1e-30, np.ones(len(X)))
    found = dispersion_weights(rows, method, sample_weight=weights)
    np.testing.assert_allclose(found, naive_dispersion(rows, method, weights), rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [None, "minmax"])
def test_constant_columns(method, scale):
    rows = np.column_stack([X[:, 0], np.full(len(X), 0.1), np.zeros(len(X))])
    assert dispersion_weights(rows, method, scale=scale).tolist() == [3, 0, 0]
    assert dispersion_weights(rows[:, 1:], method, scale=scale).tolist() == [1, 1]


def test_cv_refuses_a_column_of_both_signs():
    with pytest.raises(ValueError, match=r"column 3 \('d'\).*scale=\"minmax\""):
        kmeans(FRAME.assign(d=FRAME.d - 18), 3, feature_weights="cv")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("scale", [None, "minmax", "standard"])
@pytest.mark.parametrize("column_weights", [None, [2, 0, 1e4, 0.5, 1]], ids=["even", "given"])
@pytest.mark.parametrize("row_weights", [None, ROW_WEIGHTS], ids=["unweighted", "weighted"])
def test_a_fit_follows_the_reference(algorithm, scale, column_weights, row_weights):
    options = {"scale": scale, "feature_weights": column_weights, "algorithm": algorithm}
    model = kmeans(X, 4, init=X[:4], max_iter=4, tol=0, sample_weight=row_weights, **options)
    rows, w = scaled(X, scale, row_weights), np.array(column_weights or np.ones(5))
    centers = reference.lloyd(rows, rows[:4], 4, w, row_weights)
    rss = reference.rss(rows, centers, w, 1.0 if row_weights is None else row_weights)
    np.testing.assert_array_equal(model.feature_weights, w)
    np.testing.assert_allclose(scaled(model.centers, scale, row_weights), centers, rtol=1e-9)
    np.testing.assert_array_equal(model.labels, reference.nearest(rows, centers, w))
    np.testing.assert_allclose(model.transform(X) ** 2, reference.squared_distances(rows, centers, w), rtol=1e-7)
    assert (model.inertia, -model.score(X, row_weights)) == pytest.approx((rss, rss), rel=1e-9)


@every_setting
def test_every_search_works_in_the_weighted_space(options):
    model = kmeans(X, 4, scale="minmax", feature_weights="var", sample_weight=ROW_WEIGHTS, random_state=0, **options)
    rows, centers = scaled(X, "minmax", ROW_WEIGHTS), scaled(model.centers, "minmax", ROW_WEIGHTS)
    w = naive_dispersion(rows, "var", ROW_WEIGHTS)
    np.testing.assert_array_equal(model.labels, reference.nearest(rows, centers, w))
    assert model.inertia == pytest.approx(reference.rss(rows, centers, w, ROW_WEIGHTS))
    copy = kmeans(rows * np.sqrt(w), 4, sample_weight=ROW_WEIGHTS, effort="best", random_state=0)
    assert model.inertia < 1.1 * copy.inertia


def test_tol_is_relative_to_the_variance_in_the_space():
    w = np.array([9, 1, 0, 4, 1])
    rows = scaled(X, "standard") * np.sqrt(w)
    for tol in 1e-1, 1e-2, 1e-3:
        model = kmeans(X, 8, init=X[:8], scale="standard", feature_weights=w, tol=tol)
        assert model.n_iter == kmeans(rows, 8, init=rows[:8], tol=tol).n_iter


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        (FRAME, {"d": 0, "a": 50}),
        (FRAME, pd.Series({"d": 0, "a": 50})),
        (X, {3: 0, 0: 50}),
        (X, (50, 1, 1, 0, 1)),
        (X, pd.Series([50, 1, 1, 0, 1])),
    ],
)
def test_every_form_of_feature_weights(rows, weights):
    expected = kmeans(X, 4, feature_weights=np.array([50.0, 1, 1, 0, 1]), random_state=0)
    assert_same_fit(kmeans(rows, 4, feature_weights=weights, random_state=0), expected)


@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_scaling_leaves_a_constant_column_harmless(scale):
    rows = np.column_stack([X, np.full(len(X), 0.1)])
    model, plain = (kmeans(values, 4, init=values[:4], scale=scale, tol=0) for values in (rows, X))
    np.testing.assert_array_equal(model.labels, plain.labels)
    assert model.centers[:, -1].tolist() == [0.1] * 4


def test_uniform_sample_weights_only_multiply_the_inertia():
    model, plain = (kmeans(X, 4, init=X[:4], sample_weight=weight) for weight in (2.5, None))
    np.testing.assert_array_equal(model.labels, plain.labels)
    assert model.inertia == pytest.approx(2.5 * plain.inertia)


@every_setting
def test_cosine_counts_direction_alone(options):
    rows, w = blobs(500, 6, 4), np.array([1, 2, 0.5, 1, 3, 1])
    lengths = 2.0 ** np.random.default_rng(0).integers(-300, 300, (500, 1))
    model = kmeans(rows * lengths, 4, metric="cosine", feature_weights=w, random_state=0, **options)
    cosines = (rows * w) @ model.centers.T / np.sqrt(rows**2 @ w)[:, None]
    np.testing.assert_allclose(model.centers**2 @ w, 1)
    np.testing.assert_array_equal(model.labels, cosines.argmax(axis=1))
    np.testing.assert_allclose(model.transform(rows), 1 - cosines, atol=1e-12)
    assert model.inertia == pytest.approx((1 - cosines.max(axis=1)).sum())
