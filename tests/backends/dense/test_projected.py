"""Bounds from principal axes hold for the true distances, and leave the labels exact."""

import numpy as np
import pytest

from fastkm import Model
from fastkm.backends.dense import choice, projected
from fastkm.backends.dense.layout import Layout
from fastkm.backends.dense.wide import WideLabeller
from fastkm.kernels.dense.frame import GAIN, ORIGIN
from fastkm.kernels.runtime.host import BYTE_DOT_LANES
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import limit_threads
from fastkm.kernels.wide.projected import BLOCK, CENTER_RATE, ROW_ERROR, SLACK, SPREAD, label_by_projection
from fastkm.objectives.space import Space
from tests import reference
from tests.datasets import KINDS


def low_rank(rng, n, d):
    return rng.normal(size=(n, 6)) @ rng.normal(size=(6, d))


@pytest.mark.parametrize("kind", [*KINDS.values(), low_rank], ids=[*KINDS, "low rank"])
@pytest.mark.parametrize(("d", "width", "k", "dtype"), [(21, 16, 1100, np.float32), (270, 256, 150, np.float64)])
def test_every_bound_is_below_the_true_distance(monkeypatch, kind, d, width, k, dtype):
    rng = np.random.default_rng(d)
    X, weights = kind(rng, 203, d).astype(dtype), rng.random(d) + 0.1
    layout = Layout(X, Space(weights, dtype=dtype))
    centers = layout.space.internal(X[rng.choice(len(X), k)] * rng.choice([1, 1, 0.9], (k, 1)))
    centers[~(np.abs(projected._in_frame(centers[:, :d], layout)).max(axis=1) < 1e15)] = layout.frame[ORIGIN]
    points = projected._in_frame(centers[:, :d], layout)
    projection, found = projected.projection_of(points, np.linalg.svd(points)[2][: width - 1].T), []

    def noting_bounds(*arguments):
        label_by_projection(*arguments)
        scratch = arguments[7]
        scores, terms = scratch.scores[0, :BLOCK, :k], scratch.terms[0, :BLOCK]
        errors = terms[:, ROW_ERROR, None] + projection.errors[np.arange(k) // LANES]
        found.append(np.sqrt(np.maximum(scores * (1 - SPREAD) - terms[:, SLACK, None], 0)) - errors)

    monkeypatch.setattr(projected, "label_by_projection", noting_bounds)
    monkeypatch.setattr(projected, "spans", lambda n_blocks, *_: [(b, b + 1) for b in range(n_blocks)])
    labeller = projected.ProjectedLabeller(layout, k, WideLabeller(layout, k, False, False))
    with limit_threads(1), np.errstate(all="ignore"):
        assert labeller.scan(centers, projection)
    reference.assert_nearest(X, centers[:, :d], labeller.labels[: len(X)], weights)
    true = np.sqrt(reference.squared_distances(X, centers[:, :d], layout.frame[GAIN, :d] ** 2))
    lower = np.vstack(found)[: len(X)]
    assert not (lower > true * (1 + 2 * CENTER_RATE)).any()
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
    monkeypatch.setattr(projected.ProjectedLabeller, "scan", lambda *given: scans.append(1) or scan(*given))
    np.testing.assert_array_equal(model.predict(X), expected)
    assert bool(scans) == is_projected
    X[20_001, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 20001"):
        model.predict(X)
