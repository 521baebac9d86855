"""Every labeller gives the reference's labels, and so the same fit, bit for bit."""

import numpy as np
import pytest
from hypothesis import given, settings

import fastkm
from fastkm.backends.dense.assigner import LocalAssigner
from fastkm.backends.dense.choice import choose_labeller
from fastkm.backends.dense.hamerly import HamerlyLabeller
from fastkm.backends.dense.layout import Layout
from fastkm.backends.dense.narrow import NarrowLabeller
from fastkm.backends.dense.screen import code_width
from fastkm.backends.dense.wide import WideLabeller
from fastkm.fitting.driver import Rules, converge
from fastkm.kernels.dense.frame import GAIN
from fastkm.kernels.dense.rows import NO_VALUES
from fastkm.kernels.threads import limits as threads
from fastkm.kernels.wide.candidates import CANDIDATES, DOUBTFUL, FULL
from fastkm.kernels.wide.groups import STEP
from fastkm.objectives.space import Space
from tests import reference
from tests.datasets import KINDS, problems


def wide(layout, k, keep, prune, in_bytes):
    labeller = WideLabeller(layout, k, keep, prune)
    labeller.in_bytes = in_bytes
    labeller._loss = lambda counts: 0  # So that 8 bits also meet the data that they are bad at.
    return labeller


LABELLERS = {
    "scan": lambda layout, k: NarrowLabeller(layout, k, keep=True, boxes=False),
    "scan without tiles": lambda layout, k: NarrowLabeller(layout, k, keep=False, boxes=False),
    "boxes": lambda layout, k: NarrowLabeller(layout, k, keep=True, boxes=layout.d <= 9),
    "fixed point": lambda layout, k: HamerlyLabeller(layout, k, keep=False, prune=False),
    "fixed point and margins": lambda layout, k: HamerlyLabeller(layout, k, keep=True, prune=True),
    "fixed point and margins without codes": lambda layout, k: HamerlyLabeller(layout, k, keep=False, prune=True),
    "16 bits": lambda layout, k: wide(layout, k, False, False, False),
    "16 bits and bounds": lambda layout, k: wide(layout, k, True, True, False),
    "8 bits": lambda layout, k: wide(layout, k, False, False, True),
    "8 bits and bounds": lambda layout, k: wide(layout, k, True, True, True),
    "8 bits and bounds without codes": lambda layout, k: wide(layout, k, False, True, True),
}


def frame_distances(layout, centers):
    return np.sqrt(reference.squared_distances(layout.X, centers, layout.frame[GAIN, : layout.d] ** 2))


def run_with(name, X, centers, weights, check=None):
    space = Space(weights, dtype=X.dtype)
    layout = Layout(X, space)
    labeller = LABELLERS[name](layout, len(centers))
    assigner = LocalAssigner(layout, NO_VALUES, labeller, len(centers))
    step = assigner.step

    def checked_step(centers):
        totals = step(centers)
        check(layout, labeller, centers[:, : space.d], totals)
        return totals

    if check:
        assigner.step = checked_step
    return converge(assigner, space.internal(centers), space, Rules(6, 0.0))


@given(problems())
def test_every_step_of_the_scan_matches_the_reference(problem):
    X, _, weights = problem

    def check(layout, labeller, centers, totals):
        labels = labeller.labels[: len(X)]
        reference.assert_nearest(X, centers, labels, weights)
        own = reference.squared_distances(X, centers, weights)[np.arange(len(X)), labels]
        np.testing.assert_allclose(totals.rss, np.bincount(labels, own, len(centers)), rtol=1e-9)
        np.testing.assert_array_equal(totals.counts, np.bincount(labels, minlength=len(centers)))

    run_with("scan", *problem, check)


@settings(max_examples=100)
@given(problems())
def test_labellers_and_thread_counts_agree_bit_for_bit(problem):
    with threads.limit_threads(1):
        expected = run_with("scan", *problem)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "PARALLEL_WORK", 1)
        patch.setattr(threads, "WORK_PER_CALL", 50_000)
        patch.setattr("fastkm.backends.dense.layout._SORTED_ROWS", 1024)
        for name in LABELLERS:
            run = run_with(name, *problem)
            np.testing.assert_array_equal(run.assigner.labels, expected.assigner.labels, name)
            np.testing.assert_array_equal(run.centers, expected.centers, name)
            assert run.history == expected.history, name


