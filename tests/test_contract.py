"""Reference results. Those for iris and seeds come from scikit-learn, on columns multiplied by √w."""

import csv
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris

from fastkm import KMeans, kmeans
from fastkm.metrics import accuracy

from . import reference

# Weights: the lowest RSS, the rows that it gets right, and those of the most accurate random start.
IRIS = {
    None: (78.8514, 134, 134),
    "mad": (87.6227, 136, 140),
    "std": (87.4272, 135, 139),
    "var": (93.9189, 140, 140),
    "cv": (66.7599, 141, 144),
}
SEEDS = {
    None: (587.319, 188, 188),
    "mad": (1081.068, 185, 187),
    "std": (1097.196, 187, 187),
    "var": (1244.181, 179, 185),
    "cv": (1137.223, 190, 191),
}
EAST = {"Japan", "South Korea"}
GULF = {"Iran", "Saudi Arabia"}
MIDDLE = {"Uzbekistan", "Bahrain", "North Korea"}
SIX_POINTS = np.array([[1, 2], [2, 2], [4, 2], [1, 1], [2, 1], [4, 1]])


def read_table(path):
    with open(path, encoding="utf-8") as file:
        return np.array(list(csv.reader(file))[1:])


@pytest.fixture(params=["iris", "seeds"])
def labelled(request):
    """Rows, classes, the reference results, and the precision that they are given to."""
    if request.param == "iris":
        return *load_iris(return_X_y=True), IRIS, 5e-5
    table = read_table(request.getfixturevalue("shared_data") / "small" / "seeds.csv")
    return table[:, :-1].astype(float), table[:, -1], SEEDS, 5e-4


@pytest.fixture
def football(shared_data):
    table = read_table(shared_data / "small" / "football_normalised.csv")
    return table[:, 1], table[:, 2:].astype(float)


def assert_tiers(teams, labels, *tiers):
    rest = set(teams).difference(*tiers)
    assert {frozenset(teams[labels == label]) for label in range(3)} == set(map(frozenset, [*tiers, rest]))


@pytest.mark.parametrize("weights", IRIS)
@pytest.mark.parametrize("options", [{}, {"effort": "best"}, {"effort": "plain", "n_init": 100}], ids=str)
def test_lowest_rss_and_its_accuracy(labelled, weights, options):
    X, classes, results, precision = labelled
    model = KMeans(3, feature_weights=weights, random_state=0, **options).fit(X)
    assert model.inertia_ == pytest.approx(results[weights][0], abs=precision)
    assert round(accuracy(classes, model.labels_) * len(X)) == results[weights][1]


@pytest.mark.parametrize("weights", IRIS)
def test_most_accurate_random_start(labelled, weights):
    X, classes, results, _ = labelled
    options = {"init": "random", "n_init": 1, "effort": "plain", "feature_weights": weights}
    best = max(accuracy(classes, kmeans(X, 3, random_state=seed, **options).labels) for seed in range(200))
    assert round(best * len(X)) == results[weights][2]


def test_football_from_the_tutorials_centres(football):
    teams, X = football
    model = kmeans(X, 3, init=[(0.21, 0.4175, 0.1575), (0.7, 0.7333, 0.4167), (1, 0.94, 0.40625)])
    assert_tiers(teams, model.labels, EAST | GULF, MIDDLE)
    np.testing.assert_allclose(model.centers[1], [0.7, 0.7333, 0.5833], atol=5e-5)
    assert model.inertia == pytest.approx(1.186071, abs=5e-7)


def test_football_from_three_teams(football):
    teams, X = football
    model = kmeans(X, 3, init=X[[list(teams).index(pool) for pool in ("Japan", "Bahrain", "Thailand")]])
    assert_tiers(teams, model.labels, EAST, GULF | MIDDLE)
    assert model.inertia == pytest.approx(1.145318, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"effort": "best"}, {"effort": "plain", "n_init": 500}], ids=str)
def test_football_optimum(football, options):
    teams, X = football
    model = kmeans(X, 3, random_state=0, **options)
    assert_tiers(teams, model.labels, EAST, GULF)
    assert model.inertia == pytest.approx(1.060391, abs=5e-7)


@pytest.mark.parametrize("options", [{}, {"effort": "plain", "n_init": 500}], ids=str)
def test_football_ranks_scaled(options):
    table = read_table(Path(__file__).parents[1] / "examples" / "football.csv")
    model = kmeans(table[:, 1:].astype(int), 3, scale="minmax", random_state=0, **options)
    assert_tiers(table[:, 0], model.labels, EAST | GULF, {"North Korea"})
    assert model.inertia == pytest.approx(1.135704, abs=5e-7)


def test_a_bad_start_stays_bad():
    model = kmeans(SIX_POINTS, 2, init=SIX_POINTS[[1, 4]])
    assert model.labels.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.inertia == pytest.approx(28 / 3)


@pytest.mark.parametrize(
    "options", [{"init": SIX_POINTS[[1, 4]], "effort": "best"}, *({"random_state": seed} for seed in range(10))]
)
def test_the_search_leaves_a_bad_start(options):
    model = kmeans(SIX_POINTS, 2, **options)
    assert reference.partition(model.labels) == reference.partition([0, 0, 1, 0, 0, 1])
    assert model.inertia == pytest.approx(2.5)
