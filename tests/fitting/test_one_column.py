"""One column is solved exactly, by `optima` and by the default fit."""

from fractions import Fraction
from itertools import accumulate

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import fastkm
from fastkm.fitting import efforts, one_column
from fastkm.fitting.one_column import solve

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "even steps": lambda rng, n: np.arange(n, dtype=float),
    "ties": lambda rng, n: rng.integers(0, 40, n).astype(float),
    "offset": lambda rng, n: 1e9 + 1e-3 * rng.normal(size=n),
    "heavy tails": lambda rng, n: np.exp(20 * rng.normal(size=n)) * rng.choice([-1, 1], n),
    "tight groups": lambda rng, n: 1e12 * rng.integers(0, 3, n) + 0.01 * rng.normal(size=n),
    "equal groups": lambda rng, n: 1000.0 * (np.arange(n) % 4) + np.arange(n) // 4 % 5,
}


def exact_curve(x, weights, most):
    """The least RSS for k = 1 to `most`, by the textbook dynamic programme in fractions."""
    pairs = sorted((Fraction(value), Fraction(weight)) for value, weight in zip(x, weights, strict=True) if weight)
    W, S, Q = ([0, *accumulate(w * value**power for value, w in pairs)] for power in range(3))
    ends = range(len(W))
    cost = [[Q[j] - Q[i] - (S[j] - S[i]) ** 2 / (W[j] - W[i]) for i in range(j)] + [0] for j in ends]
    best, curve = [line[0] for line in cost], []
    for _ in range(most):
        curve.append(float(best[-1]))
        best = [min(best[i] + cost[j][i] for i in range(j + 1)) for j in ends]
    return curve


def float_curve(x, weights, most):
    """The same for more values. Each run's RSS is a sum of positive terms, so nothing cancels."""
    order = np.argsort(x)
    x, weights, cost = x[order], weights[order], np.full((len(x) + 1,) * 2, np.inf)
    for i in range(len(x)):
        totals = np.cumsum(weights[i:])
        lags = np.cumsum(totals[:-1] * np.diff(x[i:]))
        cost[i, i:] = np.r_[0, 0, np.cumsum(lags**2 / totals[:-1] * weights[i + 1 :] / totals[1:])]
    best, curve = cost[0], []
    for _ in range(most):
        curve.append(best[-1])
        best = (best[:, None] + cost).min(axis=0)
    return curve


numbers = st.one_of(
    st.integers(0, 8).map(float),
    st.integers(0, 8).map(lambda step: 1e9 + step / 1024),
    st.floats(-1e30, 1e30).filter(lambda value: abs(value) > 1e-30),
)
weight_values = st.sampled_from([0.0, 1.0, 1.0, 2.0, 0.1, 1e-12, 1e20, 1e90])


@settings(max_examples=150)
@given(st.lists(st.tuples(numbers, weight_values), min_size=1, max_size=16), st.booleans())
def test_every_k_equals_the_programme_in_fractions(pairs, is_weighted):
    x, weights = np.array(pairs).T
    weights = weights if is_weighted and weights.any() else np.ones(len(x))
    centers, rss = solve(x[None], weights[None] if is_weighted else None, np.arange(1, len(x) + 2))
    np.testing.assert_allclose(rss, exact_curve(x, weights, len(x) + 1), rtol=1e-9)
    assert all((np.diff(line[:k]) >= 0).all() for k, line in enumerate(centers, 1))


@pytest.mark.parametrize("spread", [0, 1, 12])
@pytest.mark.parametrize("shape", SHAPES)
def test_bins_rule_out_no_optimum(shape, spread):
    rng = np.random.default_rng(spread)
    x, weights = SHAPES[shape](rng, 1000), np.exp(spread * rng.normal(size=1000))
    _, rss = solve(x[None], weights[None] if spread else None, np.arange(1, 25))
    np.testing.assert_allclose(rss, float_curve(x, weights, 24), rtol=1e-9)


def test_scales_that_differ_by_more_than_float64_has_digits():
    rng = np.random.default_rng(0)
    for _ in range(200):
        x, weights = np.cumsum(rng.choice([1, 2, 50, 1e6], 30)), 10 ** rng.uniform(-90, 90, 30)
        _, rss = solve(x[None], weights[None], np.arange(1, 16))
        np.testing.assert_allclose(rss, float_curve(x, weights, 15), rtol=1e-9)


def test_counts_that_tie_for_one_penalty():
    """On even steps, the RSS is linear in k between the divisors of n."""
    n, ks = 6000, np.array([7, 13, 70, 1700, 2999, 3001, 5999])
    size, n_larger = n // ks, n % ks
    expected = ((ks - n_larger) * (size**3 - size) + n_larger * ((size + 1) ** 3 - size - 1)) / 12
    np.testing.assert_allclose(solve(np.arange(n)[None], None, ks)[1], expected, rtol=1e-10)


def test_pausing_changes_nothing(monkeypatch):
    x, ks = np.random.default_rng(0).lognormal(size=(1, 20_000)), np.array([3, 9, 200])
    expected = solve(x, None, ks)
    monkeypatch.setattr(one_column, "WORK_PER_CALL", 0)
    for k, centers, rss in zip(ks, *expected, strict=True):
        np.testing.assert_equal(solve(x, None, np.array([k])), ([centers[:k]], [rss]))


@pytest.mark.parametrize("effort", ["auto", "best"])
@pytest.mark.parametrize("store", [np.asarray, csr_array, lambda X: da.from_array(X, chunks=(150, 1))])
def test_a_fit_is_the_optimum_in_every_storage(store, effort):
    rng, seen = np.random.default_rng(1), []
    X, weights = np.maximum(rng.lognormal(size=(500, 1)) - 0.5, 0), rng.integers(0, 4, 500).astype(float)
    model = fastkm.kmeans(store(X), 12, sample_weight=weights, effort=effort, n_init=3, callback=seen.append)
    assert model.inertia == pytest.approx(float_curve(X[weights > 0, 0], weights[weights > 0], 12)[-1], rel=1e-10)
    assert (np.diff(model.centers[:, 0]) > 0).all()
    np.testing.assert_array_equal(model.labels, np.abs(X - model.centers.T).argmin(axis=1))
    assert len(seen) == len(model.history) > 0


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_magnitudes_whose_squares_leave_the_range(factor):
    X = np.random.default_rng(2).lognormal(size=(400, 1))
    np.testing.assert_array_equal(fastkm.kmeans(X * factor, 6).labels, fastkm.kmeans(X, 6).labels)


def test_a_given_start_keeps_its_order():
    model = fastkm.kmeans([[0.0], [1.0], [9.0], [10.0]], 2, init=[[9.0], [0.0]], effort="best")
    assert model.centers[:, 0].tolist() == [9.5, 0.5]


def test_too_many_rows_are_sampled_and_then_labelled_exactly(monkeypatch):
    X = np.random.default_rng(3).lognormal(size=(200_000, 1))
    X[:5] += 1e4
    least = fastkm.kmeans(X, 9).inertia
    monkeypatch.setitem(efforts.EFFORTS, "auto", efforts.EFFORTS["auto"]._replace(most_sorted_rows=1000))
    model = fastkm.kmeans(X, 9, random_state=0)
    assert least * (1 - 1e-12) <= model.inertia < least * 1.002
    assert (np.diff(model.centers[:, 0]) > 0).all()
    np.testing.assert_array_equal(model.labels, np.abs(X - model.centers.T).argmin(axis=1))
