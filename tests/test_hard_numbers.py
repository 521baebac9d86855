"""Values that break k-means elsewhere: far from the origin, huge, tiny, repeated or of weight 0."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from fastkm import kmeans

from . import reference
from .cases import ALGORITHMS, EFFORTS, SETTINGS, Z_LABELS, Z, assert_same_fit, blobs, every_setting

pytestmark = pytest.mark.filterwarnings("error")

#: Each takes another kernel: tiles, float32 panels, and the 8-bit screen.
every_setting_and_width = pytest.mark.parametrize(
    ("options", "copies"),
    [(options, 1) for options in SETTINGS] + [({"effort": name}, copies) for name in EFFORTS[:3] for copies in (5, 40)],
    ids=str,
)


@every_setting_and_width
@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [("f4", 1, 1e4), ("f8", 1, 1.7e9), ("f4", 1e20, 0), ("f4", 1e-25, 0), ("f8", 1e160, 0), ("f8", 1e-170, 0)],
)
def test_shifted_or_scaled_blobs_keep_their_partition(options, copies, dtype, factor, offset):
    X = (np.tile(Z, copies) * factor + offset).astype(dtype)
    model = kmeans(X, 4, random_state=0, **options)
    assert reference.partition(model.labels) == reference.partition(Z_LABELS)
    np.testing.assert_array_equal(model.predict(X), model.labels)
    np.testing.assert_array_equal(model.transform(X).argmin(axis=1), model.labels)
    np.testing.assert_array_equal(model.membership(X).argmax(axis=1), model.labels)


@pytest.mark.parametrize("factor", [1e160, 1e-170, 1e307, 1e-310])
@pytest.mark.parametrize("options", [{"scale": "minmax"}, {"scale": "standard"}, {"metric": "cosine"}], ids=str)
def test_a_distance_that_ignores_units_gives_the_same_inertia(factor, options):
    X = Z - 2
    if factor < 1e-300 and "metric" in options:
        factor = 1e-290  # Shorter rows count as having no direction.
    model, plain = (kmeans(rows, 4, random_state=0, **options) for rows in (X * factor, X))
    assert reference.partition(model.labels) == reference.partition(plain.labels)
    assert model.inertia == pytest.approx(plain.inertia)


@every_setting_and_width
def test_one_far_blob_does_not_blur_the_others(options, copies):
    X = np.tile(np.vstack([Z, Z[:250] + 1e5]), copies).astype(np.float32)
    model = kmeans(X, 5, random_state=0, **options)
    assert reference.partition(model.labels) == reference.partition(np.repeat(np.arange(5), 250))


@pytest.mark.parametrize("effort", ["auto", *(pytest.param(name, marks=pytest.mark.slow) for name in EFFORTS[1:])])
def test_sums_of_twenty_million_float32(effort):
    X = np.ones((20_000_000, 1), np.float32)
    X[19_000_000:] = 100
    model = kmeans(X, 2, effort=effort, random_state=0)
    assert sorted(model.centers.ravel()) == [1, 100]
    assert model.inertia == 0


@every_setting
def test_tiny_inertia_in_float32(options):
    X = np.array([[-1.0001], [-0.9999], [0.9999], [1.0001]], np.float32)
    assert kmeans(X, 2, random_state=0, **options).inertia == pytest.approx(4.0013e-8, abs=5e-13)


@every_setting
def test_means_are_not_taken_in_the_type_of_the_rows(options):
    assert kmeans(np.array([[1], [2]]), 1, **options).centers.tolist() == [[1.5]]
    assert kmeans(np.ones((200_000, 1), np.float16), 1, **options).centers.tolist() == [[1]]


@every_setting
@pytest.mark.parametrize("space", [{}, {"scale": "minmax", "feature_weights": "cv"}, {"scale": "standard"}], ids=str)
@pytest.mark.parametrize(("place", "far"), [(0, 1e6), (1000, -1e200)])
def test_a_far_row_of_weight_zero_changes_nothing(options, space, place, far):
    X, weights = np.insert(Z, place, far, axis=0), np.insert(np.ones(1000), place, 0)
    model = kmeans(X, 7, sample_weight=weights, random_state=0, **options, **space)
    plain = kmeans(Z, 7, random_state=0, **options, **space)
    np.testing.assert_array_equal(np.delete(model.labels, place), plain.labels)
    np.testing.assert_allclose(model.centers, plain.centers, rtol=1e-9)
    assert model.inertia == pytest.approx(plain.inertia, rel=1e-9)


@pytest.mark.parametrize("effort", EFFORTS)
def test_a_centre_that_wins_only_weight_zero_is_moved(effort):
    X = np.array([[0], [1], [10], [11], [1000]])
    assert kmeans(X, 3, sample_weight=[1, 1, 1, 1, 0], init=[[0], [10], [500]], effort=effort).inertia == 0.5


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("d", [2, 9, 70])
@pytest.mark.parametrize("space", [{}, {"scale": "standard", "feature_weights": "mad"}, {"metric": "cosine"}], ids=str)
def test_integer_weights_are_repeated_rows(algorithm, d, space):
    X = blobs(600, d, 6)
    counts = np.random.default_rng(1).integers(0, 5, len(X))
    options = {"init": X[counts > 0][:6], "algorithm": algorithm, **space}
    weighted, repeated = kmeans(X, 6, sample_weight=counts, **options), kmeans(X.repeat(counts, axis=0), 6, **options)
    np.testing.assert_array_equal(weighted.labels.repeat(counts), repeated.labels)
    np.testing.assert_allclose(weighted.centers, repeated.centers, atol=1e-12)
    assert weighted.inertia == pytest.approx(repeated.inertia, rel=1e-12)
    assert weighted.n_iter == repeated.n_iter


@every_setting
@pytest.mark.parametrize("factor", [2.0**-900, 2.0**300])
def test_only_the_ratios_of_sample_weights_matter(options, factor):
    weights = np.random.default_rng(1).uniform(1, 3, len(Z))
    model, plain = (kmeans(Z, 4, sample_weight=w, random_state=0, **options) for w in (weights * factor, weights))
    assert reference.partition(model.labels) == reference.partition(Z_LABELS)
    assert model.inertia / factor == pytest.approx(plain.inertia)


@every_setting
@pytest.mark.parametrize("n_copies", [248, 100_000])
def test_one_row_among_copies_of_another(options, n_copies):
    X = np.full((n_copies + 1, 3), 0.1)
    X[77] = 0.7
    assert sorted(kmeans(X, 2, random_state=0, **options).cluster_sizes) == [1, n_copies]


@every_setting_and_width
@pytest.mark.parametrize("n_distinct", [1, 3])
def test_fewer_distinct_rows_than_clusters(options, copies, n_distinct):
    X = np.tile(Z[:n_distinct], (50, copies))
    with pytest.warns(ConvergenceWarning, match=rf"distinct clusters \({n_distinct}\)") as caught:
        model = kmeans(X, 5, random_state=0, **options)
    assert len(caught) == 1
    assert model.n_iter <= 3
    assert model.inertia == 0
    assert np.isfinite(model.centers).all()
    assert np.isfinite(model.membership(X)).all()


@every_setting
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("d", [1, 3, 40])
def test_rows_a_few_roundings_apart(options, d):
    X = 1 + 1e-15 * np.random.default_rng(0).integers(0, 6, (300, d))
    model = kmeans(X, 4, tol=0, random_state=0, **options)
    assert model.n_iter < 300
    reference.assert_nearest(X, model.centers, model.labels)


@pytest.mark.parametrize("effort", EFFORTS[:3])
@pytest.mark.parametrize("d", [2, 30])
def test_ties_go_to_the_lowest_index_under_every_algorithm(effort, d):
    X = np.random.default_rng(0).integers(0, 8 if d == 2 else 2, (3000, d))
    first, *others = (kmeans(X, 20, effort=effort, algorithm=name, random_state=0) for name in ALGORITHMS)
    for other in others:
        assert_same_fit(first, other)
    first.centers = X[:20].astype(float)
    np.testing.assert_array_equal(first.predict(X), reference.nearest(X, X[:20]))
