"""The search of encoded centres equals a stable sort of all exact distances, and its bounds hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastkm.backends import open_source
from fastkm.backends.dense import tuning
from fastkm.backends.dense.nearest import _encode, encode_centers, find_nearest
from fastkm.kernels.dense.frame import GAIN, ORIGIN
from fastkm.kernels.runtime.jit import kernel
from fastkm.kernels.threads import limits as threads
from fastkm.kernels.wide.nearest import LENGTH, _encode_row, _score_block, locate
from fastkm.objectives.space import Space
from tests import reference
from tests.datasets import KINDS, problems


def prepared(X, centers, weights=None, prices=None, in_bytes=False):
    space = Space(np.ones(X.shape[1]) if weights is None else weights)
    points, prices = open_source(X).bind(space), np.zeros(len(centers)) if prices is None else prices
    return points, _encode(space.internal(centers), space, points.layout.quick_frame, prices, in_bytes)


def assert_sorted_naively(X, centers, m, weights=None, prices=None):
    """The order of a float64 sum decides near ties, so the costs to sort are those that define a label."""
    points, encoded = prepared(X, centers, weights, prices)
    own = [points.own_distances(encoded.centers, np.full(len(X), c, np.int32)) for c in range(len(centers))]
    table = np.stack(own, axis=1)
    assert_allclose(table, reference.squared_distances(X, centers, points.space.weights[: X.shape[1]]), rtol=1e-13)
    table += 0 if prices is None else prices
    expected = table.argsort(kind="stable")[:, :m]
    for codes in encoded, prepared(X, centers, weights, prices, in_bytes=True)[1]:
        labels, costs, _ = find_nearest(points.layout.rows, codes, m)
        assert_array_equal(labels, expected)
        assert_array_equal(costs, np.take_along_axis(table, expected, axis=1))
        assert_array_equal(find_nearest(points.layout.rows, codes, 1, needs_costs=False)[0], expected[:, :1])


@given(problems(most_rows=400), st.sampled_from([1, 2, 8, 9, 50, 130]), st.booleans())
def test_it_equals_a_stable_sort(problem, m, has_prices):
    X, centers, weights = problem
    prices = np.random.default_rng(m).integers(3, size=len(centers)).astype(float) if has_prices else None
    assert_sorted_naively(X, centers, min(m, len(centers)), weights, prices)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [1, 5, 70])
def test_threads_that_share_the_centres_or_the_rows_agree(kind, n, monkeypatch):
    monkeypatch.setattr(threads, "PARALLEL_WORK", 1)
    monkeypatch.setattr(threads, "WORK_PER_CALL", 5000)
    values = KINDS[kind](np.random.default_rng(n), 1100 + n, 50)
    assert_sorted_naively(values[:n], values[n:], 2)


@pytest.mark.parametrize("size", [1e-12, 1e6, 1e40, 1e300])
def test_prices_of_any_size(size):
    rng = np.random.default_rng(0)
    X = KINDS["blobs"](rng, 200, 9)
    assert_sorted_naively(X, X[:40], 5, prices=size * (1 + 1e-7 * rng.random(40)) * (rng.random(40) < 0.95))


@pytest.mark.parametrize("offset", [0, 1000])
def test_weighted_float32_rows_halfway_between_centres(offset):
    rng = np.random.default_rng(0)
    centers = (rng.normal(size=(40, 24)) * 1e-3 + offset + 30 * (np.arange(40) % 2)[:, None]).astype(np.float32)
    pairs = rng.integers(20, size=(2, 1000)) * 2 + rng.integers(2, size=1000)
    assert_sorted_naively(centers[pairs].mean(axis=0), centers, 2, rng.uniform(0.1, 3, 24))


@pytest.mark.parametrize("d", [2, 5000, 300_000])
def test_products_of_opposite_and_equal_rows_do_not_overflow(d):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], d)
    centers = np.vstack([signs, -signs, 1.01 * signs, np.eye(1, d) * 9])
    points, encoded = prepared(np.vstack([centers, -centers]), centers)
    reference.assert_nearest(points.source.X, centers, find_nearest(points.layout.rows, encoded, 2)[0][:, 0])


def test_rows_too_far_away_for_the_exact_distance_tie():
    centers = np.random.default_rng(0).random((30, 3))
    assert_sorted_naively(np.vstack([centers, centers * 1e14, centers * 1e17]), centers, 3)


@kernel
def _scores_and_rates(rows, encoded, words, scores, rates):
    for r in range(rows.n):
        rates[r], _ = _encode_row(locate(rows, r), encoded, words, r)
    _score_block(words, rows.n, encoded, np.int64(0), scores.shape[1], scores)


@given(problems(widths=(1, 2, 7, 24, 70, 400), most_rows=300), st.booleans())
def test_each_score_is_within_its_bound(problem, in_bytes):
    X, centers, weights = problem
    (k, d), X = centers.shape, X[-32:]
    points, encoded = prepared(X, centers, weights, in_bytes=in_bytes)
    scores, rates = np.zeros((32, encoded.terms.shape[1]), np.float32), np.zeros(32)
    _scores_and_rates(points.layout.rows, encoded, np.zeros((33, d + 32), np.float32), scores, rates)
    x, c = ((values - encoded.frame[ORIGIN, :d]) * encoded.frame[GAIN, :d] for values in (X, centers))
    true = (c * c).sum(axis=1) - 2 * x @ c.T
    assert (abs(scores[:, :k] - true) <= rates[:, None] * encoded.terms[LENGTH, :k] + 2e-7 * abs(true)).all()


def test_the_bounds_are_tight_on_ordinary_rows():
    X = KINDS["blobs"](np.random.default_rng(0), 32, 100)
    points, encoded = prepared(X, X)
    scores, rates = np.zeros((32, 32), np.float32), np.zeros(32)
    _scores_and_rates(points.layout.rows, encoded, np.zeros((33, 132), np.float32), scores, rates)
    assert (rates[:, None] * encoded.terms[LENGTH]).max() < 1e-3 * scores.std()


@pytest.mark.skipif(256 not in tuning.BYTE_WIDTHS, reason="This CPU has no 8-bit dot products.")
@pytest.mark.parametrize(("gap", "m", "in_bytes"), [(0, 8, True), (0, 500, False), (50, 8, False)])
def test_8_bits_are_kept_only_if_they_leave_few_candidates(gap, m, in_bytes):
    rng, space = np.random.default_rng(0), Space(np.ones(256))
    centers = rng.normal(size=(8192, 32)) @ rng.normal(size=(32, 256)) + gap * rng.choice([-1, 1], 256) * rng.integers(
        2, size=(8192, 1)
    )
    frame = open_source(centers).bind(space).layout.quick_frame
    assert encode_centers(space.internal(centers), space, frame, m).in_bytes == in_bytes