@pytest.mark.parametrize("name", ["16 bits and bounds", "8 bits and bounds"])
@given(problem=problems(widths=(2, 7, 9, 24, 70, 130, 400)))
def test_every_bound_holds_after_every_iteration(name, problem):
    n = len(problem[0])

    def check(layout, labeller, centers, totals):
        distances = frame_distances(layout, centers)
        own = np.arange(n), labeller.labels[:n]
        assert (labeller.bounds.upper.ravel()[:n] >= distances[own]).all()
        distances[own] = np.inf
        lower = np.concatenate(labeller.bounds.lower, axis=1)[:, :n]
        assert (distances >= lower[labeller.groups.group_of].T).all()

    run_with(name, *problem, check)


@pytest.mark.parametrize("name", ["fixed point and margins", "fixed point and margins without codes"])
@given(problem=problems())
def test_every_margin_holds_after_every_iteration(name, problem):
    n = len(problem[0])

    def check(layout, labeller, centers, totals):
        distances = frame_distances(layout, centers)
        own = np.arange(n), labeller.labels[:n]
        nearest = distances[own]
        distances[own] = np.inf
        assert not (labeller.state.margins[:n] > distances.min(axis=1) - nearest).any()

    run_with(name, *problem, check)


@pytest.mark.parametrize("name", ["16 bits and bounds", "8 bits and bounds", "fixed point and margins"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d, k", [(7, 70), (30, 3), (33, 1), (70, 15), (410, 2), (410, 16), (700, 17), (2100, 5)])
def test_each_ranking_kernel_matches_the_reference(name, kind, d, k):
    X = KINDS[kind](np.random.default_rng(0), 203, d).astype(np.float32)

    def check(layout, labeller, centers, totals):
        reference.assert_nearest(X, centers, labeller.labels[: len(X)])

    run_with(name, X, X[:k], np.ones(d), check)


@pytest.mark.parametrize("name", ["16 bits", "fixed point"])
@pytest.mark.parametrize("d", [2, 16, 5000, 300_000])
def test_16_bit_products_of_opposite_and_equal_rows_do_not_overflow(name, d):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, d))
    centers = np.vstack([signs[0], -signs[0], 1.01 * signs[0], np.eye(1, d) * 9, -np.eye(1, d) * 9])
    X, space = np.vstack([centers, -centers, signs[1:], -signs[1:]]), Space(np.ones(d))
    labeller = LABELLERS[name](Layout(X, space), len(centers))
    labeller.label(*[space.internal(centers)] * 2)
    reference.assert_nearest(X, centers, labeller.labels[: len(X)])


@pytest.mark.parametrize("d", [16, 32, 48, 300])
def test_8_bit_products_of_opposite_and_equal_rows_do_not_overflow_their_runs(d):
    """Every level is at its peak, in all features or in those that one half of a word sums."""
    rng = np.random.default_rng(0)
    signs = np.vstack([np.ones((1, d)), rng.choice([-1.0, 1.0], (5, d))])
    X = np.vstack([signs * pattern for pattern in (1, np.arange(d) % 4 < 2, np.arange(d) < 16)])
    X = np.vstack([X, -X])

    def check(layout, labeller, centers, totals):
        reference.assert_nearest(X, centers, labeller.labels[: len(X)])
        assert labeller._counts.sum(axis=0)[CANDIDATES] < 4 * len(X)

    run_with("8 bits and bounds", X, 0.9 * X, np.ones(d), check)


def test_fixed_point_rescales_when_a_centre_leaves_its_range():
    rng, space = np.random.default_rng(0), Space(np.ones(9))
    X = rng.normal(size=(3000, 9)) * np.where(np.arange(3000) % 500 == 7, 30, 1)[:, None]  # Some are out of range.
    labeller, zooms = LABELLERS["fixed point and margins"](Layout(X, space), 6), []
    previous = space.internal(X[:6])
    for indices in range(6), [0, 1, 2, 3, 4, 7], range(6):
        centers = space.internal(X[list(indices)])
        labeller.label(centers, previous)
        reference.assert_nearest(X, centers[:, :9], labeller.labels[: len(X)])
        previous = centers
        zooms.append(labeller._fixed.zoom[0])
    assert zooms[0] > 5 * zooms[1] == 5 * zooms[2]


