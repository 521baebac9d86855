import numpy as np
import pytest
from sklearn.datasets import load_iris

from fastkm import compare_weightings

# The lowest RSS, its correct rows, and those of the most accurate run: scikit-learn on columns times √w.
IRIS = {
    "none": (78.8514, 134, 134),
    "mad": (87.6227, 136, 140),
    "std": (87.4272, 135, 139),
    "var": (93.9189, 140, 140),
    "cv": (66.7599, 141, 144),
}
SEEDS = {
    "none": (587.319, 188, 188),
    "mad": (1081.068, 185, 187),
    "std": (1097.196, 187, 187),
    "var": (1244.181, 179, 185),
    "cv": (1137.223, 190, 191),
}


def assert_reproduces(comparison, expected):
    assert list(comparison) == [*expected, "learned"]
    for name in expected:
        outcome = comparison[name]
        assert (outcome.rss, outcome.correct, outcome.best_run_correct) == pytest.approx(expected[name], rel=1e-6)


def test_iris():
    comparison = compare_weightings(*load_iris(return_X_y=True), random_state=0)
    assert_reproduces(comparison, IRIS)
    assert str(comparison).splitlines()[5].split()[:6] == ["cv", "66.75988", "141", "94.0%", "144", "96.0%"]
    assert comparison["learned"].correct == 128


def test_seeds(shared_data):
    cells = np.loadtxt(shared_data / "small" / "seeds.csv", str, delimiter=",", skiprows=1)
    assert_reproduces(compare_weightings(cells[:, :7].astype(float), cells[:, 7], random_state=0), SEEDS)


def test_cv_is_skipped_with_its_reason_where_signs_are_mixed():
    X, y = load_iris(return_X_y=True)
    comparison = compare_weightings(X - 3, y, n_runs=2)
    assert "cv" not in comparison
    assert "both signs" in str(comparison)
    assert "cv" in compare_weightings(X - 3, y, n_runs=2, scale="minmax")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1], {}, r"y.shape == \(2,\), expected \(4,\)"),
        ([0, 0, 1, 1], {"n_runs": 0}, "n_runs"),
        ([0, 0, 1, 1], {"n_clusters": 5}, "n_clusters=5"),
        ([0, 0, 1, 1], {"feature_weights": "cv"}, "no feature_weights"),
    ],
)
def test_bad_requests_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        compare_weightings(np.eye(4), y, **options)
