"""Data and settings that several test modules share."""

import numpy as np
import pytest

EFFORTS = ["auto", "draft", "plain", "best"]
INITS = ["k-means++", "random", "trimmed", "hierarchical", "k-means||"]
ALGORITHMS = ["auto", "lloyd", "elkan"]

#: The defaults, and then each effort, init and algorithm in turn.
SETTINGS = (
    [{}]
    + [{"effort": effort} for effort in EFFORTS[1:]]
    + [{"init": init} for init in INITS[1:]]
    + [{"algorithm": algorithm} for algorithm in ALGORITHMS[1:]]
)
every_setting = pytest.mark.parametrize(
    "options", SETTINGS, ids=lambda options: next(iter(options.values()), "default")
)

CORNERS = np.array([[0.0, 0.0], [0.0, 4.0], [4.0, 0.0], [4.0, 4.0]])
#: Four blobs of 250 rows on the corners of a square, and each row's blob.
Z_LABELS = np.repeat(np.arange(4), 250)
Z = CORNERS[Z_LABELS] + 0.3 * np.random.default_rng(0).normal(size=(1000, 2))
Z.flags.writeable = False


def blobs(n, d, k, spread=1.0, seed=0):
    """Blobs that overlap enough for a fit to take several iterations."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(k, d))[rng.integers(k, size=n)] + spread * rng.normal(size=(n, d))


def assert_same_fit(model, other):
    np.testing.assert_array_equal(model.labels, other.labels)
    np.testing.assert_array_equal(model.centers, other.centers)
    assert model.inertia == other.inertia