@pytest.mark.parametrize("kind, falls_back", [("blobs", False), ("groups far apart", True)])
def test_fixed_point_falls_back_only_where_one_scale_is_too_coarse(kind, falls_back):
    X, space = KINDS[kind](np.random.default_rng(0), 20_000, 12), Space(np.ones(12))
    labeller = choose_labeller(Layout(X, space), 20, "auto", once=True)
    labeller.label(*[space.internal(X[:20])] * 2)
    reference.assert_nearest(X, X[:20], labeller.labels[: len(X)])
    assert (labeller.fallback is not None) == falls_back


@pytest.mark.parametrize("in_bytes", [False, True])
def test_encoded_rows_are_whole_steps_so_that_none_overwrites_the_next(in_bytes):
    assert not any(code_width(d, in_bytes) % STEP for d in range(1, 2000))


def counts_of_a_scan(name, X, centers):
    space = Space(np.ones(X.shape[1]))
    labeller = LABELLERS[name](Layout(X, space), len(centers))
    labeller.label(*[space.internal(centers)] * 2)
    reference.assert_nearest(X, centers, labeller.labels[: len(X)])
    return labeller._counts.sum(axis=0)


def test_16_bits_settle_the_noise_that_8_leave_in_doubt():
    X = KINDS["uniform"](np.random.default_rng(0), 1000, 800)
    centers = X.reshape(20, 50, -1).mean(axis=1)
    assert counts_of_a_scan("8 bits", X, centers)[DOUBTFUL] > 200
    assert counts_of_a_scan("16 bits", X, centers)[DOUBTFUL] < 50


def test_a_row_with_many_candidates_is_not_measured_against_every_centre():
    rng = np.random.default_rng(0)
    centers = 10 + rng.normal(size=(2000, 12))
    centers[::20] = 1e-7 * rng.normal(size=(100, 12)) + 1
    assert 2 * FULL < counts_of_a_scan("8 bits", rng.normal(size=(50, 12)), centers)[CANDIDATES] / 50 < 120


@pytest.mark.parametrize("d", [65, 100, 190, 321, 768])
def test_16_bit_codes_of_float32_rows_are_kept_however_many_rows_there_are(d):
    X = np.broadcast_to(np.float32(0), (10**9, d))
    assert Layout(X, Space(np.ones(d))).budget >= len(X) * (4 * code_width(d, in_bytes=False) + 12 + 8)


def test_an_assigner_that_rested_counts_moves_from_its_last_labels():
    X, space = KINDS["blobs"](np.random.default_rng(0), 900, 400), Space(np.ones(400))
    layout = Layout(X, space)
    assigner = LocalAssigner(layout, NO_VALUES, LABELLERS["16 bits and bounds"](layout, 200), 200)
    assigner.step(space.internal(X[:200]))
    assigner.release_buffers()
    assert assigner._running is None
    before, after = reference.nearest(X, X[:200]), reference.nearest(X, moved := np.r_[X[:190], X[200:210]])
    np.testing.assert_allclose(assigner.distances(), ((X - X[before]) ** 2).sum(axis=1))
    _, rss, n_moved, _, _ = assigner.step(space.internal(moved)).means(space.internal(moved), space)
    assert n_moved == np.count_nonzero(before != after)
    assert rss == pytest.approx(((X - moved[after]) ** 2).sum())


def test_restarts_share_codes_only_once_every_row_is_encoded():
    """Restarts may run side by side on one layout."""
    X, space = KINDS["blobs"](np.random.default_rng(0), 900, 70), Space(np.ones(70))
    layout, centers = Layout(X, space), space.internal(X[:5])
    first, early, late = (LABELLERS["16 bits and bounds"](layout, 5) for _ in range(3))
    first._start(centers)
    early._start(centers)
    assert not np.shares_memory(first._codes.words, early._codes.words)
    first.label(centers, centers)
    late.label(centers, centers)
    assert late._codes.words is first._codes.words
    reference.assert_nearest(X, X[:5], late.labels[:900])


def test_margins_spare_most_rows_once_the_centres_settle():
    X = KINDS["blobs"](np.random.default_rng(0), 6000, 16)
    steps = []

    def note(layout, labeller, centers, totals):
        steps.append((centers * layout.frame[GAIN, :16], labeller.state.margins[: len(X)].copy()))

    run_with("fixed point and margins", X, X[:12], np.ones(16), note)
    (before, margins), (after, _) = steps[-2:]
    assert np.mean(margins > np.sort(np.linalg.norm(after - before, axis=1))[-2:].sum()) > 0.6


