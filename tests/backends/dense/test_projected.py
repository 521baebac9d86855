"""Bounds from principal axes hold for the true distances, and leave the labels exact."""

import numpy as np
import pytest

from fastkm import Model
from fastkm.backends.dense import choice, projected
from fastkm.backends.dense.layout import Layout
from fastkm.backends.dense.wide import WideLabeller
from fastkm.kernels.dense.frame import GAIN
from fastkm.kernels.runtime.host import BYTE_DOT_LANES
from fastkm.objectives.space import Space
from tests import reference
from tests.datasets import KINDS


def low_rank(rng, n, d):
    return rng.normal(size=(n, 6)) @ rng.normal(size=(6, d))


@pytest.mark.parametrize("kind", [*KINDS.values(), low_rank], ids=[*KINDS, "low rank"])
@pytest.mark.parametrize(("d", "width", "dtype"), [(20, 16, np.float32), (70, 48, np.float64)])
def test_every_bound_is_below_the_true_distance(monkeypatch, kind, d, width, dtype):
    rng = np.random.default_rng(d)
    X, weights, k = kind(rng, 1003, d).astype(dtype), rng.random(d) + 0.1, 150
    layout = Layout(X, Space(weights, dtype=dtype))
    centers, order = layout.space.internal(X[rng.choice(len(X), k)]), rng.permutation(k).astype(np.int32)
    points = projected._in_frame(centers[:, :d], layout)
    axes = np.linalg.svd(np.clip(points, -1e100, 1e100))[2][: width - 1].T
    labeller, bound = (
        projected.ProjectedLabeller(layout, k, WideLabeller(layout, k, False, False)),
        projected.projected.bound_by_projection,
    )
    labeller._group_size, found = 32, []

    def noting_bounds(*arguments):
        bound(*arguments)
        found.append(np.hstack(arguments[-2].lower)[:, : len(X)].T.copy())

    monkeypatch.setattr(projected.projected, "bound_by_projection", noting_bounds)
    with np.errstate(all="ignore"):
        assert labeller.scan(centers, projected.projection_of(points, axes), order)
    reference.assert_nearest(X, centers[:, :d], labeller.labels[: len(X)], weights)
    distances = np.sqrt(reference.squared_distances(X, centers[order, :d], layout.frame[GAIN, :d] ** 2))
    (lower,), true = found, np.minimum.reduceat(distances, np.arange(0, k, 32), axis=1)
    assert not (lower > true).any()
    if kind is low_rank:
        assert np.median(lower / (true + 1e-9)) > 0.8


@pytest.mark.skipif(not BYTE_DOT_LANES, reason="needs 8-bit dot products")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("noise", "is_projected"), [(0.1, True), (100, False)])
def test_predict_uses_them_where_they_pay(monkeypatch, metric, noise, is_projected):
    rng, scans, scan = np.random.default_rng(0), [], projected.ProjectedLabeller.scan
    X = low_rank(rng, 30_011, 128) + noise * rng.normal(size=(30_011, 128))
    model = Model.from_centers(X[:1500] * 0.9, metric=metric)
    expected = model.predict(X)
    monkeypatch.setattr(choice, "may_pay", lambda *_: True)
    monkeypatch.setattr(projected, "_BOUND_BYTES", 0)  # So that the rows take several stretches.
    monkeypatch.setattr(projected.ProjectedLabeller, "scan", lambda *given: scans.append(1) or scan(*given))
    np.testing.assert_array_equal(model.predict(X), expected)
    assert bool(scans) == is_projected
    X[20_001, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 20001"):
        model.predict(X)
