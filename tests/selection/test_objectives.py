"""`choose_k` and `stability` with missing cells, places on the globe, and trimming."""

import numpy as np
import pytest

from fastkm import choose_k, stability

from .test_choose_k import blobs


def with_gaps(n, rng):
    X = blobs(n, 8, 4, apart=12)
    X[rng.random(X.shape) < 0.1] = X[0] = np.nan
    return X, {"missing": "ignore"}


def places(n, rng):
    """One group lies across the date line, and one around a pole."""
    X = np.array([[0, 180], [88, 0], [-30, 20], [40, -100]])[np.arange(n) % 4] + rng.uniform(-2, 2, (n, 2))
    X[1::4, 1], X[:, 1] = rng.uniform(-180, 180, n // 4), (X[:, 1] + 180) % 360 - 180
    X[0] = np.nan
    return X, {"metric": "geographic", "missing": "ignore"}


def with_outliers(n, rng):
    return np.r_[blobs(n, 3, 4), rng.uniform(-300, 300, (n // 25, 3))], {"trim": 0.05}


@pytest.mark.parametrize("n", [600, 20_000])
@pytest.mark.parametrize("make", [with_gaps, places, with_outliers])
def test_four_groups_are_found_and_stable(make, n):
    X, options = make(n, np.random.default_rng(0))
    choice = choose_k(X, range(1, 8), random_state=0, **options)
    assert (choice.best, choice.evidence) == (4, "strong")
    assert np.isfinite(choice.table.silhouette[1:]).all()
    assert stability(choice.model(), X, n_resamples=4, random_state=0).min() > 0.95


@pytest.mark.parametrize("d", [2, 6])
@pytest.mark.parametrize("kind", ["random", "normal"])
def test_gaps_make_no_clusters(kind, d):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((1500, d)) < 0.25, np.nan, getattr(rng, kind)(size=(1500, d)))
    assert choose_k(X, range(1, 11), missing="ignore", random_state=0).evidence == "none"


def test_evenly_spread_places_have_no_clusters():
    rng = np.random.default_rng(0)
    globe = np.c_[np.degrees(np.arcsin(rng.uniform(-1, 1, 1500))), rng.uniform(-180, 180, 1500)]
    for X in globe, rng.uniform([45, 5], [50, 15], (1500, 2)):
        assert choose_k(X, range(1, 11), metric="geographic", random_state=0).evidence == "none"
