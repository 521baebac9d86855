"""The running totals against exact fractions, as rows change cluster at random."""

from fractions import Fraction

import numpy as np
import pytest

from fastkm.backends.dense.assigner import new_running_totals
from fastkm.backends.totals import Totals
from fastkm.kernels.dense.reduce import ARRIVED, update_totals
from fastkm.kernels.dense.rows import NO_VALUES, view_rows
from fastkm.kernels.threads import limits as threads
from fastkm.objectives.space import Space


def totals_after(X, weights, centers, labellings, n_threads):
    space, running = Space(np.ones(X.shape[1])), new_running_totals(*X.shape, len(centers))
    with threads.limit_threads(n_threads):
        for labels in labellings:
            padded = np.full(len(running.counted), -1, np.int32)
            padded[: len(X)] = labels
            update_totals(
                threads.pool_for(1e9), view_rows(X), weights, space.pad(centers), space.weights, padded, running
            )
    return Totals(running.sums[0], running.statistics[0])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("n, d, k", [(9000, 3, 4), (3001, 9, 257), (2500, 2, 700), (700, 600, 5)])
def test_totals_are_exact_and_the_same_on_any_number_of_threads(n, d, k, dtype, weighted):
    rng = np.random.default_rng(n)
    X, centers = (rng.normal(size=(n, d)) * 10 ** rng.uniform(0, 3.5, (n, 1))).astype(dtype), rng.normal(size=(k, d))
    weights = rng.random(n) * (rng.random(n) < 0.8) if weighted else NO_VALUES
    labellings = [rng.integers(k, size=n)]
    for share in 1, 0.3, 0.01:
        labellings.append(np.where(rng.random(n) < share, rng.integers(k, size=n), labellings[-1]))
    alone, shared = (totals_after(X, weights, centers, labellings, n_threads) for n_threads in (1, 2))
    np.testing.assert_array_equal(alone.sums, shared.sums)
    np.testing.assert_array_equal(alone.statistics, shared.statistics)

    (before, labels), masses = labellings[-2:], weights if weighted else np.ones(n)
    np.testing.assert_array_equal(alone.counts, np.bincount(labels, masses > 0, k))
    np.testing.assert_array_equal(
        alone.statistics[:, ARRIVED], np.bincount(labels, (masses > 0) & (labels != before), k)
    )
    np.testing.assert_allclose(alone.weights, np.bincount(labels, masses, k), rtol=1e-12)
    costs = masses * np.square(X - centers[labels]).sum(axis=1)
    np.testing.assert_allclose(alone.rss, np.bincount(labels, costs, k), rtol=1e-9)
    exact = [Fraction(0)] * k
    for label, mass, value in zip(labels, masses.tolist(), X[:, -1].tolist(), strict=True):
        exact[label] += Fraction(mass) * Fraction(value)
    for expected, pair in zip(exact, alone.sums[:, :, d - 1].tolist(), strict=True):
        assert abs(sum(map(Fraction, pair)) - expected) < 1e-20