@pytest.mark.parametrize("name", ["scan without tiles", "fixed point", "16 bits", "8 bits and bounds"])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_weighted_float32_rows_halfway_between_centres(name, offset):
    """Float32 rows are staged in float32, whose three roundings could each tip such a row."""
    rng = np.random.default_rng(0)
    centers = (rng.normal(size=(40, 24)) * 1e-3 + offset + 30 * (np.arange(40) % 2)[:, None]).astype(np.float32)
    pairs = rng.integers(20, size=(2, 3000)) * 2 + rng.integers(2, size=3000)
    X, weights = centers[pairs].mean(axis=0), rng.uniform(0.1, 3, 24)
    space = Space(weights, dtype=X.dtype)
    layout = Layout(X, space)
    labeller = LABELLERS[name](layout, 40)
    labeller.label(*[space.internal(centers)] * 2)
    assert len(layout.quick_frame) == 3
    reference.assert_nearest(X, centers, labeller.labels[:3000], weights)


def test_bounds_and_screen_leave_little_work_on_clustered_rows():
    X = KINDS["blobs"](np.random.default_rng(0), 6000, 70).astype(np.float32)
    run = run_with("8 bits and bounds", X, X[:130], np.ones(70))
    lower = np.concatenate(run.assigner.labeller.bounds.lower, axis=1)[:, : len(X)]
    assert np.mean(lower <= run.assigner.labeller.bounds.upper.ravel()[: len(X)]) < 0.3


@pytest.mark.parametrize("work_per_call, n_steps", [(50_000, 1), (10**9, 4)], ids=["within a step", "between steps"])
def test_8_bits_give_way_on_rows_that_quantise_badly(monkeypatch, work_per_call, n_steps):
    monkeypatch.setattr(threads, "WORK_PER_CALL", work_per_call)
    X = KINDS["groups far apart"](np.random.default_rng(0), 6000, 70)
    X[X[:, 0] > 1e5] -= 1e6 - 1e3
    space = Space(np.ones(70))
    labeller = WideLabeller(Layout(X, space), 130, keep=True, prune=True)
    labeller.in_bytes = True
    previous = space.internal(X[:130])
    for first in range(0, 130 * n_steps, 130):
        centers = space.internal(X[first : first + 130])
        labeller.label(centers, previous)
        reference.assert_nearest(X, X[first : first + 130], labeller.labels[: len(X)])
        previous = centers
    assert not labeller.in_bytes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n, d, k", [(100_000, 2, 30), (30_000, 30, 40)])
def test_a_seed_gives_one_default_fit_for_every_algorithm_and_thread_count(kind, n, d, k):
    X = KINDS[kind](np.random.default_rng(1), n, d).astype(np.float32)
    first, *others = (
        fastkm.kmeans(X, min(k, 3**d), max_iter=12, algorithm=algorithm, n_threads=n_threads, random_state=3)
        for algorithm, n_threads in [("auto", 1), ("lloyd", 2), ("elkan", 2)]
    )
    for other in others:
        np.testing.assert_array_equal(other.labels, first.labels)
        np.testing.assert_array_equal(other.centers, first.centers)
        assert other.inertia == first.inertia
    np.testing.assert_array_equal(first.predict(X), first.labels)


@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("size", [1e-30, 1e25, 1e120])
def test_predict_is_exact_far_outside_the_fitted_range(d, size):
    rng = np.random.default_rng(0)
    model = fastkm.kmeans(rng.normal(size=(500, d)), 50, effort="plain", random_state=0)
    X = rng.normal(size=(2000, d)) * np.where(rng.random((2000, 1)) < 0.1, size, 1)
    reference.assert_nearest(X, model.centers, model.predict(X))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("d, k", [(2, 5), (2, 600), (20, 10), (300, 3), (300, 10), (80, 100)])
def test_predict_names_a_value_that_is_not_finite_whichever_labeller_runs(d, k, bad):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(k, d))
    model = fastkm.kmeans(centers, k, init=centers, max_iter=1)
    # Most tiles have one centre to choose from, and so need no distance.
    X = np.repeat(centers[np.argsort(centers.sum(axis=1))[:2]], 3000, axis=0)
    for row in range(1000, 1003):
        X[row, 1], good = bad, X[row, 1]
        with pytest.raises(ValueError, match=f"row {row}, column 1"):
            model.predict(X)
        X[row, 1] = good
